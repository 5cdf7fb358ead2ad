"""Floods of one-way packets from many hosts: reflected or direct, at a host or over a network."""

from dataclasses import replace
from functools import partial

import numpy as np

from nadscan.core.addresses import is_multicast
from nadscan.core.flow import (
    NO_PORT,
    Array,
    Flows,
    Mask,
    State,
    copy_flows,
    has_reply,
    is_among,
    is_icmp,
)
from nadscan.core.icmp import is_icmp_error
from nadscan.core.ports import DNS_PORT, NTP_PORT, QUIC_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import FLOOD, REFLECTION
from nadscan.detectors.floods.kind import (
    MAX_SIZES,
    MIN_PACKETS,
    FloodKind,
    Verdict,
    against_usual,
    busiest,
    is_mostly,
    packets_of,
    rate_of,
    spans_of,
)
from nadscan.detectors.floods.surges import Surge
from nadscan.features.predicates import is_large, source_only_replies
from nadscan.incidents.classes import BY_VICTIM
from nadscan.incidents.zones import is_from_own_host

# These take over the incidents of single hosts in the network.
OF_NETWORK = {
    kind: replace(kind, group_by=("protocol", "network"), part_of=None, precedence=1)
    for kind in (FLOOD, REFLECTION)
}

_MAX_FLOW_RATE = 25  # Counting no more of any flow's packets a second keeps out single streams.
# A download has a few dozen peers, and a log of one direction does not show that they were asked.
_MIN_SENDERS, _MIN_SENDERS_IN_DOUBT = 30, 100
_MIN_HOSTS, _MIN_PACKETS_PER_HOST = 16, 20
_MAX_REPLY_PORTS, _MAX_BARE_PACKETS = 10, 6
OVERWHELMING_RATE = 20_000  # Packets a second.


def holds_only_replies(flows: Flows) -> Mask:
    is_unseen = np.isnan(flows["src_packets"]) & np.isnan(flows["src_bytes"]) & has_reply(flows)
    return np.asarray(is_unseen | source_only_replies(flows))


def _is_one_way(flows: Flows) -> Mask:
    """TCP that carries data had its handshake, and ICMP errors may be answers themselves."""
    is_back = holds_only_replies(flows)
    packets = np.where(is_back, flows["dst_packets"], flows["src_packets"])
    size = np.where(is_back, flows["dst_bytes"], flows["src_bytes"])
    is_bare = (size == 0) | ~(packets > _MAX_BARE_PACKETS)
    is_bare &= ~is_large(flows, "src") & ~is_large(flows, "dst")
    is_half_open = (flows["state"] == State.REJ) | (flows["src_packets"] == 1)
    is_silent = is_back | ~has_reply(flows)
    found = np.where(flows["protocol"] == TCP, is_bare & (is_silent | is_half_open), is_silent)
    found &= ~(is_icmp_error(flows) | is_icmp(flows) & (flows["src_port"] == NO_PORT))
    return np.asarray(found & ~is_multicast(flows, "dst"))


def _load(flows: Flows) -> tuple[Array, Array]:
    spans_s = spans_of(flows)
    return np.minimum(packets_of(flows) / spans_s, _MAX_FLOW_RATE), spans_s


def are_replies(flows: Flows, packets: Array) -> bool:
    """Replies come from the few ports that were asked. Later fragments have none."""
    is_reply = (flows["src_port"] != flows["dst_port"]) | (flows["src_port"] <= 0)
    is_reply &= is_among(flows["protocol"], (TCP, UDP)) & (flows["state"] != State.REJ)
    ports = busiest(flows, ("src_port",), 0.9, packets)
    return len(ports) <= _MAX_REPLY_PORTS and is_mostly(is_reply, packets)


def _are_alike(flows: Flows, packets: Array) -> bool:
    sized = copy_flows(flows)
    sized["src_bytes"] /= packets.clip(1)
    return len(busiest(sized, ("sent",), 0.8, packets)) <= MAX_SIZES


def may_be_asked_for(flows: Flows, packets: Array) -> bool:
    """QUIC streams, or a resolver's answers, which each go to a new port and differ in size."""
    is_stream = is_mostly(flows["src_port"] == QUIC_PORT, packets)
    is_lookup = is_mostly((flows["src_port"] == DNS_PORT) & (packets <= 2), packets)
    return is_stream or (is_lookup and not _are_alike(flows, packets))


def may_be_clients(flows: Flows, packets: Array) -> bool:
    """A server's clients all use its one port, and either vary or are an everyday crowd."""
    is_everyday = is_mostly(is_among(flows["dst_port"], (DNS_PORT, NTP_PORT, QUIC_PORT)), packets)
    has_one_port = len(busiest(flows, ("dst_port",), 0.8, packets)) == 1
    return has_one_port and (is_everyday or not _are_alike(flows, packets))


def _judge(flows: Flows, surge: Surge) -> Verdict | None:
    """A crowd of own hosts is left alone, as they send logs and answer broadcasts all at once."""
    packets = packets_of(flows)
    if is_mostly(is_from_own_host(flows), packets) or packets.mean() * surge.flows < MIN_PACKETS:
        return None
    may_be_answered = is_mostly(np.isnan(flows["dst_packets"]), packets)
    min_senders = _MIN_SENDERS if surge.is_sudden and not may_be_answered else _MIN_SENDERS_IN_DOUBT
    if len(busiest(flows, ("src",), 0.9, packets)) < min_senders:
        return None

    is_reflected, is_tcp = are_replies(flows, packets), flows["protocol"][0] == TCP
    excuse = may_be_asked_for if is_reflected else may_be_clients
    has_excuse = flows["protocol"][0] == UDP and excuse(flows, packets)
    is_plain = (is_reflected or is_tcp) and not has_excuse
    is_overwhelming = rate_of(flows, surge, packets) >= OVERWHELMING_RATE
    if (has_excuse and may_be_answered) or not (surge.is_sudden or is_plain or is_overwhelming):
        return None
    if is_reflected:
        reason = f"unrequested replies from many hosts{against_usual(surge)}"
        return Verdict(REFLECTION, reason, ("src_port",), busiest(flows, ("src_port",), 0.95))
    return Verdict(FLOOD, f"unanswered packets from many hosts{against_usual(surge)}")


def _judge_carpet(kind: FloodKind, flows: Flows, surge: Surge) -> Verdict | None:
    """A shared sweep reaches as many hosts, but sends each only a packet or two."""
    packets = packets_of(flows)
    hosts, total = len(busiest(flows, ("dst",), 0.9, packets)), packets.mean() * surge.flows
    is_spread = hosts >= _MIN_HOSTS and total >= _MIN_PACKETS_PER_HOST * hosts
    if not (is_spread and (verdict := kind.judge(flows, surge))):
        return None
    reason = f"{verdict.reason}; spread over the network"
    return verdict._replace(kind=OF_NETWORK[verdict.kind], reason=reason)


def over_network(kind: FloodKind) -> FloodKind:
    judge = partial(_judge_carpet, kind)
    return replace(kind, victim=("protocol", "subnet"), judge=judge, overrules_model=True)


CROWD = FloodKind(
    select=_is_one_way,
    victim_is_source=holds_only_replies,
    victim=BY_VICTIM,
    load=_load,
    min_load=500,
    judge=_judge,
)
CARPET = over_network(CROWD)
