"""Detection in simulated traffic of which one packet in a thousand was recorded."""

import json

import numpy as np
import pytest

from nadscan.core.addresses import parse_network
from nadscan.incidents.findings import Site
from nadscan.pipeline.batch import find_incidents
from tests.detectors.traffic import ATTACKER, HOME, VICTIM, hosts, named, scattered
from tests.helpers import NOON, read, saved

SYN, ACK, SYN_ACK, DATA = 2, 16, 18, 24


def samples(count, start_s, span_s, src, dst, proto, size, flags=0, src_port=None, dst_port=None):
    """Return goflow2's lines. Lists of addresses are used in turn, and open ports are random."""
    rng = np.random.default_rng(count)
    times_s = NOON + start_s + span_s * rng.random(count)
    ends = (np.resize(one, count).tolist() for one in (src, dst))
    return [
        json.dumps(
            {"type": "SFLOW_5", "sampling_rate": 1000, "time_flow_start_ns": int(time_s * 1e9)}
            | {"src_addr": source, "dst_addr": target, "proto": proto, "tcp_flags": flags}
            | {"src_port": int(rng.integers(32768, 61000)) if src_port is None else src_port}
            | {"dst_port": int(rng.integers(32768, 61000)) if dst_port is None else dst_port}
            | {"packets": 1, "bytes": size or int(rng.integers(80, 1400))}
        )
        for time_s, source, target in zip(times_s, *ends, strict=True)
    ]


def busy_server(count, start_s, span_s):
    clients = scattered(count)
    return [
        *samples(count // 10, start_s, span_s, clients, VICTIM, "TCP", 74, SYN, dst_port=443),
        *samples(count, start_s, span_s, clients, VICTIM, "TCP", 66, ACK, dst_port=443),
        *samples(count + 1, start_s, span_s, VICTIM, clients, "TCP", 1514, DATA, src_port=443),
    ]


CROWD, USUAL = scattered(400), busy_server(600, 0, 1200)
ATTACKS = {
    "spoofed SYNs": (samples(200, 700, 8, CROWD, VICTIM, "TCP", 60, SYN, dst_port=443), "flood"),
    "one host's SYNs": (
        samples(200, 700, 8, ATTACKER, VICTIM, "TCP", 60, SYN, dst_port=80),
        "flood",
    ),
    "UDP from a crowd": (samples(200, 700, 20, CROWD, VICTIM, "UDP", 1066), "flood"),
    "one host's UDP": (samples(300, 700, 5, ATTACKER, VICTIM, "UDP", 1066, dst_port=9), "flood"),
    "NTP": (samples(200, 700, 40, CROWD, VICTIM, "UDP", 482, src_port=123), "reflection"),
    "DNS": (samples(200, 700, 40, CROWD, VICTIM, "UDP", 1400, src_port=53), "reflection"),
    "SYN-ACKs": (
        samples(200, 700, 9, CROWD, VICTIM, "TCP", 60, SYN_ACK, src_port=80),
        "reflection",
    ),
}
HARMLESS = {
    "a busy server": busy_server(5000, 0, 300),
    "a sudden crowd": USUAL + busy_server(3000, 700, 30),
    "a download": USUAL + samples(900, 700, 9, ATTACKER, VICTIM, "UDP", 1300, 0, 443, 50000),
    "a name server": samples(3000, 0, 300, CROWD, VICTIM, "UDP", 0, dst_port=53),
    "a resolver": samples(3000, 0, 300, CROWD, VICTIM, "UDP", 0, src_port=53),
    "a host with many servers": samples(300, 0, 60, VICTIM, CROWD, "TCP", 74, SYN, dst_port=443),
}


def found_in(folder, lines, model):
    loaded = read(saved(folder, "\n".join(lines)))
    assert loaded.problems == []
    return find_incidents(loaded.timeline, model, Site([parse_network(HOME)])).incidents


@pytest.mark.parametrize("case", ATTACKS)
def test_each_attack_is_one_incident_of_its_true_size(tmp_path, model, case):
    lines, kind = ATTACKS[case]
    incidents = found_in(tmp_path, USUAL + lines, model)
    assert named(incidents) == [f"{kind} {VICTIM}"]
    assert incidents[0].activity.totals["packets"] == pytest.approx(1000 * len(lines), rel=0.05)


def test_a_flood_over_a_network_is_one_incident(tmp_path, model):
    lines = samples(900, 700, 30, CROWD, hosts("192.0.2.1", 200), "UDP", 482, src_port=123)
    assert named(found_in(tmp_path, USUAL + lines, model)) == ["reflection 192.0.2.0/24"]


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_traffic_is_left_alone(tmp_path, model, case):
    assert named(found_in(tmp_path, HARMLESS[case], model)) == []
