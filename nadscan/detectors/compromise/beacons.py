"""Find beacons: a host's regular contact with a server that nothing else explains.

Regular contact is common, as update checks show. A vendor's service gives itself away by its other
names, its many addresses or its many clients, so no list of vendors is needed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.flow import Array, Flows, Mask, Zone, copy_flows, is_among
from nadscan.core.formatting import format_bytes, format_duration, pluralise
from nadscan.core.names import address_ids, has_name, has_public_name, names_an_address
from nadscan.core.ports import DNS_PORT, NTP_PORT, WEB_PORTS, is_service_port
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.compromise.rhythm import STEADY, rhythms_of
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Note, Rule
from nadscan.detectors.entities.groups import Groups
from nadscan.features.keys import Keys, by_column, key_hashes, rows_by_group
from nadscan.features.predicates import (
    FAILED_STATES,
    is_to_login_port,
    is_tunnel,
    source_only_replies,
)
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import Reason
from nadscan.incidents.severity import Severity

_SUSPECT_SCORE = 0.8
BEACON = IncidentClass(
    name="beacon",
    group_by=("src", "server"),
    max_gap_s=7 * 86_400,  # A laptop may be off for days.
    severities=((1, Severity.LOW),),
    lead_below_score=_SUSPECT_SCORE,
    evidence=evidence.of_beacon,
    technique=techniques.BEACON,
)
_WITH_MANY = replace(BEACON, group_by=("src",))
_SUSPECT_WITH_MANY, _LEAD_WITH_MANY, _SUSPECT, _LEAD = range(4)

_FEW, _SOME, _MANY = 20, 50, 200  # Contacts. The more it looks like a service, the more it takes.
_MAX_CLIENTS = 4
_MAX_ADDRESSES, _MAX_NAMES, _MAX_PORTS = 2, 2, 5  # Of one server or its domain.
_MAX_SERVERS, _MAX_SERVERS_INSIDE = 3, 2  # Of one host.
_MIN_JITTER, _MIN_TIMER_MINUTES, _MAX_TIMER_ERROR = 0.05, 5, 0.01
_MAX_REPLY_BYTES, _LARGE_UPLOAD_BYTES, _UPLOAD_RATIO = 200_000, 10_000_000, 5
_MAX_VISITORS = 20  # In a minute.
_MAX_RATE = 5000  # Connections in 15 minutes. More is a flood.
# Name and time services, and the keep-alives of NAT traversal, VPNs, telephony and logging.
_ROUTINE_PORTS = (DNS_PORT, NTP_PORT, 67, 137, 161, 500, 514, 853, 1194, 3478, 4500, 5060, 51820)


class _Signs(NamedTuple):
    """What speaks against a regular contact."""

    is_nameless: Mask
    has_odd_port: Mask
    is_failing: Mask
    is_upload: Mask


_SIGN_TEXTS = (
    "the server was reached by its address, with no name",
    "the port is no usual service's",
    "nearly every attempt fails, and yet the host goes on",
    "the host has sent a large amount, and far more than it got",
)
_FALSE_NAME_TEXT = "the name seems false, as DNS gave only other addresses for its domain"


def _by_server(candidates: Candidates) -> Array:
    """The candidates include all clients of a server, and all names under its domain."""
    if (is_false := _has_false_name(candidates)).any():
        candidates = _named_by_address(candidates, is_false)
    pair, labels = candidates.by("src", "server"), np.full(len(candidates.flows), NO_LABEL)
    clients = candidates.by("server").distinct("src")
    is_open = (pair.sum(candidates.flows["requests"] + 1.0) >= _FEW) & (clients <= _MAX_CLIENTS)
    if len(rows := np.flatnonzero(is_open)):
        names = candidates.by("site").distinct("server")[rows]
        labels[rows] = _judge(candidates.flows.take(rows), clients[rows], names)
    candidates.details[:] = np.where(is_false, -clients, clients)
    return labels


def _has_false_name(candidates: Candidates) -> Mask:
    """Malware may claim a vendor's name. DNS then led the host to the vendor, but not to there."""
    is_resolved = candidates.flows["is_resolved"] & has_public_name(candidates.flows)
    if not is_resolved.any():
        return np.asarray(is_resolved)
    site = candidates.by("src", "site")
    is_known = candidates.by("src", "site", "dst").sum(is_resolved) > 0
    # With DNS over HTTPS, most addresses are unknown. A proxy's is, too.
    shows_look_ups = 2 * site.where(is_known).distinct("dst") >= site.distinct("dst")
    return np.asarray(shows_look_ups & ~is_known & (candidates.flows["dst_zone"] != Zone.INSIDE))


