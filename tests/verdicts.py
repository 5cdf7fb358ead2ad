"""Incidents from verdicts that a test makes up: each flow's `label` stands in for the model's."""

import numpy as np

from nadscan.flow import join_flows
from nadscan.incidents.findings import NO_SITE, find
from nadscan.incidents.tracker import IncidentTracker
from nadscan.learning.simulate import episode
from nadscan.timeline import in_order, slices
from tests.helpers import make_flows

CLASSES = (*episode.CLASSES, "something-new", "anomaly", "ddos")
PORT_SCAN, HOST_SWEEP, FLOOD, REFLECTION, GUESSING, OTHER, ANOMALY, DDOS = range(1, len(CLASSES))
HOUR_US = 3600 * 10**6


def outcome_of(*batches, site=NO_SITE, slice_flows=10**6):
    tracker = IncidentTracker(CLASSES)
    for part in slices(in_order(join_flows(batches)), HOUR_US, slice_flows):
        verdicts = part.flows["label"][part.own].astype(np.int32)
        findings = find(part, verdicts, np.full(len(verdicts), 0.9), CLASSES, site)
        tracker.add(findings, part.flows["start_us"][-1] - HOUR_US)
    return tracker.finish()


def incidents_of(*batches, **options):
    return outcome_of(*batches, **options).incidents


def scan(start_s, ports=50, unflagged=0, pace_s=0.01, **fields):
    numbers = np.arange(ports)
    label = PORT_SCAN * (numbers >= unflagged)
    return make_flows(start_s + numbers * pace_s, dst_port=numbers + 1, label=label, **fields)
