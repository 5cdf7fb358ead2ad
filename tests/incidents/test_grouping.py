"""Check how made-up verdicts are grouped into incidents."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.addresses import pack_address, parse_network
from nadscan.core.flow import State, Zone, concat_flows
from nadscan.core.protocols import ICMP, TCP, UDP
from nadscan.incidents.endpoints import describe_hosts
from nadscan.incidents.findings import Site
from tests.helpers import CLIENT, SERVER, make_flows
from tests.verdicts import ANOMALY, DDOS, FLOOD, GUESSING, OTHER, REFLECTION, incidents_of, scan

LOGIN = {
    "state": State.SF,
    "src_packets": 14,
    "dst_packets": 14,
    "src_bytes": 1300,
    "dst_bytes": 1900,
}


def sizes(incidents):
    return [(incident.class_name, incident.activity.count("flows")) for incident in incidents]


@pytest.mark.parametrize(("gap_s", "count"), [(86_390, 1), (86_410, 2)])
def test_a_quiet_day_ends_a_scan(gap_s, count):
    assert len(incidents_of(scan(0), scan(gap_s))) == count


@pytest.mark.parametrize(("gap_s", "count"), [(3590, 1), (3610, 2)])
def test_a_quiet_hour_ends_a_flood(gap_s, count):
    floods = [make_flows([start_s], label=FLOOD, src_packets=500) for start_s in (0, gap_s)]
    assert len(incidents_of(*floods)) == count


@pytest.mark.parametrize(
    ("pace_s", "source", "severity"),
    [(1, CLIENT, "medium"), (60, CLIENT, "low"), (60, "10.0.0.9", "high")],
)
def test_a_slow_scan_from_outside_stays_low_however_large(pace_s, source, severity):
    (incident,) = incidents_of(scan(0, 500, pace_s=pace_s, src=source, dst="10.0.0.1"))
    assert incident.severity == severity


def test_scans_are_grouped_by_source():
    incidents = incidents_of(scan(0), scan(1, dst="192.0.2.9"), scan(2, src="192.0.2.8"))
    assert sizes(incidents) == [("port-scan", 100), ("port-scan", 50)]


def test_floods_are_grouped_by_victim_and_protocol():
    sources = [f"2001:db8::{number:x}" for number in range(300)]
    floods = [make_flows(np.zeros(300), sources, protocol=p, label=FLOOD) for p in (TCP, UDP)]
    assert sizes(incidents_of(*floods)) == [("flood", 300), ("flood", 300)]


def flood(pace_s):
    return make_flows(np.arange(500) * pace_s, label=FLOOD * (np.arange(500) >= 200))


@pytest.mark.parametrize("chunk_flows", [30, 10**6])
@pytest.mark.parametrize("pace_s", [0.001, 0.1])
def test_the_flows_before_the_first_verdict_belong_to_the_incident(pace_s, chunk_flows):
    assert sizes(incidents_of(flood(pace_s), chunk_flows=chunk_flows)) == [("flood", 500)]


def test_the_victims_ordinary_traffic_stays_out():
    session = {"state": State.SF, "src_packets": 20, "dst_packets": 20, "dst_bytes": 9000}
    earlier, elsewhere = make_flows([-900]), make_flows([0.1], dst="192.0.2.9")
    found = incidents_of(flood(0.01), make_flows([0.1], **session), earlier, elsewhere)
    assert sizes(found) == [("flood", 500)]


def test_a_stray_verdict_on_a_busy_server_is_no_incident():
    busy = make_flows(np.arange(2000) / 200, label=FLOOD * (np.arange(2000) % 400 == 399))
    assert incidents_of(busy) == []


def test_one_enormous_flow_is_an_incident():
    flow = make_flows([0], protocol=UDP, state=State.S0, dst_packets=0, label=FLOOD)
    flow["src_packets"], flow["duration_s"] = 3_000_000, 60
    (incident,) = incidents_of(flow)
    assert (incident.severity, incident.evidence) == (
        "critical",
        "3,000,000 packets by UDP on port 80 in 60 s (50,000 a second); all without a UDP reply",
    )


def test_an_unknown_class_is_still_reported():
    (incident,) = incidents_of(make_flows([0, 5], label=OTHER))
    assert (incident.class_name, incident.evidence) == (
        "something-new",
        "2 flows by TCP on port 80 in 5.0 s; all refused",
    )


@pytest.mark.parametrize(
    ("fields", "evidence"),
    [
        (
            {"src_packets": 0, "dst_bytes": 1400, "dst_port": 53},
            "300 UDP replies from port 53 in 3.0 s (100 a second); 420 kB from 1 reflector {}",
        ),
        (
            {"src_bytes": 40, "dst_bytes": 1400, "dst_port": 53},
            "300 UDP replies from port 53 in 3.0 s (100 a second); 420 kB from 1 reflector {}; "
            "35 times the size of the requests",
        ),
        (
            {"src": SERVER, "dst": CLIENT, "src_port": 123, "src_bytes": 468, "dst_packets": 0},
            "300 UDP replies from port 123 in 3.0 s (100 a second); 140 kB from 1 reflector {}",
        ),
        (
            {"protocol": ICMP, "src_port": 8, "dst_port": 0, "src_packets": 0, "dst_bytes": 56},
            "300 ping replies in 3.0 s (100 a second); 17 kB from 1 reflector {}",
        ),
    ],
)
def test_the_victim_of_reflection_is_the_receiver_of_the_replies(fields, evidence):
    label = REFLECTION * (np.arange(300) >= 100)
    (incident,) = incidents_of(
        make_flows(np.arange(300) / 100, label=label, **{"protocol": UDP} | fields)
    )
    assert describe_hosts(incident.activity.tallies["targets"]) == CLIENT
    assert incident.evidence == evidence.format(f"({SERVER})")


def guesses():
    return make_flows(
        np.arange(40) * 5, dst_port=22, label=GUESSING * (np.arange(40) >= 12), **LOGIN
    )


@pytest.mark.parametrize("chunk_flows", [7, 1000])
@pytest.mark.parametrize(
    ("source", "severity", "ending"),
    [
        (CLIENT, "high", "; 1 longer session from Mar 04 12:10:00, so a guess may have worked"),
        ("192.0.2.9", "low", "40 short logins (SSH 22) in 3 min"),
    ],
)
def test_only_the_guessers_own_session_raises_the_severity(source, severity, ending, chunk_flows):
    session = make_flows(
        [600], source, dst_port=22, **LOGIN | {"src_packets": 10**5, "dst_bytes": 10**8}
    )
    (incident,) = incidents_of(guesses(), session, chunk_flows=chunk_flows)
    assert incident.severity == severity
    assert incident.evidence.endswith(ending)


def test_a_session_with_a_service_that_was_not_guessed_at_is_no_success():
    replies = np.append(np.full(20, 1900), 10**6)
    routine = make_flows(
        np.arange(21) * 20, dst="192.0.2.9", dst_port=22, **LOGIN | {"dst_bytes": replies}
    )
    (incident,) = incidents_of(guesses(), routine)
    assert (incident.severity, incident.evidence) == ("low", "40 short logins (SSH 22) in 3 min")


def test_no_part_of_an_attack_is_lost_to_an_anomaly():
    session = make_flows([600], dst_port=22, duration_s=86400, **LOGIN | {"dst_bytes": 10**8})
    flows = concat_flows([guesses(), session])
    flows["label"][flows["label"] == 0] = ANOMALY
    (incident,) = incidents_of(flows)
    assert incident.evidence.startswith("40 short logins (SSH 22) in 3 min; 1 longer session")


def test_a_learnt_label_is_grouped_like_the_class_that_it_resembles():
    sources = [f"2001:db8::{number:x}" for number in range(300)]
    assert sizes(incidents_of(make_flows(np.zeros(300), sources, label=DDOS))) == [("ddos", 300)]


@pytest.mark.parametrize(
    ("port", "size", "found"),
    [
        (0, 1400, [("reflection", 600)]),
        (0, 20, [("flood", 300), ("reflection", 300)]),
        (40000, 1400, [("flood", 300), ("reflection", 300)]),
    ],
)
def test_reflection_includes_its_fragments_but_no_other_flood(port, size, found):
    unanswered = {"protocol": UDP, "state": State.S0, "dst_packets": 0, "src_bytes": 1400}
    times_s = np.arange(300) / 100
    replies = make_flows(times_s, src_port=53, label=REFLECTION, **unanswered)
    others = make_flows(times_s, src_port=port, label=FLOOD, **unanswered | {"src_bytes": size})
    assert sorted(sizes(incidents_of(replies, others))) == found


PUBLIC, PRIVATE = {"src": CLIENT, "dst": SERVER}, {"src": "10.0.0.1", "dst": "192.168.0.1"}
SENSED = {"src_zone": Zone.OUTSIDE, "dst_zone": Zone.INSIDE}


@pytest.mark.parametrize(
    ("fields", "home", "direction", "severity"),
    [
        (PUBLIC, [], "unknown", "low"),
        (PUBLIC | {"src_zone": Zone.OUTSIDE, "dst_zone": Zone.OUTSIDE}, [], "unknown", "low"),
        (PRIVATE, [], "internal", "medium"),
        ({"src": "fd00::1", "dst": "2001:db8::1"}, [], "outbound", "medium"),
        ({"dst": "172.31.255.1"}, [], "inbound", "low"),
        (PRIVATE | SENSED, [], "inbound", "low"),
        (PUBLIC | SENSED, ["192.0.2.0/24"], "outbound", "medium"),
        (PRIVATE, ["192.0.2.0/24", "2001:db8::/32"], "external", "low"),
    ],
)
def test_direction_comes_from_the_operator_then_the_sensor_then_the_ranges(
    fields, home, direction, severity
):
    (incident,) = incidents_of(scan(0, **fields), site=Site(list(map(parse_network, home))))
    assert (incident.activity.direction, incident.severity) == (direction, severity)


def test_an_id_stays_the_same_as_the_incident_grows():
    (early,), (late,), (other,) = (incidents_of(scan(*a)) for a in [(0, 50), (0, 500), (1, 50)])
    assert early.id == late.id != other.id


attacks = st.tuples(st.integers(0, 20_000), st.integers(1, 60), st.sampled_from([0, 1, 50, 300]))


@given(st.lists(st.tuples(attacks, st.integers(1, 2)), min_size=1, max_size=6), st.integers(1, 40))
def test_chunk_boundaries_do_not_change_the_incidents(plans, chunk_flows):
    batches = [scan(*plan, src=f"192.0.2.{host}") for plan, host in plans]

    def describe(incidents):
        return [
            (i.id, i.evidence, i.activity.totals, i.activity.top_flows.tolist()) for i in incidents
        ]

    whole = describe(incidents_of(*batches))
    assert describe(incidents_of(*batches, chunk_flows=chunk_flows)) == whole


def test_a_host_that_only_resets_what_comes_from_a_servers_port_is_the_victim():
    ports = {"src_port": 50000 + np.arange(300), "dst_port": 80}
    (flood,) = incidents_of(make_flows(np.zeros(300), **ports, state=State.OTH, label=FLOOD))
    assert flood.key.address == pack_address(CLIENT)
