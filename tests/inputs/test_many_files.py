"""Reading folders, duplicate files, and logs or captures that are split into several files."""

import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import IP, UDP

from nadscan.inputs.logs.syntax import text
from tests.helpers import (
    CLIENT,
    EXAMPLE_CSV,
    EXAMPLE_PCAP,
    LINK,
    SERVER,
    example_frames,
    exported,
    nadscan,
    pcap_bytes,
    read,
    saved,
)
from tests.inputs.logs.test_dialects import EVE_FLOWS, EVE_OTHERS, ZEEK_FIELDS, zeek_json, zeek_log
from tests.inputs.logs.test_firewall_logs import FORTIGATE, PAN
from tests.inputs.logs.test_one_way_logs import OLD, VPC, record

ENDPOINTS = "192.0.2.1 40000 192.0.2.2 53 udp"
CONNECTION = ENDPOINTS + " 1 30 90 SF Dd 1 58 1 118"
OTHER_LOGS = {
    "dns.log": zeek_log(ENDPOINTS, "dns", " ".join(ZEEK_FIELDS.split()[:7])),
    "loaded_scripts.log": "#path\tloaded_scripts\n#fields\tname\n/opt/zeek/base/init.zeek\n",
    "known_hosts.log": "#path\tknown_hosts\n#fields\tts\thost\n1741089600\t192.0.2.1\n",
    "ssl.json": zeek_json(ENDPOINTS + " -" * 9),
    "dhcp.json": json.dumps(
        {
            "ts": 1,
            "uids": ["C1"],
            "client_addr": "192.0.2.1",
            "server_addr": "192.0.2.2",
            "server_port": 67,
        }
    ),
    "conn-summary.log": "\n>== Total === 2025-03-04-12-00-00\n - 192.0.2.1  50%\n",
    "prof.log": "1741089600.000000 ------------------------\n",
    "broker.json": json.dumps({"ts": 1, "ty": "STATUS", "peer.address": "192.0.2.1"}),
    "stderr.log": "listening on eth0\n\n",
    "eve-alerts.json": "\n".join(EVE_OTHERS),
    "fast.log": "03/04/2025-12:00:00.1  [**] [1:1:1] x [**] {TCP} 192.0.2.1:1 -> 192.0.2.2:2\n",
    "events.log": FORTIGATE[0],
}


@pytest.mark.parametrize("name", OTHER_LOGS)
def test_other_sensor_logs_are_skipped_in_a_folder_but_refused_if_named(tmp_path, name):
    (day := tmp_path / "2025/03/04").mkdir(parents=True)
    saved(day, gzip.compress(zeek_log(CONNECTION).encode()), "conn.log.gz")
    other = saved(day, OTHER_LOGS[name], name)
    result = nadscan("flows", tmp_path)
    assert (result.exit_code, result.stdout.count("\n")) == (0, 2)
    assert result.stderr == f"nadscan: passed over {other} (not a log of flows)\n"
    assert "a log of something other than flows" in read(other).problems[0]


@pytest.mark.parametrize(
    "log", ["ts,node,Von,Nach\n1,a,192.0.2.1,192.0.2.2", '{"ts":1,"a":"192.0.2.1","b":"192.0.2.2"}']
)
def test_a_flow_log_with_unknown_column_names_is_not_skipped(tmp_path, log):
    saved(tmp_path, log)
    assert "--column src_ip=NAME" in read(tmp_path).problems[0]


def test_a_capture_beside_its_export_counts_once():
    loaded, alone = read(EXAMPLE_PCAP, EXAMPLE_CSV), read(EXAMPLE_PCAP)
    assert exported(loaded.flows) == exported(alone.flows)
    assert loaded.skipped == {"also in another input": len(alone.flows)}


def test_a_folder_of_nothing_but_other_logs_is_not_clean(tmp_path):
    saved(tmp_path, OTHER_LOGS["dns.log"])
    result = nadscan("scan", tmp_path)
    assert (result.exit_code, result.stdout) == (3, "")
    assert "not a log of flows" in result.stderr


def test_an_empty_file_among_others_is_reported_as_skipped(tmp_path):
    saved(tmp_path, zeek_log(CONNECTION), "a")
    empty, result = saved(tmp_path, "", "b"), nadscan("flows", tmp_path)
    assert (result.exit_code, result.stderr) == (0, f"nadscan: passed over {empty} (empty file)\n")


def test_symlink_loops_and_pipes_in_a_folder_do_not_hang_the_scan(tmp_path):
    for folder in ("logs", "spool"):
        (tmp_path / folder).mkdir()
    saved(tmp_path, zeek_log(CONNECTION), "spool/conn")
    (tmp_path / "logs/current").symlink_to("../spool")
    (tmp_path / "spool/loop").symlink_to("../logs")
    os.mkfifo(tmp_path / "spool/pipe")
    assert len(read(tmp_path / "logs").flows) == 1


@pytest.mark.parametrize("example", [EXAMPLE_CSV, EXAMPLE_PCAP])
def test_a_copy_counts_once(tmp_path, example):
    content = example.read_bytes()
    saved(tmp_path, content, "a")
    saved(tmp_path, gzip.compress(content), "a.gz")
    saved(tmp_path, content, "b")
    loaded = read(tmp_path)
    assert (exported(loaded.flows), loaded.problems) == (exported(read(example).flows), [])
    assert loaded.passed_over == f"{tmp_path}/a.gz, {tmp_path}/b (a copy of another input)"


