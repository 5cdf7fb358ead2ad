import gzip
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    nadscan,
    nadscan_process,
    outline,
    pcap_bytes,
    saved,
    tcp,
)

HEADER, *ROWS = EXAMPLE_CSV.read_text().splitlines()


def as_json(*arguments, **options):
    return nadscan("scan", *arguments, "--format", "json", **options)


@pytest.mark.parametrize("example", [EXAMPLE_CSV, EXAMPLE_PCAP], ids=["csv", "pcap"])
def test_the_examples_show_their_attacks_and_nothing_else(example, tmp_path):
    result = as_json(example, "--summary", tmp_path / "summary")
    assert (outline(result.stdout), result.stderr, result.exit_code) == (EXAMPLE_INCIDENTS, "", 0)
    summary = json.loads((tmp_path / "summary").read_text())
    counts = {"flows": 3053, "flagged_flows": 2813, "incidents": 4, "suppressed": 0, "skipped": {}}
    assert {name: summary[name] for name in counts} == counts
    assert summary["packets"] == (5145 if example == EXAMPLE_PCAP else None)


def test_row_order_and_rotation_do_not_change_the_output(tmp_path):
    # Truncate to whole seconds, so that many rows tie.
    rows = [row[:19] + row[26:] for row in ROWS]
    expected = as_json(saved(tmp_path, "\n".join([HEADER, *rows]))).stdout
    random.Random(0).shuffle(rows)
    (tmp_path / "logs/older").mkdir(parents=True)
    saved(tmp_path, "\n".join([HEADER, *rows[:1000]]), "logs/a")
    saved(tmp_path, gzip.compress("\n".join([HEADER, *rows[1000:]]).encode()), "logs/older/b")
    assert outline(expected) == EXAMPLE_INCIDENTS
    assert as_json(tmp_path / "logs", tmp_path / "logs/a").stdout == expected


def test_the_number_of_cores_does_not_change_the_output(monkeypatch):
    monkeypatch.setattr("nadscan.model.model._BLOCK_ROWS", 100)
    assert (
        as_json(EXAMPLE_CSV, "--jobs", 1).stdout == as_json(EXAMPLE_CSV, "--jobs", 5).stdout != ""
    )


def test_a_log_with_minimal_columns_still_shows_the_scans(tmp_path):
    cells = [row.split(",") for row in [HEADER, *ROWS]]
    log = "\n".join(",".join([row[0][:19], *row[2:7]]) for row in cells)
    found = outline(as_json(saved(tmp_path, log)).stdout)
    assert "Limited    most flows show no state" in nadscan("scan", tmp_path / "input").stdout
    # With nothing known of the replies, the small flood could as well be a busy server.
    assert [row[:2] for row in found if row[0] != "flood"] == [
        row[:2] for row in EXAMPLE_INCIDENTS[1:]
    ]


@pytest.mark.parametrize("example", [EXAMPLE_CSV, EXAMPLE_PCAP], ids=["csv", "pcap"])
def test_compressed_input_is_read_from_a_pipe(example):
    piped = nadscan_process("scan", "-", "--format=json", input=gzip.compress(example.read_bytes()))
    assert outline(piped.stdout) == EXAMPLE_INCIDENTS


