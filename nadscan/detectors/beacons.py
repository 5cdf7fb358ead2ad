"""Find beacons: a host's regular contact with a server that nothing else explains.

Regular contact is common, as update checks show. A vendor's service gives itself away by its other
names, its many addresses or its many clients, so no list of vendors is needed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import is_group_address
from nadscan.core.facts import has_any
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, State, Zone, if_unknown, is_among
from nadscan.core.formatting import format_bytes, format_duration, pluralise
from nadscan.core.names import has_name, has_public_name, names_an_address
from nadscan.core.ports import DNS_PORT, NTP_PORT, WEB_PORTS, is_odd_port
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.messages import (
    MIN_REVIEWED_POINTS,
    is_nameless,
    is_own_server,
    signs_of_messages,
)
from nadscan.detectors.signs import Sign, score_of
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Groups, Sample
from nadscan.features.predicates import (
    FAILED_STATES,
    is_to_login_port,
    is_tunnel,
    source_only_replies,
)
from nadscan.features.rhythm import is_on_the_clock, rhythms_of
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import STRONG_SCORE
from nadscan.incidents.severity import Severity

BEACON = IncidentClass(
    name="beacon",
    group_by=("src", "server"),
    max_gap_s=7 * 86_400,  # A laptop may be off for days.
    severities=((1, Severity.LOW),),
    gives_leads=True,
    evidence=evidence.of_beacon,
    technique=techniques.BEACON,
    precedence=1,
)
WITH_MANY_PEERS = replace(BEACON, group_by=("src",))
WITH_MANY_LEASES = replace(BEACON, group_by=("src_subnet", "server"))

_MIN_CONTACTS, _MAX_CLIENTS, _MAX_PEERS = 15, 8, 3
# Name and time services, and the keep-alives of NAT traversal, VPNs, telephony and logging.
_ROUTINE_PORTS = (DNS_PORT, NTP_PORT, 67, 137, 161, 500, 514, 853, 1194, 3478, 4500, 5060, 51820)


def is_contact(flows: Flows) -> Mask:
    is_tcp = flows["protocol"] == TCP
    chosen = (is_tcp | (flows["protocol"] == UDP)) & (flows["dst_port"] > 0)
    chosen &= ~is_among(flows["dst_port"], _ROUTINE_PORTS) & ~is_to_login_port(flows)
    # A resolver's log has only look-ups. Clients retry whatever a filter blocks, such as trackers.
    chosen |= (flows["name_length"] > 0) & has_public_name(flows)
    chosen &= ~(facts.is_from_name_log(flows) & (flows["state"] == State.S0))
    chosen &= ~(is_tunnel(flows) | is_group_address(flows, "dst"))
    # Data from a TCP server proves a connection, even if the sensor missed the client's side.
    return np.asarray(chosen & (~source_only_replies(flows) | is_tcp & (flows["dst_bytes"] > 0)))


def by_server(sample: Sample) -> Iterator[Assessment]:
    """The sample has all clients of a server, and all names under its domain."""
    sample = sample.where(is_contact(sample.flows))
    if (is_look_up := sample.flows["name_length"] > 0).any():
        sample = sample.where(~(is_look_up & sample.by("src", "server").any(~is_look_up)))
    is_false = _has_false_name(sample)
    server = sample.by("server").split(np.where(is_false, sample.keys["dst",], -1))
    names = np.where(is_false, 1, sample.by("site").where(~is_false).distinct("server"))
    is_wanted = server.sum(sample.flows["requests"] + 1.0) >= _MIN_CONTACTS
    is_wanted &= (clients := server.distinct("src")) <= _MAX_CLIENTS
    if not (sample := sample.where(is_wanted)):
        return
    is_false, clients, names = is_false[is_wanted], clients[is_wanted], names[is_wanted]
    server = sample.by("server").split(np.where(is_false, sample.keys["dst",], -1))
    others = (clients - 1) * ~_take_turns(server)
    is_one_host = (others == 0) & (clients > 2) & ~is_own_server(sample.flows)
    pair = server.split(np.where(is_one_host, -1, sample.keys["src",]))
    rhythm = rhythms_of(sample.flows, pair.ids, min_gaps=12, min_s=180)
    signs = chain(
        _signs_of_implants(pair, rhythm, is_false),
        _signs_of_services(pair, rhythm, others, names),
        signs_of_messages(pair.where(rhythm["contacts"] > 0)),
    )
    # A few contacts long after the rest, as with a wrong date, are no beacon of their own.
    times_us = sample.flows["start_us"]
    is_late = times_us >= pair.where(pair.gaps(times_us) > BEACON.max_gap_us).max(times_us)
    is_stray = is_late & (pair.sum(is_late * (sample.flows["requests"] + 1.0)) < _MIN_CONTACTS)
    # The review counts the own servers that a host polls, and many checks may blur their rhythm.
    found = pair.where(((rhythm["contacts"] > 0) | is_own_server(sample.flows)) & ~is_stray)
    kinds = BEACON, WITH_MANY_LEASES
    describe = partial(_evidence, sample.flows, rhythm, others)
    yield Assessment(
        "beacon", found, signs, kinds, is_one_host, describe, MIN_REVIEWED_POINTS, keeps_points=True
    )


def _has_false_name(sample: Sample) -> Mask:
    """Malware may claim a vendor's name. DNS then led the host to the vendor, but not to there."""
    is_resolved = sample.flows["is_resolved"] & has_public_name(sample.flows)
    if not is_resolved.any():
        return np.asarray(is_resolved)
    site, is_known = sample.by("src", "site"), sample.by("src", "site", "dst").sum(is_resolved) > 0
    # With DNS over HTTPS, most addresses are unknown. A proxy's is, too.
    shows_look_ups = 2 * site.where(is_known).distinct("dst") >= site.distinct("dst")
    return np.asarray(shows_look_ups & ~is_known & (sample.flows["dst_zone"] != Zone.INSIDE))


