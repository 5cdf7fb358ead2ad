"""Incidents from verdicts that a test makes up: each flow's `label` stands in for the model's."""

import numpy as np

from nadscan.core.flow import concat_flows
from nadscan.detectors.classifier.detector import Flagged
from nadscan.detectors.classifier.grouping import group_flagged
from nadscan.engine.store import IN_MEMORY
from nadscan.engine.workers import LOCAL
from nadscan.incidents.findings import NO_SITE, verdicts_of
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import episode
from tests.helpers import in_tasks_of, make_flows

CLASSES = (*episode.CLASSES, "something-new", "anomaly", "ddos")
PORT_SCAN, HOST_SWEEP, FLOOD, REFLECTION, GUESSING, OTHER, ANOMALY, DDOS = range(1, len(CLASSES))


def outcome_of(*batches, site=NO_SITE, chunk_flows=10**6):
    with in_tasks_of(chunk_flows):
        flagged = []
        for chunk in Timeline.of(sort_flows(concat_flows(batches))).chunks:
            flows, places = chunk.flows.read(), np.arange(chunk.first, chunk.end)
            verdicts = verdicts_of(places, flows["label"], np.full(len(flows), 0.9))
            flagged.append(Flagged.of(chunk, flows, verdicts, CLASSES, IN_MEMORY))
        return group_flagged(flagged, CLASSES, site, LOCAL)


def incidents_of(*batches, **options):
    return outcome_of(*batches, **options).incidents


def scan(start_s, ports=50, unflagged=0, pace_s=0.01, **fields):
    numbers = np.arange(ports)
    label = PORT_SCAN * (numbers >= unflagged)
    return make_flows(start_s + numbers * pace_s, dst_port=numbers + 1, label=label, **fields)