@pytest.mark.parametrize("example", [EXAMPLE_CSV, EXAMPLE_PCAP])
@pytest.mark.parametrize("kept", [300, 15_000, -4])
def test_a_truncated_copy_counts_once_and_is_reported(tmp_path, example, kept):
    saved(tmp_path, gzip.compress(example.read_bytes())[:kept], "a.gz")
    saved(tmp_path, example.read_bytes(), "b")
    loaded = read(tmp_path)
    assert exported(loaded.flows) == exported(read(example).flows)
    assert "a.gz: the compressed data is cut off" in loaded.problems[0]


def test_files_that_differ_only_at_the_end_both_count(tmp_path):
    header = "time,src,dst,dport\n" + "1741089600,192.0.2.1,192.0.2.2,80\n" * 3000
    for port in (1, 2):
        saved(tmp_path, f"{header}1741089600,192.0.2.1,192.0.2.2,{port}\n", str(port))
    assert len(read(tmp_path).flows) == 6002


def test_overlapping_exports_count_once(tmp_path):
    header, *rows = [row for row in EXAMPLE_CSV.read_text().splitlines() if ".000000" not in row]
    saved(tmp_path, "\n".join([header, *rows[:2000]]), "monday")
    saved(tmp_path, "\n".join([header, *rows[1500:]]).replace(",", ";"), "tuesday")
    loaded = read(tmp_path)
    assert (len(loaded.flows), loaded.skipped) == (len(rows), {"also in another input": 500})


@pytest.mark.parametrize("batch", [7, 8192])
def test_overlapping_captures_count_once(tmp_path, monkeypatch, batch):
    frames, times_s = example_frames()
    whole = read(saved(tmp_path, pcap_bytes(frames, times_s))).flows
    monkeypatch.setattr("nadscan.inputs.capture.reader.BATCH_FRAMES", batch)
    cuts = [slice(3000), slice(2000, None), slice(2500, 2600)]
    paths = [saved(tmp_path, pcap_bytes(frames[cut], times_s[cut]), str(cut)) for cut in cuts]
    loaded = read(*paths)
    assert exported(loaded.flows) == exported(whole)
    assert loaded.skipped == {"also in another input": 1100}


def test_rotation_within_one_tick_of_the_clock_loses_no_packet(tmp_path):
    frames = [LINK / IP(src=CLIENT, dst=SERVER, id=number) / UDP() for number in range(20)]
    for first in (0, 10):
        saved(tmp_path, pcap_bytes(frames[first : first + 10], [0] * 10), str(first))
    assert read(tmp_path).flows["src_packets"].tolist() == [20]


PACKET_LIST = [
    f"{n},0.{n // 3},192.0.2.{1 + n % 2},192.0.2.{2 - n % 2},TCP,54,{ports} [{flags}] Seq=1 Len=0"
    for n, (ports, flags) in enumerate(
        zip(
            ["40000 > 80", "80 > 40000"] * 3,
            ["SYN", "RST", "SYN", "FIN", "FIN", "RST"],
            strict=True,
        )
    )
]
NETFLOW = [
    record(flags, packets, 50 * packets, at, ports=(40000, port))
    for port in (80, 50000)
    for flags, packets, at in [("S", 1, 0), ("ar", 1, 0), ("SAP", 3, 0), ("sa", 2, 1), ("A", 4, 70)]
]
LOGS = {
    "export": (
        EXAMPLE_CSV.read_text().splitlines()[:1],
        EXAMPLE_CSV.read_text().splitlines()[1::99],
    ),
    "zeek": (
        [],
        [zeek_json(CONNECTION.replace("40000", port)) for port in "567"] + [OTHER_LOGS["ssl.json"]],
    ),
    "spreadsheet": (
        ["time;src;dst;dport;bytes;duration_ms"],
        [f"14.03.2025 13:00:00;192.0.2.1;192.0.2.2;{n};{n};{n}" for n in ("8.000", "443", "1.234")],
    ),
    "nfdump": ([OLD], NETFLOW),
    "vpc": ([], VPC),
    "palo alto": ([], PAN),
    "fortigate": ([], FORTIGATE),
    "eve": ([], EVE_OTHERS + EVE_FLOWS),
    "packet list": (["No.,Time,Source,Destination,Protocol,Length,Info"], PACKET_LIST),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
@settings(max_examples=15)
@given(st.data())
def test_row_order_and_splits_do_not_change_the_flows(tmp_path_factory, monkeypatch, name, data):
    header, rows = LOGS[name]
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1 << 20)
    whole = read(saved(tmp_path_factory.mktemp("whole"), "\n".join(header + rows)))

    folder, parts = tmp_path_factory.mktemp("parts"), {}
    for row in data.draw(st.permutations(rows)):
        parts.setdefault(data.draw(st.sampled_from("abc")), list(header)).append(row)
    for part, lines in parts.items():
        saved(folder, "\n".join(lines), part)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", data.draw(st.sampled_from([1, 300, 1 << 20])))
    split = read(folder)
    assert (exported(split.flows), split.problems) == (exported(whole.flows), [])
    assert sum(report.used for report in split.reports) + split.skipped.total() == len(rows)


@settings(max_examples=10)
@given(st.sets(st.integers(1, 5144), max_size=6), st.randoms())
def test_rotating_a_capture_does_not_change_its_flows(tmp_path_factory, cuts, random):
    frames, times_s = example_frames()
    whole = read(saved(tmp_path_factory.mktemp("whole"), pcap_bytes(frames, times_s)))
    folder, edges = tmp_path_factory.mktemp("parts"), [0, *sorted(cuts), None]
    for number, name in enumerate(random.sample("abcdefg", len(cuts) + 1)):
        part = slice(*edges[number : number + 2])
        saved(folder, pcap_bytes(frames[part], times_s[part]), name)
    assert exported(read(folder).flows) == exported(whole.flows)
