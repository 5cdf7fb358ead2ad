"""A small stateful detector, which shows that adding one needs no edit elsewhere."""

from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, State, concat_flows
from nadscan.core.hashes import host_pair_hashes
from nadscan.detectors.base import Detector
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import Technique, Term
from nadscan.inputs.timeline import sort_flows
from tests.helpers import CLIENT, SERVER, make_flows

PORT, MIN_DAYS, KEPT_DAYS, DAY_S = 4444, 3, 30, 86_400
SECOND_SERVER = "203.0.113.5"
# The expected results for `week_of_traffic`.
EVIDENCE = "8 connections in 6 days"
INCIDENTS = [
    ("nightly-upload", CLIENT, SERVER, 8),
    ("port-scan", CLIENT, SERVER, 300),
    ("nightly-upload", CLIENT, SECOND_SERVER, 3),
]


def evidence(activity):
    return f"{activity.count('flows')} connections in {activity.duration_s / DAY_S:.0f} days"


NIGHTLY_UPLOAD = IncidentClass(
    name="nightly-upload",
    group_by=("src", "dst"),
    max_gap_s=3 * DAY_S,
    severities=((MIN_DAYS, Severity.MEDIUM), (6, Severity.HIGH)),
    evidence=evidence,
    technique=Technique(Term("TA0010", "Exfiltration"), Term("T1029", "Scheduled Transfer")),
)


class UploadState(NamedTuple):
    flows: np.ndarray  # The recent flows to PORT.
    indices: np.ndarray
    is_reported: np.ndarray


class NightlyUploads(Detector):
    """Reports a host that connects to one port of another on several days."""

    classes = (NIGHTLY_UPLOAD,)

    def observe(self, batch, context):
        to_port = batch.flows["dst_port"] == PORT
        flows = batch.flows[to_port]
        return UploadState(flows, batch.indices[to_port], np.zeros(len(flows), bool))

    def merge(self, earlier, later):
        flows, *others = zip(earlier, later, strict=True)
        return UploadState(concat_flows(flows), *map(np.concatenate, others))

    def detect(self, state, context):
        flows, indices, is_reported = state
        pairs, days = host_pair_hashes(flows), flows["start_us"] // (DAY_S * SECOND_US)
        is_found = np.array([len(set(days[pairs == pair])) >= MIN_DAYS for pair in pairs], bool)
        is_new, is_kept = is_found & ~is_reported, days > days.max(initial=0) - KEPT_DAYS
        found = Findings.of(self.classes, context.site, flows[is_new], indices[is_new])
        return [found], UploadState(flows[is_kept], indices[is_kept], is_found[is_kept])


def week_of_traffic():
    """Build uploads to three servers (the last on too few days), a scan over PORT, and lookups."""
    answered = {"state": State.SF, "src_packets": 9, "src_bytes": 4000, "dst_bytes": 90}
    uploads = [
        make_flows(np.arange(days) * DAY_S + 7 + days, dst=server, dst_port=PORT, **answered)
        for server, days in ((SERVER, 7), (SECOND_SERVER, 3), ("203.0.113.6", 2))
    ]
    scan = make_flows(4.5 * DAY_S + np.arange(300) / 100, dst_port=PORT - 150 + np.arange(300))
    lookups = make_flows(
        np.arange(0, 7 * DAY_S, 600), "192.0.2.7", protocol=17, dst_port=53, **answered
    )
    return sort_flows(concat_flows([*uploads, scan, lookups]))