def _take_turns(server: Groups) -> Mask:
    """Neighbouring addresses that each take over from the last may be one host with new leases."""
    sources, times_us = server.sample.keys["src",], server.sample.flows["start_us"]
    client, changes = server.split(sources), server.sum(np.abs(server.gaps(sources)) > 0)
    found = server.min(client.max(times_us) - client.min(times_us)) > 3600 * SECOND_US
    found &= server.distinct("src_subnet") == 1
    return np.asarray(found & (changes < server.distinct("src")))


def _is_failed(flows: Flows) -> Mask:
    is_failed = is_among(flows["state"], FAILED_STATES) | (flows["dst_packets"] == 0)
    return np.asarray(is_failed & (flows["protocol"] == TCP))


def _signs_of_implants(pair: Groups, rhythm: Array, is_false: Mask) -> Iterator[Sign]:
    flows, contacts = pair.sample.flows, rhythm["contacts"]
    yield Sign("regularity", rhythm["regularity"], "{:.0%} of the contacts keep a regular interval")
    yield Sign("contacts", contacts, "it made at least {:,.0f} regular contacts")
    yield Sign(
        "minutes", contacts * rhythm["period_s"] / 60, "it goes on for {only}{:,.0f} minutes"
    )
    leaves = flows["dst_zone"] != Zone.INSIDE
    yield Sign(
        "nameless", pair.mean(is_nameless(flows)), "the server was reached by address, not by name"
    )
    yield Sign("false_name", is_false, "the name seems false, as DNS gave only other addresses")
    is_unnamed = pair.mean(is_nameless(flows) * 1.0) > 0.5
    yield Sign("persistent", contacts * is_unnamed, "it has called a nameless server {:,.0f} times")
    failing = pair.mean(_is_failed(flows))
    yield Sign("failing", failing, "{:.0%} of the attempts fail, and yet the host goes on")
    # Any program whose server is down shows an odd port and failures, so these count as one.
    is_odd = is_odd_port(flows["dst_port"])
    odd = pair.mean(is_odd & leaves & (flows["protocol"] == TCP)) * (failing < 0.75)
    yield Sign("odd_port", odd, "the port is unusual")
    sent, received = (pair.sum(if_unknown(flows[f"{side}_bytes"])) for side in ("src", "dst"))
    upload = sent / 1e6 * (sent > 5 * received)
    yield Sign("upload", upload, "the host has sent {:,.0f} MB, far more than it got")


