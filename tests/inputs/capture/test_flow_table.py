"""Packets to flows: states, direction, sizes, and where one flow ends and the next begins."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import ICMP, IP, UDP

from nadscan.core.flow import concat_flows
from nadscan.inputs.capture import reader
from nadscan.inputs.capture.records import PACKET
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.timeline import sort_flows
from tests.helpers import (
    CLIENT,
    EXAMPLE_PCAP,
    LINK,
    SERVER,
    columns,
    example_frames,
    nadscan,
    pcap_bytes,
    read,
    saved,
    tcp,
)


def conversation(script):
    """Flags in capitals come from the client, and in lower case from the server."""
    return [tcp(flags.upper(), reply=flags.islower()) for flags in script.split()]


@pytest.fixture
def flows_of(tmp_path):
    return lambda frames, times_s=None: read(saved(tmp_path, pcap_bytes(frames, times_s))).flows


@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("S", "S0"),
        ("S S S", "S0"),
        ("S ra", "REJ"),
        ("S sa A", "S1"),
        ("sa S A", "S1"),
        ("S sa A FA fa A", "SF"),
        ("S sa A FA fa R", "SF"),
        ("S sa A FA", "S2"),
        ("S sa A fa", "S3"),
        ("S sa R", "RSTO"),
        ("S sa A r", "RSTR"),
        ("S R", "RSTOS0"),
        ("A r", "RSTRH"),
        ("ra", "RSTRH"),
        ("S FA", "SH"),
        ("sa fa", "SHR"),
        ("a A", "OTH"),
        ("R", "OTH"),
    ],
)
def test_the_client_is_the_source_and_the_state_is_zeeks(flows_of, script, state):
    assert columns(flows_of(conversation(script)), "src_ip state") == [f"{CLIENT} {state}"]


def test_a_syn_decides_the_direction_whatever_the_ports(flows_of):
    assert columns(flows_of([tcp("S", ports=(53, 40000))]), "src_port dst_port") == ["53 40000"]


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (IP(src=SERVER, dst=CLIENT) / UDP(sport=53, dport=40000) / b"x", f"{CLIENT} SHR 0 1"),
        (IP(src=SERVER, dst=CLIENT) / UDP(sport=53, dport=40000), f"{SERVER} S0 1 0"),
        (IP(src=SERVER, dst=CLIENT) / ICMP(type=0), f"{CLIENT} OTH 0 1"),
        (IP(src=SERVER, dst="239.1.1.1") / UDP(sport=53, dport=40000) / b"x", f"{SERVER} S0 1 0"),
    ],
)
def test_a_lone_reply_swaps_sides_unless_empty_or_multicast(flows_of, packet, expected):
    assert columns(flows_of([LINK / packet]), "src_ip state src_packets dst_packets") == [expected]


@pytest.mark.parametrize(
    ("segments", "size"),
    [
        pytest.param([(1, 100), (1, 100), (101, 50)], 150, id="retransmission"),
        pytest.param([(101, 50), (1, 100)], 150, id="reordering"),
        pytest.param([(1, 100), (1101, 100)], 1200, id="packets missed"),
        pytest.param([(1, 100), (2**30, 100)], 200, id="made-up sequence number"),
    ],
)
@pytest.mark.parametrize("first", [0, 2**32 - 50], ids=["", "wrapping"])
def test_payload_is_counted_once(flows_of, segments, size, first):
    frames = [tcp("S", first), *(tcp("A", (first + at) % 2**32, n) for at, n in segments)]
    assert flows_of(frames)["src_bytes"].tolist() == [size]


@pytest.mark.parametrize(
    ("frames", "times_s", "count"),
    [
        pytest.param(conversation("S ra S ra"), [0, 0, 0.5, 0.5], 2, id="tried again"),
        pytest.param(conversation("S ra S ra"), None, 1, id="seen twice"),
        pytest.param([*conversation("S sa FA fa"), tcp("S", 999)], None, 2, id="ports reused"),
        pytest.param([tcp("S", 1), tcp("S", 999)], None, 2, id="another SYN"),
        pytest.param(conversation("S sa A"), [0, 0, 299], 1, id="quiet"),
        pytest.param(conversation("S sa A"), [0, 0, 301], 2, id="timed out"),
    ],
)
def test_retries_port_reuse_and_timeouts_start_a_new_flow(flows_of, frames, times_s, count):
    assert len(flows_of(frames, times_s)) == count


def test_rotating_a_capture_splits_no_flow(tmp_path):
    frames = conversation("S sa A FA fa")
    saved(tmp_path, pcap_bytes(frames[2:], [2, 3, 4]), "a-second")
    saved(tmp_path, pcap_bytes(frames[:2], [0, 1]), "b-first")
    assert columns(read(tmp_path).flows, "state duration") == ["SF 4"]


@pytest.mark.parametrize("batch", [1, 7, 8192])
def test_a_taps_two_files_are_read_as_one_capture(tmp_path, monkeypatch, flows_of, batch):
    monkeypatch.setattr(reader, "BATCH_FRAMES", batch)
    frames = conversation("S sa A FA fa A") * 20
    times_s = [400 * (number // 6) + number % 6 for number in range(len(frames))]
    (tmp_path / "tap").mkdir()
    for host in (CLIENT, SERVER):
        sent = [pair for pair in zip(frames, times_s, strict=True) if pair[0][IP].src == host]
        saved(tmp_path / "tap", pcap_bytes(*zip(*sent, strict=True)), host)
    assert read(tmp_path / "tap").flows.tolist() == flows_of(frames, times_s).tolist()


def packets_from(rows):
    packets = np.zeros(len(rows), PACKET)
    gaps_s, *fields = zip(*rows, strict=True)
    packets["time_us"] = np.cumsum(gaps_s) * 10**6
    for name, values in zip(("src_low", "dst_low", "protocol", "tcp_flags"), fields, strict=True):
        packets[name] = values
    packets["tcp_flags"][packets["protocol"] != 6] = 0
    return packets


host = st.integers(1, 4)
rows = st.tuples(
    st.sampled_from([0, 1, 6, 70]),
    host,
    host,
    st.sampled_from([6, 17]),
    st.sampled_from([2, 18, 16, 17, 4]),
)


@given(st.lists(rows, min_size=1, max_size=150))
def test_the_size_of_the_table_changes_no_flow(rows):
    def flows(capacity):
        table = FlowTable(capacity)
        return sort_flows(
            concat_flows([table.add(packets_from(rows)), table.open_flows()])
        ).tolist()

    assert flows(2) == flows(256)


def test_a_full_table_ends_the_stalest_brief_flows_and_loses_no_packet(monkeypatch):
    monkeypatch.setattr("nadscan.inputs.capture.table.MAX_OPEN", 4)
    session, flood = [(0, 1, 2, 17, 0)] * 4, [(1, 10 + n, 2, 17, 0) for n in range(1, 20)]
    table = FlowTable(2)
    ended = table.add(packets_from([*session, *flood, (30, 1, 2, 17, 0)]))
    assert (table.ended_early, ended["start_us"].tolist()) == (
        12,
        [n * 10**6 for n in range(1, 13)],
    )
    assert table.open_flows()["src_packets"].tolist() == [5, *[1] * 7]


def test_the_summary_and_the_table_count_what_was_ended_early(monkeypatch, tmp_path):
    monkeypatch.setattr("nadscan.inputs.capture.table.MAX_OPEN", 512)
    monkeypatch.setattr(FlowTable.__init__, "__defaults__", (2,))
    result = nadscan("scan", EXAMPLE_PCAP, "--summary", tmp_path / "summary")
    summary = json.loads((tmp_path / "summary").read_text())
    assert (summary["flows_ended_early"] >= 512, summary["flows"]) == (True, 3053)
    assert f"{summary['flows_ended_early']} flows ended early" in result.stdout


def test_reporting_open_flows_does_not_end_them():
    table, packets = FlowTable(), packets_from([(1, 1, 2, 17, 0), (1, 2, 1, 17, 0)])
    table.add(packets[:1])
    assert columns(table.open_flows(), "state") == ["S0"]
    table.add(packets[1:])
    assert columns(table.open_flows(), "state") == ["SF"]
    assert len(table.retire(60 * 10**6)) == 0
    assert columns(table.retire(63 * 10**6), "state") == ["SF"]
    assert len(table.open_flows()) == 0


@pytest.mark.parametrize("delay_s", [0, 0.0003, 0.02])
def test_a_mirror_ports_copies_make_no_new_flows(tmp_path, delay_s):
    frames, times_s = example_frames()
    both = sorted([(t + lag, n) for n, t in enumerate(times_s) for lag in (0, delay_s)])
    capture = pcap_bytes([frames[n] for _, n in both], [t for t, _ in both])
    names = "src_ip src_port dst_ip dst_port protocol state"
    once, twice = read(EXAMPLE_PCAP).flows, read(saved(tmp_path, capture)).flows
    assert columns(twice, names) == columns(once, names)
    assert (twice["src_bytes"] == once["src_bytes"])[once["protocol"] == 6].all()
    sessions = (once["protocol"] == 6) & (once["dst_bytes"] > 0)
    names = "src_packets dst_packets"
    assert columns(twice[sessions], names) == columns(once[sessions], names) != []


def test_a_flood_from_ever_new_sources_leaves_few_flows_open():
    table, flows = FlowTable(256), 0
    for second in range(200):
        packets = packets_from([(0, 1000 * second + n, -1, 6, 2) for n in range(1000)])
        packets["time_us"] = second * 10**6
        flows += len(table.add(packets))
        assert len(table.open_flows()) <= 16_384
    assert flows + len(table.open_flows()) == 200_000
