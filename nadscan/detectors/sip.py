"""Find password guessing at SIP, where one UDP flow may hold one try or thousands."""

from collections.abc import Iterator
from dataclasses import replace

from nadscan.core.flow import packets_sent
from nadscan.core.ports import SIP_PORT
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import PASSWORD_GUESSING
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample, ratio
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
_MIN_REQUESTS = 4  # To one server. A sweep sends each fewer.
_REQUEST_BYTES = (200, 650)  # A keep-alive is smaller, and a call's setup larger.


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A phone keeps its port, so that calls can reach it, and registers every few minutes."""
    is_sip = (sample.flows["protocol"] == UDP) & (sample.flows["dst_port"] == SIP_PORT)
    if not (sample := sample.where(is_sip & (sample["outcome"] != YES))):
        return
    flows, packets = sample.flows, packets_sent(sample.flows)
    source = sample.by("src").where(sample.by("src", "dst").sum(packets) >= _MIN_REQUESTS)
    requests = source.sum(packets)
    taken_s = source.active_s(max_pause_s=400)
    size = ratio(source.sum(flows["src_bytes"]), requests)
    is_request = (size == size.clip(*_REQUEST_BYTES)) & ~is_from_own_host(flows)
    changes_port = 2 * source.distinct("dst", "src_port") >= source.size()
    ports, rate = source.distinct("src_port") * changes_port, ratio(requests, taken_s) * is_request
    hosts = source.distinct("dst") * is_request
    signs = [
        Sign("source_ports", ports, "the requests come from {:,.0f} ports, and a phone's from one"),
        Sign("rate", rate, "{:,.0f} small requests a second, far more than a phone makes"),
        Sign("requests", requests, "sent at least {:,.0f} requests"),
        Sign("hosts", hosts, "sends request after request to {:,.0f} servers"),
        Sign("slow", ratio(taken_s, requests), "its requests are {:,.0f} s apart"),
    ]
    yield Assessment("sip_guessing", source, signs, [SIP_GUESSING])
