"""Check the kdd and nctu schemas against slow references that compare every pair of flows."""

import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import IP, UDP, fragment

from nadscan.core import protocols
from nadscan.core.flow import State
from nadscan.core.table import concat_tables
from nadscan.features import kdd, nctu
from nadscan.features.schemas import SCHEMAS
from nadscan.inputs.timeline import Timeline, sort_flows
from tests.helpers import (
    CLIENT,
    EXAMPLE_CSV,
    LINK,
    SERVER,
    cells,
    exported,
    make_flows,
    pcap_bytes,
    read,
    saved,
    small_partitions,
    tcp,
)

HOSTS = ("192.0.2.9", "192.0.2.10", "203.0.113.1", "2001:db8::1", "fe80::8000:0:0:1")
SYN_ERRORS, RESET_ERRORS = ("S0", "S1", "S2", "S3", "SH"), ("REJ", "RSTO", "RSTR", "RSTOS0")


@st.composite
def busy_flows(draw):
    """Draw up to more flows than any window holds, with few hosts and ports and many ties."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.sampled_from([1, 2, 30, 120, 120, 330]))
    flows = make_flows(
        rng.integers(0, 40, count) * draw(st.sampled_from([0.01, 0.25, 1, 10])),
        src=rng.choice(HOSTS, count).tolist(),
        dst=rng.choice(HOSTS[: draw(st.integers(1, 5))], count).tolist(),
        src_port=rng.integers(40000, 40003, count),
        dst_port=rng.choice([53, 80, 8080, 8081], count),
        protocol=rng.choice([protocols.TCP, protocols.TCP, protocols.UDP], count),
        state=rng.integers(1, len(State), count),
    )
    return sort_flows(flows)


def kdd_flag(row):
    renamed = {"SHR": "SF", "RSTRH": "RSTR"}
    return renamed.get(row["state"], row["state"]) if row["protocol"] == "tcp" else "SF"


def kdd_window(row, window):
    def service(other):
        return other["protocol"], other["dst_port"]

    def share(rows, test):
        return sum(map(test, rows)) / len(rows)

    def different(values):
        return len(set(values)) / len(values) if len(set(values)) > 1 else 0

    host = [other for other in window if other["dst_ip"] == row["dst_ip"]]
    srv = [other for other in window if service(other) == service(row)]
    return {
        "count": len(host),
        "srv_count": len(srv),
        "serror_rate": share(host, lambda other: kdd_flag(other) in SYN_ERRORS),
        "srv_serror_rate": share(srv, lambda other: kdd_flag(other) in SYN_ERRORS),
        "rerror_rate": share(host, lambda other: kdd_flag(other) in RESET_ERRORS),
        "srv_rerror_rate": share(srv, lambda other: kdd_flag(other) in RESET_ERRORS),
        "same_srv_rate": share(host, lambda other: service(other) == service(row)),
        "diff_srv_rate": different([service(other) for other in host]),
        "srv_diff_host_rate": different([other["dst_ip"] for other in srv]),
        "same_src_port_rate": share(host, lambda other: other["src_port"] == row["src_port"]),
    }


@given(busy_flows())
def test_kdd_counters_equal_the_reference(flows):
    rows, times, found = exported(flows), flows["start_us"].tolist(), cells(kdd.compute(flows))
    addresses = [ipaddress.ip_address(row["dst_ip"]) for row in rows]
    by_host = sorted(range(len(rows)), key=lambda n: (addresses[n].version, addresses[n]))
    for index in {*range(0, len(rows), 7), len(rows) - 1}:
        row, position = rows[index], by_host.index(index)
        recent = [rows[n] for n, time in enumerate(times) if 0 <= times[index] - time < 2e6]
        longer = [rows[n] for n in by_host[max(position - 254, 0) : position + 1]]
        expected = kdd_window(row, recent)
        del expected["same_src_port_rate"]
        expected |= {f"dst_host_{name}": v for name, v in kdd_window(row, longer).items()}
        values = {name: found[name][index] for name in expected}
        assert values == pytest.approx(expected, abs=0.00501)
        assert values == pytest.approx({n: round(v, 2) for n, v in values.items()}, abs=1e-6)
        assert found["flag"][index] == kdd_flag(row)


def test_kdd_counts_are_capped_as_in_the_data_set():
    found = cells(kdd.compute(make_flows(np.arange(600) / 1000)))
    counts = ("count", "srv_count", "dst_host_count", "dst_host_srv_count")
    assert [found[name][-1] for name in counts] == [511, 511, 255, 255]


PING = {
    "protocol": protocols.ICMP,
    "state": State.OTH,
    "src_port": 8,
    "dst_port": 0,
    "duration_s": 3,
}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dst_port": 443, "duration_s": 2.9}, {"service": "http_443", "duration": 2}),
        ({"dst_port": 999}, {"service": "private", "protocol_type": "tcp", "land": 0}),
        ({"dst_port": 1024}, {"service": "other"}),
        ({"protocol": protocols.UDP, "dst_port": 53}, {"service": "domain_u", "flag": "SF"}),
        ({"protocol": protocols.UDP, "dst_port": 80}, {"service": "private"}),
        ({"src": SERVER, "src_port": 80}, {"land": 1}),
        (
            PING | {"src_packets": 3, "src_bytes": 168, "dst_bytes": 168},
            {"service": "eco_i", "src_bytes": 64, "dst_bytes": 0, "duration": 0, "flag": "SF"},
        ),
        (PING | {"src_packets": 0, "dst_bytes": 1024}, {"service": "ecr_i", "src_bytes": 1032}),
        (PING | {"src_port": 3, "dst_port": 3}, {"service": "urp_i"}),
        (PING | {"src_port": 3, "dst_port": 1}, {"service": "urh_i"}),
        (
            PING | {"protocol": protocols.ICMPV6, "src_port": 128, "dst_port": 129},
            {"service": "eco_i", "protocol_type": "icmp"},
        ),
        (
            {"state": State.UNKNOWN, "dst_bytes": np.nan},
            dict.fromkeys(("flag", "serror_rate", "dst_bytes", "urgent", "wrong_fragment")),
        ),
    ],
)
def test_kdd_features_of_a_single_flow(fields, expected):
    found = cells(kdd.compute(make_flows([0], **fields)))
    assert {name: found[name][0] for name in expected} == expected


def test_a_capture_shows_urgent_packets_and_wrong_fragments(tmp_path):
    def datagram(port):
        return IP(src=CLIENT, dst=SERVER) / UDP(sport=40000, dport=port) / bytes(28)

    whole_units, teardrop = fragment(datagram(7), 16)[0], datagram(9)
    teardrop.flags = "MF"
    frames = [tcp("S"), tcp("AU", 1, 1), tcp("AU", 2, 1), LINK / whole_units, LINK / teardrop]
    found = cells(kdd.compute(read(saved(tmp_path, pcap_bytes(frames))).flows))
    assert (found["urgent"], found["wrong_fragment"]) == ([2, 0, 0], [0, 0, 1])


@given(busy_flows())
def test_nctu_counters_equal_the_reference(flows):
    rows, seconds, found = exported(flows), flows["start_us"] // 10**6, cells(nctu.compute(flows))
    for index in {*range(0, len(rows), 7), len(rows) - 1}:
        row, ages = rows[index], seconds[index] - seconds
        windows = {
            "2s": [other for other, age in zip(rows, ages, strict=True) if 0 <= age < 2],
            "60s": [other for other, age in zip(rows, ages, strict=True) if 0 <= age < 60],
            "last100": rows[max(index - 99, 0) : index + 1],
        }
        for span, window in windows.items():
            sent = [other for other in window if other["src_ip"] == row["src_ip"]]
            received = [other for other in window if other["dst_ip"] == row["dst_ip"]]
            expected = {
                "cnt_dst": len({other["dst_ip"] for other in sent}),
                "cnt_src": len({other["src_ip"] for other in received}),
                "cnt_serv_src": sum(other["dst_port"] == row["dst_port"] for other in sent),
                "cnt_serv_dst": sum(other["src_port"] == row["src_port"] for other in received),
            }
            assert {name: found[f"{name}_{span}"][index] for name in expected} == expected


def test_nctu_features_of_a_single_flow():
    found = cells(nctu.compute(make_flows([0], dst="192.0.2.255", dst_packets=0, **PING)))
    names = ("spt", "dpt", "proto", "port_name", "to_broadcast")
    assert [found[name][0] for name in names] == [0, 0, "1", "icmp", 1]


@pytest.mark.parametrize("schema", ["kdd", "nctu"])
def test_chunked_features_equal_unchunked_ones(schema):
    flows = read(EXAMPLE_CSV).flows
    with small_partitions(200):
        pieces = [table for _, table in SCHEMAS[schema].tables(Timeline.of(flows))]
    assert len(pieces) > 3
    assert cells(concat_tables(pieces)) == cells(SCHEMAS[schema].compute(flows, slice(None)))
