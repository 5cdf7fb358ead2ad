"""Find password guessing at SIP, where one UDP flow may hold one try or thousands."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core.flow import SECOND_US, ends_us
from nadscan.core.ports import SIP_PORT
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import PASSWORD_GUESSING
from nadscan.detectors.groups import Assessment, Sample, ratio
from nadscan.detectors.signs import MOSTLY, Sign
from nadscan.features.window import YES
from nadscan.incidents import evidence
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import is_from_own_host

SIP_GUESSING = replace(
    PASSWORD_GUESSING,
    severities=((50, Severity.LOW), (10_000, Severity.MEDIUM)),
    size_unit="packets",
    background_flows=0,
    evidence=evidence.of_sip_guessing,
    tracks_sessions=False,
)
_REQUEST_BYTES = (200, 650)  # A keep-alive is smaller, and a call's setup larger.


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A phone keeps its port, so that calls can reach it, and registers every few minutes."""
    is_sip = (sample.flows["protocol"] == UDP) & (sample.flows["dst_port"] == SIP_PORT)
    if not (is_sip := is_sip & (sample["outcome"] != YES)).any():
        return
    sample = sample.where(is_sip)
    flows, source, pair = sample.flows, sample.by("src"), sample.by("src", "dst")
    packets = np.nan_to_num(flows["src_packets"], nan=1)
    taken_s = (source.max(ends_us(flows)) - source.min(flows["start_us"])) / SECOND_US
    requests, ports = source.sum(packets), source.distinct("src_port")
    size = source.sum(flows["src_bytes"]) / requests
    is_request = (size == size.clip(*_REQUEST_BYTES)) & ~is_from_own_host(flows)
    new_ports = ports * (2 * source.distinct("dst", "src_port") >= source.size())
    sprayed = source.where(pair.sum(packets) >= 4).distinct("dst") * is_request
    signs = [
        Sign(
            "source_ports",
            new_ports,
            (15, 50),
            6,
            "the requests come from {:,.0f} ports, whereas a phone uses one",
        ),
        Sign(
            "rate",
            ratio(requests, taken_s) * is_request,
            (1.5, 5),
            4,
            "{:,.0f} small requests a second, whereas a phone registers every few minutes",
        ),
        Sign("requests", requests, (60, 300), 2, "sent {:,.0f} requests"),
        Sign("hosts", sprayed, (3, 10), 6, "sends request after request to {:,.0f} servers"),
        Sign("slow", taken_s / requests, (80, 240), -4, "its requests are {:,.0f} s apart"),
        Sign(
            "flood",
            source.mean(sample["flood_score"] > 0),
            MOSTLY,
            -2,
            "the flow model takes it for a flood",
        ),
    ]
    yield Assessment(SIP_GUESSING, source, -5.9, signs)
