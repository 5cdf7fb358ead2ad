"""From verdicts, made up here, to incidents."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.flow import TCP, UDP, State, join_flows
from nadscan.incidents.findings import find
from nadscan.incidents.tracker import IncidentTracker
from nadscan.timeline import in_order, slices
from tests.helpers import make_flows

CLASSES = ("normal", "port-scan", "host-sweep", "flood", "something-new")
PORT_SCAN, HOST_SWEEP, FLOOD, OTHER = 1, 2, 3, 4
HOUR_US = 3600 * 10**6


def incidents_of(*batches, slice_flows=10**6):
    """Each flow's `label` stands in for the model's verdict."""
    tracker = IncidentTracker(CLASSES)
    for part in slices(in_order(join_flows(batches)), HOUR_US, slice_flows):
        verdicts = part.flows["label"][part.look_back :].astype(np.int32)
        findings = find(part, verdicts, np.full(len(verdicts), 0.9), CLASSES)
        tracker.add(findings, part.flows["start_us"][-1])
    return tracker.finish()


def sizes(incidents):
    return [(incident.class_name, incident.activity.count("flows")) for incident in incidents]


def scan(start_s, ports=50, unflagged=0, pace_s=0.01, **fields):
    numbers = np.arange(ports)
    label = PORT_SCAN * (numbers >= unflagged)
    return make_flows(start_s + numbers * pace_s, dst_port=numbers + 1, label=label, **fields)


@pytest.mark.parametrize(("gap_s", "count"), [(3590, 1), (3610, 2)])
def test_an_hour_of_quiet_ends_an_incident(gap_s, count):
    assert len(incidents_of(scan(0), scan(gap_s))) == count


def test_scans_are_grouped_by_source():
    incidents = incidents_of(scan(0), scan(1, dst="192.0.2.9"), scan(2, src="192.0.2.8"))
    assert sizes(incidents) == [("port-scan", 100), ("port-scan", 50)]


def test_floods_are_grouped_by_victim_and_protocol():
    sources = [f"2001:db8::{number:x}" for number in range(300)]
    floods = [make_flows(np.zeros(300), sources, protocol=p, label=FLOOD) for p in (TCP, UDP)]
    assert sizes(incidents_of(*floods)) == [("flood", 300), ("flood", 300)]


@pytest.mark.parametrize("pace_s", [0.001, 60])
def test_the_flows_before_the_first_verdict_belong_to_the_incident(pace_s):
    assert sizes(incidents_of(scan(0, unflagged=20, pace_s=pace_s))) == [("port-scan", 50)]


def test_the_scanners_ordinary_traffic_stays_out():
    session = {"state": State.SF, "src_packets": 20, "dst_packets": 20, "dst_bytes": 9000}
    earlier, elsewhere = make_flows([-900]), make_flows([0.1], dst="192.0.2.9")
    found = incidents_of(scan(0, unflagged=20), make_flows([0.1], **session), earlier, elsewhere)
    assert sizes(found) == [("port-scan", 50)]


def test_a_stray_verdict_on_a_busy_server_is_no_incident():
    busy = make_flows(np.arange(2000) / 200, label=FLOOD * (np.arange(2000) % 400 == 399))
    assert incidents_of(busy) == []


def test_one_enormous_flow_is_an_incident():
    flow = make_flows([0], protocol=UDP, state=State.S0, dst_packets=0, label=FLOOD)
    flow["src_packets"], flow["duration_s"] = 3_000_000, 60
    (incident,) = incidents_of(flow)
    assert (incident.severity, incident.evidence) == (
        "critical",
        "3,000,000 packets by UDP on port 80 in 60 s (50,000 a second); all unanswered",
    )


def test_a_class_that_the_table_lacks_is_still_reported():
    (incident,) = incidents_of(make_flows([0, 5], label=OTHER))
    assert (incident.class_name, incident.evidence) == (
        "something-new",
        "2 flows by TCP on port 80 in 5.0 s; all refused",
    )


def test_an_id_stays_the_same_as_the_incident_grows():
    (early,), (late,), (other,) = (incidents_of(scan(*a)) for a in [(0, 50), (0, 500), (1, 50)])
    assert early.id == late.id != other.id


campaigns = st.tuples(
    st.integers(0, 20_000), st.integers(1, 60), st.integers(0, 30), st.sampled_from([0, 1, 50, 300])
)


@given(
    st.lists(st.tuples(campaigns, st.integers(1, 2)), min_size=1, max_size=6), st.integers(1, 40)
)
def test_where_slices_are_cut_changes_nothing(plans, slice_flows):
    batches = [scan(*plan, src=f"192.0.2.{host}") for plan, host in plans]

    def described(incidents):
        return [
            (one.id, one.evidence, one.activity.totals, one.activity.top_flows.tolist())
            for one in incidents
        ]

    whole = described(incidents_of(*batches))
    assert described(incidents_of(*batches, slice_flows=slice_flows)) == whole