def test_a_truncated_capture_is_scanned_up_to_the_cut(tmp_path):
    cut = saved(tmp_path, EXAMPLE_PCAP.read_bytes()[:200_003])
    result = as_json(cut)
    assert EXAMPLE_INCIDENTS[1] in outline(result.stdout)
    problem = "1 packet skipped: cut off (packet 2,707, from byte 199,980)"
    assert result.stderr == f"nadscan: {cut}: {problem}\n"
    assert result.exit_code == 4


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--fail-on", "critical"], 0),
        (["--fail-on", "high"], 1),
        (["--fail-on", "high", "missing"], 1),
        (["--fail-on", "severe"], 2),
        (["--model", "missing"], 3),
        (["missing"], 4),
    ],
)
def test_exit_status(arguments, status):
    assert nadscan("scan", EXAMPLE_CSV, *arguments).exit_code == status


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file or directory"),
        ("", "it is empty"),
        (HEADER, "it has a header but no rows"),
        (pcap_bytes([]), "it has a header but no packets"),
        (pcap_bytes([bytes(60)]), "it holds no flows (skipped: 1 not IP)"),
        (pcap_bytes([tcp("S")], link_type=147), "1 packet skipped: unsupported link type 147"),
        (pcap_bytes([bytes(tcp("S"))[:30]]), "many packets lack whole headers"),
        ("src,dst,port\n192.0.2.1,192.0.2.2,80", "it has no times, and without them rates mean"),
        ("ts,src,dst,port\n0,192.0.2.1,192.0.2.2,80", "it has no times, and without them rates"),
        ("Dear reader,\nhello.", "neither a pcap or pcapng capture, nor a flow log"),
        (b"\x1f\x8b" + bytes(50), "the compressed data is damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_no_usable_input_is_never_reported_as_clean(tmp_path, content, cause):
    path = tmp_path / "input" if content is None else saved(tmp_path, content)
    results = saved(tmp_path, "earlier results", "results")
    result = nadscan("scan", path, "--summary", tmp_path / "summary", "--output", results)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (3, "", 1)
    assert result.stderr.startswith(f"nadscan: {path}: {cause}")
    assert json.loads((tmp_path / "summary").read_text())["flows"] == 0
    assert results.read_text() == "earlier results"


def test_an_internal_error_gives_a_message_and_a_summary(tmp_path, monkeypatch):
    monkeypatch.setattr("nadscan.pipeline.batch.sample_of", lambda *arguments: 1 / 0)
    result = nadscan("scan", EXAMPLE_CSV, "--summary", tmp_path / "summary")
    assert (result.exit_code, result.stdout) == (3, "")
    assert result.stderr.startswith("nadscan: internal error (ZeroDivisionError")
    assert json.loads((tmp_path / "summary").read_text())["exit_status"] == 3


def test_the_model_can_come_from_the_environment():
    result = nadscan("scan", EXAMPLE_CSV, env={"NADSCAN_MODEL": str(EXAMPLE_CSV)})
    assert result.stderr == f"nadscan: {EXAMPLE_CSV}: not a nadscan model, or a damaged one\n"


@pytest.mark.parametrize("option", ["--output", "--summary"])
def test_an_input_is_never_overwritten(tmp_path, option):
    log = saved(tmp_path, EXAMPLE_CSV.read_bytes())
    (tmp_path / "link").symlink_to(log)
    assert nadscan("scan", log, option, tmp_path / "link").exit_code == 2
    (tmp_path / "hard").hardlink_to(log)
    assert nadscan("scan", log, option, tmp_path / "hard").exit_code == 2
    with log.open() as file:
        assert nadscan_process("scan", "-", option, log, stdin=file).returncode == 2
    assert log.read_bytes() == EXAMPLE_CSV.read_bytes()


def test_a_summary_to_redirected_standard_error_is_appended(tmp_path):
    log = saved(tmp_path, "earlier lines\n")
    with log.open("a") as file:
        nadscan_process("scan", EXAMPLE_PCAP, "--summary", "/dev/stderr", stderr=file)
    assert log.read_text().startswith('earlier lines\n{"version"')


@pytest.mark.parametrize("option", ["--output", "--summary"])
def test_a_file_that_cannot_be_written_is_named(tmp_path, option):
    result = nadscan_process("scan", EXAMPLE_PCAP, option, tmp_path / "no/file", text=True)
    message = f"nadscan: {tmp_path}/no/file: cannot be written: No such file or directory\n"
    assert (result.returncode, result.stderr) == (3, message)


@pytest.mark.parametrize("command", ["scan", "flows"])
def test_a_closed_output_pipe_is_not_an_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = nadscan_process(command, EXAMPLE_PCAP, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_full_disk_is_reported():
    with Path("/dev/full").open("w") as full:
        result = nadscan_process("scan", EXAMPLE_PCAP, stdout=full, text=True)
    message = "nadscan: standard output cannot be written: No space left on device\n"
    assert (result.returncode, result.stderr) == (3, message)


def test_scanning_imports_no_training_library():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "nadscan",
        "scan",
        EXAMPLE_PCAP,
        EXAMPLE_CSV,
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numba" in imported
    assert imported.isdisjoint({"sklearn", "xgboost", "lightgbm"})


@pytest.mark.parametrize(
    ("columns", "cells", "limit"),
    [
        ("state", "SF", "most flows show no sizes"),
        ("Flow Duration,Flow IAT Mean", "5,5", "CICFlowMeter writes no flow of one packet"),
    ],
)
def test_the_report_says_what_a_log_cannot_show(tmp_path, columns, cells, limit):
    log = f"Timestamp,Src IP,Dst IP,Dst Port,{columns}\n1741089600,192.0.2.1,192.0.2.2,22,{cells}"
    assert f"Limited    {limit}" in nadscan("scan", saved(tmp_path, log)).stdout
