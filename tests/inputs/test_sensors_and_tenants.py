"""The same traffic that is seen twice counts once, and that of two tenants is kept apart."""

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Dot1Q
from scapy.layers.vxlan import VXLAN

from tests.helpers import (
    CLIENT,
    LINK,
    NOON,
    SERVER,
    columns,
    nadscan,
    outline,
    pcap_bytes,
    read,
    saved,
)

HEADER = "start,duration,src,sport,dst,dport,proto,src_packets,dst_packets,src_bytes,dst_bytes"


def row(start_s, duration_s=1, counts="9,8,500,900"):
    return f"{NOON + start_s},{duration_s},{CLIENT},40000,{SERVER},22,tcp,{counts}"


@pytest.mark.parametrize(
    ("first", "second", "flows"),
    [
        pytest.param(row(0.1), row(2.3, counts="8,8,500,900"), 1, id="clocks apart"),
        pytest.param(row(0.1), row(30.1), 2, id="the port used again"),
        pytest.param(row(0.1, 0, "1,1,0,0"), row(0.105, 0, "1,1,0,0"), 1, id="one refusal"),
        pytest.param(row(0.1, 0, "1,1,0,0"), row(0.6, 0, "1,1,0,0"), 2, id="a retry"),
    ],
)
def test_a_connection_that_two_sensors_log_counts_once(tmp_path, first, second, flows):
    saved(tmp_path, f"{HEADER}\n{first}", "core")
    saved(tmp_path, f"{HEADER}\n{second}", "edge")
    assert len(read(tmp_path).flows) == flows


def test_a_packet_that_a_router_meters_coming_and_going_counts_once(tmp_path):
    header = "flowStartSeconds,sourceIPv4Address,dst,dport,proto,packetDeltaCount,flowDirection"
    rows = [f"{NOON},{CLIENT},{SERVER},53,17,3,{direction}" for direction in (0, 1)]
    assert columns(read(saved(tmp_path, "\n".join([header, *rows]))).flows, "src_packets") == ["3"]


def test_a_long_connections_earlier_rows_yield_to_its_last(tmp_path):
    names = [
        "ts",
        "uid",
        "id.orig_h",
        "id.orig_p",
        "id.resp_h",
        "id.resp_p",
        "proto",
        "duration",
        "conn_state",
    ]
    for name, duration_s, state in (("conn_long.log", 600, "S1"), ("conn.log", 900, "SF")):
        cells = [NOON, "C1", CLIENT, 40000, SERVER, 22, "tcp", duration_s, state]
        saved(tmp_path, "\t".join(["#fields", *names]) + "\n" + "\t".join(map(str, cells)), name)
    assert columns(read(tmp_path).flows, "duration state") == ["900 SF"]


def in_vlan(number, packet):
    return LINK / Dot1Q(vlan=number) / packet


def in_vxlan(number, packet):
    return (
        LINK
        / IP(src=CLIENT, dst=SERVER)
        / UDP(dport=4789)
        / VXLAN(flags=8, vni=number)
        / LINK
        / packet
    )


@pytest.mark.parametrize("wrap", [in_vlan, in_vxlan])
@pytest.mark.parametrize(
    ("source", "tenants", "incidents"),
    [("10.0.0.5", 1, 1), ("10.0.0.5", 6, 0), ("203.0.113.5", 6, 1)],
)
def test_a_private_address_is_another_host_in_each_tenant(
    tmp_path, wrap, source, tenants, incidents
):
    probes = [
        IP(src=source, dst="10.0.0.9") / TCP(sport=40000 + n, dport=1 + 7 * n) for n in range(48)
    ]
    frames = [wrap(100 + n % tenants, probe) for n, probe in enumerate(probes)]
    capture, export = saved(tmp_path, pcap_bytes(frames)), tmp_path / "flows.csv"
    nadscan("flows", capture, "-o", export)
    for path in (capture, export):
        assert len(outline(nadscan("scan", path, "--format", "json").stdout)) == incidents