def _signs_of_services(pair: Groups, rhythm: Array, others: Array, names: Array) -> Iterator[Sign]:
    flows, period_s, jitter = pair.sample.flows, rhythm["period_s"], rhythm["jitter"]
    yield Sign("other_hosts", others, "other hosts use the server")
    size = np.maximum(pair.distinct("dst"), names)
    yield Sign("vendor", size, "the server has {:.0f} addresses or names, as a vendor's does")
    yield Sign(
        "vendor_jitter",
        np.where(size > 2, jitter, np.nan),
        "the interval is exact, as that of a timer is",
    )
    # An application that waits for news holds each connection until it makes the next.
    is_long_poll = has_name(flows) & (pair.mean(flows["duration_s"] > period_s / 2) > 0.5)
    is_timer = is_on_the_clock(rhythm) & (period_s > 250) | is_long_poll & (jitter < 0.05)
    yield Sign("timer", is_timer, "its timing is like a scheduled job's or a long poll's")
    kept_alive = pair.mean((flows["protocol"] == UDP) | np.isnan(jitter))
    yield Sign("keep_alive", kept_alive, "it looks like the keep-alive of a call or a game")
    replies = pair.median(flows["dst_bytes"] / (flows["requests"] + 1.0))
    yield Sign("downloads", replies, "the replies are large, usually {:,.0f} bytes")
    # An open web page polls for a while, and the more servers a host has, the more of them do.
    peers = pair.median(pair.sample["peers"] * 1.0) / (rhythm["contacts"] * period_s / 1800).clip(1)
    is_no_page = has_any(flows, facts.NO_LANGUAGE | facts.SELF_SIGNED)
    is_no_page |= facts.is_unknown_protocol(flows)
    peers *= pair.mean(is_no_page * 1.0) < 0.5
    yield Sign("busy_host", peers, "the host has hundreds of other servers, as a gateway does")
    is_failed, has_reply, times_us = _is_failed(flows), flows["dst_bytes"] > 0, flows["start_us"]
    ports = pair.distinct("service") * (pair.mean(has_reply) < 0.5)
    yield Sign("ports", ports, "it fails at {:.0f} ports, as a scan does")
    failures, answers = pair.where(is_failed), pair.where(has_reply)
    outage = pair.mean(is_failed) * (answers.min(times_us) < failures.min(times_us))
    outage *= answers.max(times_us) > failures.max(times_us)
    yield Sign("outage", outage, "it only retried while the server was out of reach")


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A bot with many peers is one incident, and so are a host's nameless leads.

    A host that polls several inside is a monitor.
    """
    flows, source, pair = sample.flows, sample.by("src"), sample.by("src", "server")
    is_inside = is_own_server(flows)
    polled = pair.max(sample.by("src", "service").where(is_inside).distinct("server")) * is_inside
    # Inside, polling is everywhere. Only requests to a web server count.
    is_web = is_among(flows["dst_port"], WEB_PORTS) | names_an_address(flows)
    is_request = is_web & ((flows["dst_bytes"] != 0) | _is_failed(flows))
    is_peer = ~has_name(flows) & ~is_inside
    peers = source.where(is_peer & (sample["points"] >= 0)).distinct("server") * is_peer
    signs = [
        Sign("monitor", polled, "it polls {:.0f} of your own servers, as a monitor does"),
        Sign("polling", pair.mean(is_inside & ~is_request), "it polls one of your own servers"),
        Sign(
            "peers",
            peers * (sample["points"] >= 0),
            "it has regular contact with {:,.0f} nameless servers",
        ),
    ]
    is_lead = (sample["points"] >= 0) & (score_of(sample["points"]) < STRONG_SCORE)
    leads = source.where(is_peer & is_lead)
    is_merged = (peers > _MAX_PEERS) | leads.among & (leads.distinct("server") > 1)
    yield Assessment("beacon_review", pair, signs, (BEACON, WITH_MANY_PEERS), is_merged)


def _evidence(flows: Flows, rhythms: Array, others: Array, rows: Array) -> str:
    own, rhythm = flows.take(rows), rhythms[rows[0]]
    pace, contacts = f"every {format_duration(rhythm['period_s'])}", np.ones(len(own))
    if np.isnan(rhythm["jitter"]):
        clauses, contacts = [f"{rhythm['contacts']:,.0f} requests, {pace}"], own["requests"] + 1.0
    else:
        clauses = [f"{pace} ± {rhythm['jitter']:.0%}"]
    sizes = {"sent": own["src_bytes"] / contacts, "received": own["dst_bytes"] / contacts}
    medians = {way: np.nanmedian(one) for way, one in sizes.items() if np.isnan(one).mean() < 0.5}
    if typical := [f"{format_bytes(size)} {way}" for way, size in medians.items() if size]:
        clauses.append(f"usually {' and '.join(typical)}")
    company = pluralise(count, "other host") if (count := int(others[rows[0]])) else "no other host"
    return "; ".join([*clauses, f"{company} contacted the server"])