def _named_by_address(candidates: Candidates, chosen: Mask) -> Candidates:
    flows = copy_flows(candidates.flows)
    flows["name"][chosen] = address_ids(key_hashes(flows.compress(chosen), ("site", "dst")))
    return replace(candidates, flows=flows, keys=Keys(flows))


def _judge(flows: Flows, clients: Array, names: Array) -> Array:
    pair = _pairs(flows)
    rhythm, signs = rhythms_of(flows, pair.ids), _signs(flows, pair)
    contacts, period_s, sign_count = rhythm["contacts"], rhythm["period_s"], np.sum(signs, axis=0)
    is_download = flows["dst_bytes"] > _MAX_REPLY_BYTES * (flows["requests"] + 1.0)
    found = pair.share(is_download) < 0.5
    is_scan = (pair.distinct("service") > _MAX_PORTS) & (pair.share(flows["dst_bytes"] > 0) < 0.5)
    found &= ~is_scan
    # Inside, polling is everywhere. Only requests to a web server count.
    is_web = is_among(flows["dst_port"], WEB_PORTS) | names_an_address(flows)
    is_request = is_web & ((flows["dst_bytes"] != 0) | signs.is_failing)
    found &= ~_is_inside(flows) | (pair.share(is_request) > 0.5)

    has_jitter, minutes = rhythm["jitter"] >= _MIN_JITTER, np.round(period_s / 60)
    is_vendor = (pair.distinct("dst") > _MAX_ADDRESSES) | (names > _MAX_NAMES)
    found &= has_jitter | ~is_vendor
    found &= (rhythm["regularity"] >= STEADY) | (clients == 1) & ~is_vendor
    is_timer = np.abs(period_s / 60 - minutes) <= _MAX_TIMER_ERROR * minutes
    is_timer &= minutes >= _MIN_TIMER_MINUTES
    # An application that waits for news holds each connection until it makes the next.
    is_timer |= has_name(flows) & (pair.share(flows["duration_s"] > period_s / 2) > 0.5)
    is_timer &= ~has_jitter & (sign_count == 0)
    is_common = pair.share(flows["protocol"] == UDP) > 0.5  # Calls and games keep NAT open so.
    is_common |= ((clients > 1) | np.isnan(rhythm["jitter"])) & (sign_count == 0)
    found &= contacts >= np.select([is_vendor | is_timer, is_common], [_MANY, _SOME], _FEW)

    # Any program whose server is down shows an odd port and failures, so these count as one.
    is_suspect = sign_count - (signs.has_odd_port & signs.is_failing) > 1
    is_suspect &= (clients == 1) & (contacts >= _SOME)
    return np.select([found & is_suspect, found], [_SUSPECT, _LEAD], NO_LABEL)


def _pairs(flows: Flows) -> Groups:
    return Groups(Keys(flows), ("src", "server"), np.ones(len(flows), np.bool_))


def _is_inside(flows: Flows) -> Mask:
    """A public name at an inside address is reached through a proxy."""
    return np.asarray((flows["dst_zone"] == Zone.INSIDE) & ~has_public_name(flows))


def _signs(flows: Flows, pair: Groups) -> _Signs:
    leaves = flows["dst_zone"] != Zone.INSIDE
    is_bare = (flows["name"] != 0) & ~has_name(flows)  # With 0, the input shows no names at all.
    is_odd = ~is_service_port(flows["dst_port"]) & ~is_among(flows["dst_port"], WEB_PORTS)
    is_failed = is_among(flows["state"], FAILED_STATES) | (flows["dst_packets"] == 0)
    sent, received = (pair.sum(np.nan_to_num(flows[f"{side}_bytes"])) for side in ("src", "dst"))
    return _Signs(
        is_nameless=pair.share(is_bare & leaves) > 0.5,
        has_odd_port=pair.share(is_odd & leaves) > 0.5,
        is_failing=pair.share(is_failed & (flows["protocol"] == TCP)) > 0.8,
        is_upload=sent >= np.maximum(_LARGE_UPLOAD_BYTES, _UPLOAD_RATIO * received),
    )


