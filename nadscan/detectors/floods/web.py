"""Floods at a web server: of complete requests, or of connections that are held open."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, has_reply, is_among
from nadscan.core.ports import WEB_PORTS
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import FLOOD
from nadscan.detectors.floods.kind import (
    MAX_SIZES,
    UNKNOWN_SPAN_S,
    FloodKind,
    Verdict,
    against_usual,
    busiest,
    is_mostly,
    rate_of,
    spans_of,
)
from nadscan.detectors.floods.surges import Surge
from nadscan.features import window
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import HANDSHAKE_PACKETS, is_large, unanswered
from nadscan.incidents.zones import is_from_own_host

_REQUEST_SPAN_S = 20  # The rate of requests is averaged over this long.
_MIN_FLOWS_PER_CLIENT = 20  # A browser opens six connections at a time, and reuses them.
_EXTREME_RATE, _MAX_OWN_BURST_S = 100, 120
_MIN_UNSERVED_SHARE = 0.2
_MIN_HELD_S, _MAX_ERROR_PAGE_BYTES, _MAX_TRICKLE_BYTES = 10, 1000, 300


def _is_to_web_server(flows: Flows) -> Mask:
    is_web = (flows["protocol"] == TCP) & is_among(flows["dst_port"], WEB_PORTS)
    return np.asarray(is_web & (flows["src_packets"] != 0))


def _is_served(flows: Flows) -> Mask:
    return np.asarray(unanswered(flows) != window.YES)


def _is_overloaded(flows: Flows) -> bool:
    return bool(np.mean(~_is_served(flows)) >= _MIN_UNSERVED_SHARE)


def _heavy_clients(flows: Flows, surge: Surge, counted: Mask | None = None) -> tuple[Array, Mask]:
    """Return the hashes of the clients with many flows, and which flows are theirs."""
    clients, groups = np.unique(key_hashes(flows, ("src",)), return_inverse=True)
    min_count = max(_MIN_FLOWS_PER_CLIENT * len(flows) / surge.flows, 3)
    is_heavy = np.bincount(groups, counted) >= min_count
    return clients[is_heavy], is_heavy[groups]


def _request_load(flows: Flows) -> tuple[Array, Array]:
    """A failure is most often a retry. The model finds a flood of nothing else."""
    spans_s = np.where(np.isnan(flows["duration_s"]), UNKNOWN_SPAN_S, _REQUEST_SPAN_S)
    return _is_served(flows) / spans_s, spans_s


def _judge_requests(flows: Flows, surge: Surge) -> Verdict | None:
    """A rush of visitors makes a few connections each, and a crawler's pages differ in size."""
    clients, is_theirs = _heavy_clients(flows, surge)
    served = flows.compress(is_theirs & _is_served(flows))
    # A burst of under a second denies nobody the service.
    if not (is_mostly(is_theirs) and len(served)) or np.ptp(served["start_us"]) < SECOND_US:
        return None
    rate, is_own = rate_of(flows, surge, is_theirs), is_mostly(is_from_own_host(served))
    is_extreme = not is_own and surge.is_sudden and rate >= _EXTREME_RATE * len(clients)
    if not (is_extreme or len(busiest(served, ("size",), 0.7)) <= MAX_SIZES):
        return None
    # With no baseline, the clients may be a proxy or a CDN that is always this busy.
    if is_own:
        is_plain = rate >= _EXTREME_RATE and surge.end_s - surge.first_s <= _MAX_OWN_BURST_S
    else:
        is_plain = rate >= _EXTREME_RATE or len(clients) == 1
    if not (surge.is_sudden or is_plain or _is_overloaded(flows)):
        return None
    reason = f"the same clients connect again and again{against_usual(surge)}"
    return Verdict(FLOOD, reason, ("src",), clients)


def _is_held(flows: Flows) -> Mask:
    """The client sends a little now and then, and gets an error page at most."""
    packets = flows["src_packets"]
    is_held = (flows["duration_s"] >= _MIN_HELD_S) & (packets >= HANDSHAKE_PACKETS)
    is_held &= (flows["src_bytes"] != 0) & ~(flows["src_bytes"] > _MAX_TRICKLE_BYTES * packets)
    got_page = (flows["dst_bytes"] > _MAX_ERROR_PAGE_BYTES) & is_large(flows, "dst")
    return np.asarray(is_held & has_reply(flows) & ~got_page)


def _held_load(flows: Flows) -> tuple[Array, Array]:
    return _is_held(flows), spans_of(flows)


def _judge_slowloris(flows: Flows, surge: Surge) -> Verdict | None:
    """Push and chat clients hold idle connections too, but one each, and the server copes."""
    clients, is_theirs = _heavy_clients(flows, surge, is_held := _is_held(flows))
    # A proxy holds long polls and WebSockets for its visitors, but those get a response.
    gets_nothing = is_mostly(~(flows["dst_bytes"] > 0) & (flows["src_bytes"] > 0), is_held)
    is_new = surge.is_sudden and not is_mostly(is_from_own_host(flows), is_held)
    if not (is_mostly(is_theirs, is_held) and (gets_nothing or is_new or _is_overloaded(flows))):
        return None
    reason = f"{surge.peak:,.0f} connections held open at once, and no page fetched"
    return Verdict(FLOOD, reason, ("src",), clients)


REQUESTS = FloodKind(
    select=_is_to_web_server,
    victim=("dst", "dst_port"),
    load=_request_load,
    min_load=20,
    judge=_judge_requests,
)
SLOWLORIS = replace(
    REQUESTS, load=_held_load, min_load=100, judge=_judge_slowloris, max_without_baseline_s=np.inf
)
