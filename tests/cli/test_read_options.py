"""Test the options that say how to read a log, and how the summary reports damage."""

import json

import pytest

from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    example_frames,
    nadscan,
    outline,
    pcap_bytes,
    saved,
)

GERMAN_LOG = (
    "Wann,Von,Nach,Dienst,dst,Größe\n2025-07-04 12:00:00,192.0.2.1,192.0.2.2,443,Berlin,70\n"
)
COLUMN_PAIRS = ["start=Wann", "src_ip=von", "dst_ip=Nach", "dst_port=Dienst", "src_bytes=Größe"]


def options(*pairs):
    return [part for pair in pairs for part in ("--column", pair)]


@pytest.mark.parametrize(("zone", "hour"), [("UTC", 12), ("Europe/Berlin", 10), ("-05:00", 17)])
def test_named_columns_and_the_time_zone_are_applied(tmp_path, zone, hour):
    result = nadscan(
        "flows", saved(tmp_path, GERMAN_LOG), *options(*COLUMN_PAIRS), "--timezone", zone
    )
    assert result.stdout.splitlines()[1:] == [
        f"2025-07-04T{hour}:00:00.000000Z,,192.0.2.1,,192.0.2.2,443,,,,,70,"
    ]


def test_the_error_suggests_an_option_for_each_missing_column(tmp_path):
    path = saved(tmp_path, GERMAN_LOG)
    names = "The columns are: Wann, Von, Nach, Dienst, dst, 'Größe'\n"
    assert nadscan("scan", path).stderr.endswith(
        f"with --column src_ip=NAME --column dst_port=NAME. {names}"
    )
    assert nadscan("scan", path, *options(*COLUMN_PAIRS[1:])).stderr.endswith(
        f"rates mean nothing. Point it out with --column start=NAME. {names}"
    )


def test_columns_leave_other_inputs_as_they_are(tmp_path):
    result = nadscan(
        "scan",
        saved(tmp_path, GERMAN_LOG),
        EXAMPLE_CSV,
        *options(*COLUMN_PAIRS),
        "--format",
        "json",
    )
    assert (outline(result.stdout), result.exit_code) == (EXAMPLE_INCIDENTS, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (options("source=Von"), "one of these roles"),
        (options("src_ip"), "ROLE=NAME"),
        (options("src_ip=a", "src_ip=b"), "given twice"),
        (
            options(*COLUMN_PAIRS, "dst_bytes=Typo"),
            "--column dst_bytes=Typo: no input has that column",
        ),
        (["--timezone", "Mars/Olympus"], "Europe/Berlin"),
        (["--timezone", "../etc"], "Europe/Berlin"),
    ],
)
def test_a_wrong_option_is_wrong_usage(tmp_path, arguments, cause):
    result = nadscan("scan", saved(tmp_path, GERMAN_LOG), *arguments, env={"COLUMNS": "400"})
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)


def test_the_summary_counts_damage_by_reason_and_gives_the_first_line(tmp_path):
    log = saved(tmp_path, EXAMPLE_CSV.read_text().replace(",192.0.2.53,", ",x,", 3))
    junk = saved(tmp_path, bytes(range(256)), "junk")
    result = nadscan("scan", junk, log, "--format", "json", "--summary", tmp_path / "summary")
    summary = json.loads((tmp_path / "summary").read_text())
    assert (outline(result.stdout), result.exit_code) == (EXAMPLE_INCIDENTS, 4)
    assert summary["skipped"] == {"unreadable dst_ip": 3}
    assert [report["damage"] for report in summary["inputs"]] == [
        [],
        [{"reason": "unreadable dst_ip", "count": 3, "first": "line 2"}],
    ]


@pytest.mark.parametrize("wrong_s", [-1_741_089_600, 2_000_000_000])
@pytest.mark.parametrize("packet", [0, 3])
def test_one_damaged_timestamp_spoils_no_window(tmp_path, wrong_s, packet):
    frames, times_s = example_frames()
    times_s = [wrong_s if number == packet else time for number, time in enumerate(times_s)]
    result = nadscan("scan", saved(tmp_path, pcap_bytes(frames, times_s)), "--format", "json")
    assert outline(result.stdout) == EXAMPLE_INCIDENTS


def test_parquet_is_read_from_a_pipe(tmp_path):
    nadscan("flows", EXAMPLE_PCAP, "--output", tmp_path / "a.parquet")
    result = nadscan("scan", "-", "--format", "json", input=(tmp_path / "a.parquet").read_bytes())
    assert outline(result.stdout) == EXAMPLE_INCIDENTS
