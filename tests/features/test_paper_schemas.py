"""The kdd and nctu schemas, against slow references that look at every pair of flows."""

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
    in_tasks_of,
    make_flows,
    pcap_bytes,
    read,
    saved,
    tcp,
)

HOSTS = ("192.0.2.9", "192.0.2.10", "203.0.113.1", "2001:db8::1", "fe80::8000:0:0:1")
SYN_ERRORS, RESET_ERRORS = ("S0", "S1", "S2", "S3", "SH"), ("REJ", "RSTO", "RSTR", "RSTOS0")


@st.composite
def busy_flows(draw):
    """Up to more than any window holds, among few hosts and ports, with many equal times."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = draw(st.sampled_from([1, 2, 30, 120, 120, 330]))
    flows = make_flows(
        random.integers(0, 40, count) * draw(st.sampled_from([0.01, 0.25, 1, 10])),
        src=random.choice(HOSTS, count).tolist(),
        dst=random.choice(HOSTS[: draw(st.integers(1, 5))], count).tolist(),
        src_port=random.integers(40000, 40003, count),
        dst_port=random.choice([53, 80, 8080, 8081], count),
        protocol=random.choice([protocols.TCP, protocols.TCP, protocols.UDP], count),
        state=random.integers(1, len(State), count),
    )
    return sort_flows(flows)


def kdd_flag(row):
    renamed = {"SHR": "SF", "RSTRH": "RSTR"}
    return renamed.get(row["state"], row["state"]) if row["protocol"] == "tcp" else "SF"


def kdd_window(row, window):
    def service(one):
        return one["protocol"], one["dst_port"]

    def share(rows, test):
        return sum(map(test, rows)) / len(rows)

    def different(values):
        return len(set(values)) / len(values) if len(set(values)) > 1 else 0

    host = [one for one in window if one["dst_ip"] == row["dst_ip"]]
    srv = [one for one in window if service(one) == service(row)]
    return {
        "count": len(host),
        "srv_count": len(srv),
        "serror_rate": share(host, lambda one: kdd_flag(one) in SYN_ERRORS),
        "srv_serror_rate": share(srv, lambda one: kdd_flag(one) in SYN_ERRORS),
        "rerror_rate": share(host, lambda one: kdd_flag(one) in RESET_ERRORS),
        "srv_rerror_rate": share(srv, lambda one: kdd_flag(one) in RESET_ERRORS),
        "same_srv_rate": share(host, lambda one: service(one) == service(row)),
        "diff_srv_rate": different([service(one) for one in host]),
        "srv_diff_host_rate": different([one["dst_ip"] for one in srv]),
        "same_src_port_rate": share(host, lambda one: one["src_port"] == row["src_port"]),
    }


@given(busy_flows())
def test_kdd_counters(flows):
    rows, times, found = exported(flows), flows["start_us"].tolist(), cells(kdd.compute(flows))
    addresses = [ipaddress.ip_address(row["dst_ip"]) for row in rows]
    by_host = sorted(range(len(rows)), key=lambda n: (addresses[n].version, addresses[n]))
    for number in {*range(0, len(rows), 7), len(rows) - 1}:
        row, place = rows[number], by_host.index(number)
        recent = [rows[n] for n, time in enumerate(times) if 0 <= times[number] - time < 2e6]
        longer = [rows[n] for n in by_host[max(place - 254, 0) : place + 1]]
        expected = kdd_window(row, recent)
        del expected["same_src_port_rate"]
        expected |= {f"dst_host_{name}": v for name, v in kdd_window(row, longer).items()}
        values = {name: found[name][number] for name in expected}
        assert values == pytest.approx(expected, abs=0.00501)
        assert values == pytest.approx({n: round(v, 2) for n, v in values.items()}, abs=1e-6)
        assert found["flag"][number] == kdd_flag(row)


def test_kdd_counts_stop_where_the_data_sets_do():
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
def test_what_kdd_says_of_one_flow(fields, expected):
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
def test_nctu_counters(flows):
    rows, seconds, found = exported(flows), flows["start_us"] // 10**6, cells(nctu.compute(flows))
    for number in {*range(0, len(rows), 7), len(rows) - 1}:
        row, ages = rows[number], seconds[number] - seconds
        windows = {
            "2s": [one for one, age in zip(rows, ages, strict=True) if 0 <= age < 2],
            "60s": [one for one, age in zip(rows, ages, strict=True) if 0 <= age < 60],
            "last100": rows[max(number - 99, 0) : number + 1],
        }
        for span, window in windows.items():
            sent = [one for one in window if one["src_ip"] == row["src_ip"]]
            received = [one for one in window if one["dst_ip"] == row["dst_ip"]]
            expected = {
                "cnt_dst": len({one["dst_ip"] for one in sent}),
                "cnt_src": len({one["src_ip"] for one in received}),
                "cnt_serv_src": sum(one["dst_port"] == row["dst_port"] for one in sent),
                "cnt_serv_dst": sum(one["src_port"] == row["src_port"] for one in received),
            }
            assert {name: found[f"{name}_{span}"][number] for name in expected} == expected


def test_what_nctu_says_of_one_flow():
    found = cells(nctu.compute(make_flows([0], dst="192.0.2.255", dst_packets=0, **PING)))
    names = ("spt", "dpt", "proto", "port_name", "to_broadcast")
    assert [found[name][0] for name in names] == [0, 0, "1", "icmp", 1]


@pytest.mark.parametrize("schema", ["kdd", "nctu"])
def test_chunks_give_the_features_of_the_whole(schema):
    flows = read(EXAMPLE_CSV).flows
    with in_tasks_of(200):
        pieces = [table for _, table in SCHEMAS[schema].tables(Timeline.of(flows))]
    assert len(pieces) > 3
    assert cells(concat_tables(pieces)) == cells(SCHEMAS[schema].compute(flows, slice(None)))
