"""Each packet and connection counts once, and impossible values are not believed."""

import pytest

from nadscan.inputs.logs.syntax import text
from tests.helpers import CLIENT, NOON, SERVER, columns, pcap_bytes, read, saved, tcp
from tests.inputs.logs.device_logs import BSD, kernel, sonicwall
from tests.inputs.logs.test_device_logs import written

ROUTER = "203.0.113.1"
BLOCKED = kernel("[UFW BLOCK] ", 23)


def filterlog(way, source, port, packet_id=7, sequence=99):
    return (
        f"{BSD(0)} pf filterlog[1]: 5,,,1000,igb0,match,pass,{way},4,0x0,,60,{packet_id},0,DF,6,"
        f"tcp,60,{source},{SERVER},{port},443,0,S,{sequence},,1024,,mss"
    )


def test_a_packet_logged_before_and_after_nat_counts_once(tmp_path):
    routers_own = filterlog("out", ROUTER, 2000, 8, 100)
    lines = [filterlog("in", CLIENT, 40000), routers_own, filterlog("out", ROUTER, 1234)]
    flows = read(written(tmp_path, lines)).flows
    assert sorted(columns(flows, "src_ip src_port")) == [f"{CLIENT} 40000", f"{ROUTER} 2000"]


def test_sophos_utms_nat_rule_does_not_count_a_packet_again(tmp_path):
    line = (
        '2025:03:04-12:00:00 utm ulogd[1]: id="2000" sys="SecureNet" sub="packetfilter" '
        f'action="{{}}" srcip="{CLIENT}" dstip="{{}}" proto="6" length="60" srcport="40000" '
        'dstport="443" tcpflags="SYN"'
    )
    lines = [line.format("log", ROUTER), line.format("accept", SERVER)]
    assert columns(read(written(tmp_path, lines)).flows, "dst_ip") == [SERVER]


@pytest.mark.parametrize("messages", [(98, 97, 537), (98, 97), (97, 537), (98, 97, 97, 537)])
def test_a_sonicwall_web_connection_counts_once(tmp_path, messages):
    lines = [
        sonicwall(5 * n, message, 443, "" if message == 98 else f"sent={100 * n} rcvd=900")
        for n, message in enumerate(messages, 1)
    ]
    assert len(read(written(tmp_path, lines)).flows) == 1


@pytest.mark.parametrize(
    "notices",
    [
        [f"gw kernel: message repeated 6 times: [ {BLOCKED}]"],
        ["gw last message repeated 2 times", "gw last message repeated 4 times"],
    ],
    ids=["rsyslog", "BSD"],
)
@pytest.mark.parametrize("block_characters", [1, 10**6])
def test_a_repeated_message_counts_each_time(tmp_path, monkeypatch, notices, block_characters):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", max(block_characters, 64))
    lines = [f"{BSD(9 * n)} {line}" for n, line in enumerate([f"gw kernel: {BLOCKED}", *notices])]
    loaded = read(written(tmp_path, lines))
    assert (columns(loaded.flows, "src_packets dst_packets"), loaded.problems) == (["7 0"], [])


ZEEK = "ts,id.orig_h,id.orig_p,id.resp_h,id.resp_p,proto,conn_state,orig_bytes,resp_bytes"
ZEEK += ",orig_pkts,orig_ip_bytes,resp_pkts,resp_ip_bytes"


def test_sizes_that_the_packets_cannot_have_held_are_not_believed(tmp_path):
    zeek = f"{ZEEK}\n{NOON},{CLIENT},40000,{SERVER},22,tcp,SF,3000000,70785,10,776,15,2230\n"
    assert columns(read(saved(tmp_path, zeek)).flows, "src_bytes dst_bytes") == ["376 1630"]
    table = f"start,src,dst,dport,packets,bytes\n{NOON},{CLIENT},{SERVER},22,10,130000000\n"
    assert columns(read(saved(tmp_path, table)).flows, "src_packets src_bytes") == ["10 -"]
    capture = pcap_bytes([tcp("S"), tcp("PA", 1, 20), tcp("FA", 3_000_000)])
    assert read(saved(tmp_path, capture)).flows["src_bytes"][0] < 10_000


@pytest.mark.parametrize("duration_s", [(2**64 - 10_830) / 1000, (2**32 - 10_830) / 1000])
def test_an_end_before_the_start_leaves_the_duration_unknown(tmp_path, duration_s):
    log = f"start,duration,src,dst,dport\n{NOON},{duration_s:.3f},{CLIENT},{SERVER},22\n"
    assert columns(read(saved(tmp_path, log)).flows, "duration") == ["-"]


@pytest.mark.parametrize(
    ("hours", "is_refused"),
    [((10, 11, 12, 1), True), ((9, 11, 2), True), (range(1, 13), False), ((8, 9), False)],
)
def test_hours_that_lie_closer_on_a_12_hour_clock_are_ambiguous(tmp_path, hours, is_refused):
    rows = (f"17/7/2017 {hour}:30:00,{CLIENT},{SERVER},22\n" for hour in hours)
    problems = read(saved(tmp_path, "time,src,dst,dport\n" + "".join(rows))).problems
    assert any("--clock" in problem for problem in problems) == is_refused