def _by_source(candidates: Candidates) -> Array:
    """A bot with many peers is one incident. A host that polls several inside is a monitor."""
    source, labels, is_inside = (
        candidates.by("src"),
        candidates.labels,
        _is_inside(candidates.flows),
    )
    is_monitor = is_inside & (source.where(is_inside).distinct("server") > _MAX_SERVERS_INSIDE)
    is_peer = ~has_name(candidates.flows) & ~is_inside
    has_many = is_peer & (source.where(is_peer).distinct("server") > _MAX_SERVERS)
    with_many = np.where(
        np.isin(labels, (_LEAD, _LEAD_WITH_MANY)), _LEAD_WITH_MANY, _SUSPECT_WITH_MANY
    )
    return np.select([is_monitor, has_many], [NO_LABEL, with_many], labels)


class Beacons(EntityDetector):
    classes = (_WITH_MANY, _WITH_MANY, BEACON, BEACON)
    scores = (_SUSPECT_SCORE, SCORE, _SUSPECT_SCORE, SCORE)
    rules = (Rule(("site",), _by_server), Rule(("src",), _by_source, reviews=True))
    kept_by, max_kept_each = ("src", "server"), 2 * _MANY
    overrules_model, takes_outsiders = True, False  # Polls that the model flags may be cleared.

    def is_candidate(self, batch: FlowBatch) -> Mask:
        flows = by_column(batch.flows, {})
        is_tcp = flows["protocol"] == TCP
        chosen = (is_tcp | (flows["protocol"] == UDP)) & (flows["dst_port"] > 0)
        chosen &= ~is_among(flows["dst_port"], _ROUTINE_PORTS) & ~is_to_login_port(flows)
        chosen &= ~(is_tunnel(flows) | is_group_address(flows, "dst"))
        # Data from a TCP server proves a connection, even if the sensor missed the client's side.
        chosen &= ~source_only_replies(flows) | is_tcp & (flows["dst_bytes"] > 0)
        # A few of a busy server's clients are enough to show that it is one.
        chosen &= has_name(flows) | (batch.column("visitors_60s_distinct") <= _MAX_VISITORS)
        return np.asarray(chosen & (batch.column("repeats_900s_flows") <= _MAX_RATE))

    def notes(self, flows: Flows, labels: Array, details: Array) -> Iterator[tuple[int, Note]]:
        for kind in (_WITH_MANY, BEACON):
            rows = np.flatnonzero((labels < _SUSPECT) == (kind is _WITH_MANY))
            keys = key_hashes(flows.take(rows), kind.group_by)
            for own in rows_by_group(keys):
                yield int(keys[own[0]]), _note(flows.take(rows[own]), details[rows[own]])


def _note(flows: Flows, clients: Array) -> Note:
    """Describe the server with the most flows. `clients` is negative under a false name."""
    pair = _pairs(flows)
    top = int(pair.count().argmax())
    own, others = flows.compress(pair.ids == pair.ids[top]), abs(int(clients[top])) - 1
    rhythm = rhythms_of(own, np.zeros(len(own), np.int32))[0]
    pace, contacts = f"every {format_duration(rhythm['period_s'])}", np.ones(len(own))
    if np.isnan(rhythm["jitter"]):
        clauses, contacts = [f"{rhythm['contacts']:,.0f} requests, {pace}"], own["requests"] + 1.0
    else:
        clauses = [f"{pace} ± {rhythm['jitter']:.0%}"]
    sizes = {"sent": own["src_bytes"] / contacts, "received": own["dst_bytes"] / contacts}
    medians = {way: np.nanmedian(one) for way, one in sizes.items() if np.isnan(one).mean() < 0.5}
    if typical := [f"{format_bytes(size)} {way}" for way, size in medians.items() if size]:
        clauses.append(f"usually {' and '.join(typical)}")
    company = pluralise(others, "other host") if others else "no other host"
    clauses.append(f"{company} contacted the server")
    texts = (*_SIGN_TEXTS, _FALSE_NAME_TEXT)
    signs = zip(texts, (*_signs(flows, pair), clients < 0), strict=True)
    reasons = [Reason("sign", 1, SCORE, text) for text, is_seen in signs if is_seen[top]]
    steady = f"{rhythm['regularity']:.0%} of the gaps between contacts repeat an earlier one"
    reasons.append(Reason("regularity", float(rhythm["regularity"]), SCORE, steady))
    return Note("; ".join(clauses), tuple(reasons))
