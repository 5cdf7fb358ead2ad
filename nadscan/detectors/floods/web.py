"""Floods at a web server: of complete requests, or of connections that are held open."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, has_reply, if_unknown, is_among
from nadscan.core.ports import WEB_PORTS
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import FLOOD
from nadscan.detectors.floods.kind import (
    UNKNOWN_SPAN_S,
    FloodKind,
    Verdict,
    busiest,
    rate_of,
    rise_of,
    share_of,
    spans_of,
)
from nadscan.detectors.floods.surges import Surge
from nadscan.detectors.signs import Sign
from nadscan.features import window
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import HANDSHAKE_PACKETS, is_large, unanswered
from nadscan.incidents.zones import is_from_own_host

_REQUEST_SPAN_S = 20  # The rate of requests is averaged over this long.
_MIN_FLOWS_PER_CLIENT = 20  # A browser opens six connections at a time, and reuses them.
_MIN_KEPT_REQUESTS, _REQUEST_BYTES, _MAX_FLOW_RATE = 200, (100, 1000), 50
_MIN_HELD_S, _MAX_ERROR_PAGE_BYTES, _MAX_TRICKLE_BYTES = 10, 1000, 300


def _is_to_web_server(flows: Flows) -> Mask:
    is_web = (flows["protocol"] == TCP) & is_among(flows["dst_port"], WEB_PORTS)
    return np.asarray(is_web & (flows["src_packets"] != 0))


def _is_served(flows: Flows) -> Mask:
    return np.asarray(unanswered(flows) != window.YES)


def _is_internal(flows: Flows) -> Mask:
    return np.asarray(is_from_own_host(flows) & (flows["dst_zone"] != Zone.OUTSIDE))


def _overload_of(flows: Flows) -> Sign:
    return Sign("overload", share_of(~_is_served(flows)), "{:.0%} of the connections go unserved")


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


def _judge_requests(flows: Flows, surge: Surge) -> Verdict:
    """A rush of visitors makes a few connections each, and a crawler's pages differ in size."""
    clients, is_theirs = _heavy_clients(flows, surge)
    served, rate = flows.compress(is_theirs & _is_served(flows)), rate_of(flows, surge, is_theirs)
    taken_s = np.ptp(served["start_us"]) / SECOND_US if len(served) else 0
    # With no baseline, a client inside may be a proxy that is always this busy, and a crowd a CDN.
    is_internal = share_of(_is_internal(served)) > 0.5
    is_plain = rate >= 100 and taken_s <= 120 if is_internal else rate >= 100 or len(clients) == 1
    is_judged = not is_internal and (surge.is_sudden or taken_s > 30)
    each, size = rate / max(len(clients), 1) * is_judged, is_theirs.mean() * surge.flows
    signs = [
        Sign("heavy_clients", share_of(is_theirs), "the same clients connect again and again"),
        Sign("alike", len(busiest(served, ("size",), 0.7)), "the replies are alike"),
        Sign("client_rate", each, "each client makes {:,.0f} connections a second"),
        Sign("plain", is_plain and not surge.is_sudden, "no normal client connects so often"),
        Sign("burst", size * max(rate / 150, 1), "the burst is too short to do harm"),
        Sign("seconds", taken_s, "it is over within a second"),
    ]
    signs += _overload_of(flows), rise_of(surge)
    return Verdict(FLOOD, "requests", signs, ("src",), clients)


def _kept_load(flows: Flows) -> tuple[Array, Array]:
    """Nearly all the client's packets are requests. A download's are empty, an upload's full."""
    packets, spans_s = if_unknown(flows["src_packets"]), spans_of(flows)
    size = flows["src_bytes"] / packets.clip(1)
    is_kept = (packets >= _MIN_KEPT_REQUESTS) & (size == size.clip(*_REQUEST_BYTES))
    return np.minimum(packets / spans_s, _MAX_FLOW_RATE) * is_kept, spans_s


def _judge_kept(flows: Flows, surge: Surge) -> Verdict:
    """Calls and remote desktops send as many packets, but no two send the same."""
    kept = flows.compress(_kept_load(flows)[0] > 0)
    for side in ("src", "dst"):  # In steps of a twentieth.
        size = kept[f"{side}_bytes"] / kept[f"{side}_packets"].clip(1)
        kept[f"{side}_bytes"] = 20 * np.log1p(size)
    sizes = len(busiest(kept, ("sent", "received"), 0.8)) if len(kept) else np.nan
    signs = [
        Sign("alike", sizes, "many clients repeat one request on connections that they keep open"),
        Sign("own", share_of(is_from_own_host(kept)), "they come from your own hosts"),
    ]
    signs += _overload_of(flows), rise_of(surge)
    return Verdict(FLOOD, "kept_requests", signs, ("src",), np.unique(key_hashes(kept, ("src",))))


def _is_held(flows: Flows) -> Mask:
    """The client sends a little now and then, and gets an error page at most."""
    packets = flows["src_packets"]
    is_held = (flows["duration_s"] >= _MIN_HELD_S) & (packets >= HANDSHAKE_PACKETS)
    is_held &= (flows["src_bytes"] != 0) & ~(flows["src_bytes"] > _MAX_TRICKLE_BYTES * packets)
    got_page = (flows["dst_bytes"] > _MAX_ERROR_PAGE_BYTES) & is_large(flows, "dst")
    return np.asarray(is_held & has_reply(flows) & ~got_page)


def _held_load(flows: Flows) -> tuple[Array, Array]:
    return _is_held(flows), spans_of(flows)


def _judge_slowloris(flows: Flows, surge: Surge) -> Verdict:
    """Push and chat clients hold idle connections too, but one each, and the server copes."""
    clients, is_theirs = _heavy_clients(flows, surge, is_held := _is_held(flows))
    # A proxy holds long polls and WebSockets for its visitors, but those get a response.
    gets_nothing = share_of(~(flows["dst_bytes"] > 0) & (flows["src_bytes"] > 0), is_held)
    text = f"a few clients hold up to {surge.peak:,.0f} connections open, and fetch no page"
    signs = [
        Sign("held", share_of(is_theirs, is_held), text),
        Sign("no_response", gets_nothing, "{:.0%} of them get no response at all"),
        _overload_of(flows),
        *[rise_of(surge)] * (share_of(_is_internal(flows), is_held) < 0.5),
    ]
    return Verdict(FLOOD, "slowloris", signs, ("src",), clients)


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
KEPT_REQUESTS = replace(REQUESTS, load=_kept_load, min_load=1000, judge=_judge_kept)
