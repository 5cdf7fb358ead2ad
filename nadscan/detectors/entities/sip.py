"""Find password guessing at SIP, where one UDP flow may hold one try or thousands."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Mask, ends_us
from nadscan.core.ports import SIP_PORT
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.classes import PASSWORD_GUESSING
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Rule
from nadscan.features.behaviour import PORT
from nadscan.incidents import evidence
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import is_from_own_host

_MIN_PORTS, _MAX_GAP_US = 50, 200 * SECOND_US
_MIN_REQUESTS, _MIN_RATE = 300, 5
_REQUEST_BYTES = (200, 650)  # A keep-alive is smaller, and a call's setup larger.
_MAX_FLOWS = 5000  # In 15 minutes. More are a flood.


def _by_source(candidates: Candidates) -> Array:
    """A phone keeps its port, so that calls can reach it, and registers every few minutes."""
    flows, tries = candidates.flows, candidates.by("src", "dst")
    ports, starts_us = tries.distinct("src_port"), flows["start_us"]
    changes_port = (ports >= _MIN_PORTS) & (2 * ports >= tries.count())
    changes_port &= tries.mean_gap(starts_us) <= _MAX_GAP_US

    requests = tries.sum(np.nan_to_num(flows["src_packets"], nan=1))
    size = tries.sum(flows["src_bytes"]) / requests.clip(1)
    taken_s = (tries.max(ends_us(flows)) - tries.min(starts_us)) / SECOND_US
    is_rapid = (requests >= _MIN_REQUESTS) & (requests >= _MIN_RATE * taken_s) & (taken_s > 0)
    is_rapid &= (size == size.clip(*_REQUEST_BYTES)) & ~is_from_own_host(flows)
    return np.where((changes_port | is_rapid) & candidates.is_missed(tries), 0, NO_LABEL)


class SipGuessing(EntityDetector):
    classes = (
        replace(
            PASSWORD_GUESSING,
            severities=((_MIN_PORTS, Severity.LOW), (10_000, Severity.MEDIUM)),
            size_unit="packets",
            background_flows=0,
            evidence=evidence.of_sip_guessing,
            tracks_sessions=False,
        ),
    )
    rules = (Rule(("src",), _by_source),)

    def is_candidate(self, batch: FlowBatch) -> Mask:
        column = batch.column
        is_sip = (column("is_udp") == 1) & (column(PORT) == SIP_PORT) & (column("src_packets") != 0)
        is_slow = column("repeats_900s_flows") <= _MAX_FLOWS
        return np.asarray(is_sip & is_slow & (column("unanswered") != 1))

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        if (ports := incident.activity.count("source_ports")) >= _MIN_PORTS:
            text = f"the requests come from {ports:,} different ports, whereas a phone uses one"
            return (Reason("source_ports", ports, SCORE, text),)
        text = "several small requests a second, whereas a phone registers every few minutes"
        return (Reason("packets", incident.activity.count("packets"), SCORE, text),)
