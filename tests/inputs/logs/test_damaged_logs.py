"""Lost rows are always reported, and a small file cannot keep a scan busy for long."""

import gzip
import random

import pytest

import nadscan as api
from nadscan.inputs.loader import read_sources
from nadscan.inputs.logs.syntax import delimited, json_lines
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import find_sources
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, columns, nadscan, read, saved
from tests.inputs.logs.test_firewall_logs import fortigate
from tests.inputs.logs.test_saved_logs import CLEAN, FLOWS, HEADER, NAMES, ROWS, as_json, as_pairs
from tests.kdd_rows import kdd_rows, kdd_text
from tests.replay import Replay

BLOCK = 4096
FILLS = {
    "zeros": bytes(BLOCK),
    "erased": b"\xff" * BLOCK,
    "noise": random.Random(0).randbytes(BLOCK),
}
MANY = [ROWS[0].replace("40000", str(port)) for port in range(40000, 40200)]
LOGS = {
    "CSV": "\n".join([HEADER, *MANY, ""]).encode(),
    "JSON": "\n".join([*map(as_json, MANY), ""]).encode(),
    "key=value": "\n".join([*map(as_pairs, MANY), ""]).encode(),
    "FortiGate": "".join(
        fortigate(13, 9, f"dstport={n} duration=1") + "\n" for n in range(1, 99)
    ).encode(),
    "KDD": kdd_text(kdd_rows(200)).encode(),
}


def assert_every_overwrite_is_reported(folder, content, fill):
    flows = set(columns((whole := read(saved(folder, content))).flows, f"{NAMES} src_port"))
    assert (whole.problems, whole.size > 0) == ([], True)
    for at in [0, *random.Random(1).sample(range(len(content) - BLOCK), 12)]:
        loaded = read(saved(folder, content[:at] + fill + content[at + BLOCK :]))
        assert loaded.problems, at
        if at and len(set(fill)) == 1:  # No row is spliced together from two others.
            assert set(columns(loaded.flows, f"{NAMES} src_port")) <= flows


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("form", LOGS)
def test_an_overwritten_block_is_reported_wherever_it_is(tmp_path, form, fill):
    assert_every_overwrite_is_reported(tmp_path, LOGS[form], FILLS[fill])


@pytest.mark.parametrize("name", ["cicflowmeter_v4.csv", "argus_comma.binetflow"])
def test_an_overwritten_block_is_reported_in_real_logs(data, tmp_path, name):
    content = gzip.decompress((data / f"logs/{name}.gz").read_bytes())
    assert_every_overwrite_is_reported(tmp_path, content, FILLS["zeros"])


def test_an_overwritten_block_gives_status_4_and_the_same_message_as_a_live_scan(tmp_path):
    log = LOGS["FortiGate"]
    content, line = log[:8192] + bytes(BLOCK) + log[8192 + BLOCK :], log[:8192].count(b"\n") + 1
    result = nadscan("scan", saved(tmp_path, content))
    (problem,) = Replay().write_all([content]).summary["inputs"][0]["problems"]
    assert (result.exit_code, problem in result.stderr) == (4, True)
    assert ("overwritten with zeros" in problem, f"(line {line})" in problem) == (True, True)


def test_a_nul_at_the_end_of_each_message_is_not_damage(tmp_path):
    loaded = read(saved(tmp_path, "".join(f"{as_pairs(row)} x=1\0\n" for row in ROWS)))
    assert (columns(loaded.flows, NAMES), loaded.problems) == (FLOWS, [])


def test_damage_to_exported_parquet_is_reported(tmp_path):
    nadscan("flows", EXAMPLE_PCAP, "-o", tmp_path / "flows.parquet")
    content = (tmp_path / "flows.parquet").read_bytes()
    for at in range(1000, len(content) // 2, 3000):
        assert read(saved(tmp_path, content[:at] + bytes(512) + content[at + 512 :])).problems, at


HEAD, BODY = EXAMPLE_CSV.read_bytes().split(b"\n", 1)
LARGE = {
    "log": HEAD + b"\n" + BODY * 40,
    "gzip": gzip.compress(HEAD + b"\n" + BODY * 40, 1),
    "capture": EXAMPLE_PCAP.read_bytes() * 10,
}


@pytest.mark.parametrize("rewritten", [b"", b"x" * 20_000_000], ids=["truncated", "rewritten"])
@pytest.mark.parametrize("form", LARGE)
def test_a_file_that_changes_while_it_is_read_is_reported(tmp_path, form, rewritten):
    path, sizes = saved(tmp_path, LARGE[form]), []

    def on_read(size):
        if sum(sizes) <= len(LARGE[form]) // 3 < sum(sizes) + size:
            path.write_bytes(rewritten if form != "gzip" or not rewritten else LARGE[form][:99])
        sizes.append(size)

    loaded = read_sources(find_sources([str(path)]), ReadOptions(), on_read)
    assert "truncated or rewritten during the scan" in loaded.problems[0]


def test_a_file_that_is_emptied_before_it_is_read_is_reported(tmp_path):
    sources = find_sources([str(EXAMPLE_CSV), str(path := saved(tmp_path, CLEAN))])
    path.write_bytes(b"")
    with pytest.warns(api.InputWarning, match="truncated"):
        assert api.scan(sources).summary["flows"] == 3053


def test_a_file_that_grows_while_it_is_read_is_not_a_problem(tmp_path):
    sources = find_sources([str(path := saved(tmp_path, CLEAN))])
    path.write_text(CLEAN + MANY[1] + "\n")
    loaded = read_sources(sources, ReadOptions())
    assert (loaded.size, loaded.problems) == (4, [])


@pytest.mark.parametrize(
    ("filler", "is_damage"), [("\n", False), (" \r\n", False), (",,,\n", False), ("::\n", True)]
)
@pytest.mark.parametrize("form", ["CSV", "JSON"])
def test_a_million_filler_lines_are_not_parsed_one_by_one(
    tmp_path, monkeypatch, form, filler, is_damage
):
    seen = []
    target = (delimited, "_join_quoted_lines") if form == "CSV" else (json_lines, "_parse_object")
    original = getattr(*target)

    def counting(lines, *rest):
        seen.append(len(lines) if form == "CSV" else 1)
        return original(lines, *rest)

    monkeypatch.setattr(*target, counting)
    *first, last = [HEADER, *ROWS] if form == "CSV" else map(as_json, ROWS)
    content = "\n".join([*first, filler * 10**6 + last, last.replace("192.0.2.3", "192.0.2.333")])
    loaded = read(saved(tmp_path, content + "\n"))
    damage = loaded.reports[0].damage
    assert (columns(loaded.flows, NAMES), 0 < sum(seen) < 20_000) == (FLOWS, True)
    assert damage["unreadable src_ip"].position == len(first) + 10**6 + 2
    assert ("too short for a row" in damage) == is_damage


@pytest.mark.parametrize("count", [100_000, 300_000])
def test_a_table_with_too_many_columns_is_refused_for_that_reason(tmp_path, count):
    names = "".join(f",c{number}" for number in range(count))
    (problem,) = read(saved(tmp_path, f"{HEADER}{names}\n{ROWS[0]}{',1' * count}\n")).problems
    assert "too many columns: line 1 is longer than 20,000 characters" in problem
