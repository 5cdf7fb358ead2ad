"""Floods and reflection in sampled traffic, where a reply that is missing proves nothing.

Counts are estimates, so each rule asks for enough packets that were really seen.
"""

import numpy as np

from nadscan.core.addresses import is_multicast
from nadscan.core.flow import Array, Flows, Mask, State, has_reply, is_among, is_icmp
from nadscan.core.icmp import is_icmp_error, is_icmp_reply
from nadscan.core.ports import QUIC_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import FLOOD, REFLECTION
from nadscan.detectors.floods import crowds
from nadscan.detectors.floods.kind import (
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
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_tunnel
from nadscan.incidents.classes import BY_VICTIM

_MIN_SAMPLES, _MIN_SENDERS, _MAX_PORTS = 50, 20, 10
_MIN_OPENING_SHARE = 0.4  # A connection that works has at least three packets for each SYN.
_AMPLIFIED_BYTES = 900  # A resolver gets few answers this large.


def _is_one_way(flows: Flows) -> Mask:
    found = ~(has_reply(flows) & (flows["src_packets"] > 0)) & ~is_icmp_error(flows)
    return np.asarray(found & ~is_multicast(flows, "dst"))


def _is_opening(flows: Flows) -> Mask:
    return is_among(flows["state"], (State.S0, State.SHR))


def _load(flows: Flows) -> tuple[Array, Array]:
    """Of TCP only SYNs and SYN-ACKs count, as its other packets look the same in a download."""
    spans_s, counts = spans_of(flows), (flows["protocol"] != TCP) | _is_opening(flows)
    return packets_of(flows) / spans_s * counts, spans_s


def _judge(flows: Flows, surge: Surge) -> Verdict | None:
    packets = packets_of(flows) * (_load(flows)[0] > 0)
    samples = packets / flows["sampling"]
    if samples.mean() * surge.flows < _MIN_SAMPLES:
        return None
    is_crowd = len(busiest(flows, ("src",), 0.9, packets)) >= _MIN_SENDERS
    is_overwhelming = rate_of(flows, surge, packets) >= crowds.OVERWHELMING_RATE
    if flows["protocol"][0] == TCP:
        verdict = _judge_tcp(flows, packets, is_crowd)
    elif is_crowd:
        verdict = _judge_crowd(flows, samples)
    else:  # One heavy stream is most often a call, a tunnel or a download.
        is_stream = (
            is_tunnel(flows) | (flows["src_port"] == QUIC_PORT) | (flows["dst_port"] == QUIC_PORT)
        )
        is_flood = surge.is_sudden and is_overwhelming and not is_mostly(is_stream, packets)
        verdict = Verdict(FLOOD, "a stream that nothing answers") if is_flood else None
    if not verdict or not (surge.is_sudden or is_overwhelming or verdict.kind is REFLECTION):
        return None
    rate = f"; estimated from one packet in {flows['sampling'].max():,}"
    return verdict._replace(reason=verdict.reason + against_usual(surge) + rate)


def _judge_tcp(flows: Flows, packets: Array, is_crowd: bool) -> Verdict | None:
    is_scan = not is_crowd and len(busiest(flows, ("dst_port",), 0.8, packets)) > _MAX_PORTS
    if is_scan or packets.sum() < _MIN_OPENING_SHARE * packets_of(flows).sum():
        return None
    hashes = np.unique(key_hashes(flows.compress(_is_opening(flows)), ("state",)))
    if is_mostly(flows["state"] == State.SHR, packets):
        return Verdict(REFLECTION, "SYN-ACKs from many hosts", ("state",), hashes)
    return Verdict(FLOOD, "far more SYNs than connections that go on", ("state",), hashes)


def _judge_crowd(flows: Flows, samples: Array) -> Verdict | None:
    is_large = flows["src_bytes"] > _AMPLIFIED_BYTES * flows["src_packets"]
    is_large &= flows["src_port"] != QUIC_PORT
    if is_icmp(flows[:1])[0]:
        are_replies = is_mostly(is_icmp_reply(flows), samples)
    elif (are_replies := crowds.are_replies(flows, samples)) and not is_mostly(is_large, samples):
        if crowds.may_be_asked_for(flows, samples):
            return None
    elif not are_replies and flows["protocol"][0] == UDP and crowds.may_be_clients(flows, samples):
        return None
    if are_replies:
        ports = busiest(flows, ("src_port",), 0.95)
        return Verdict(REFLECTION, "replies from many hosts", ("src_port",), ports)
    return Verdict(FLOOD, "packets from many hosts")


SAMPLED = FloodKind(
    select=_is_one_way,
    victim_is_source=crowds.holds_only_replies,
    victim=BY_VICTIM,
    load=_load,
    min_load=500,
    judge=_judge,
    reads_samples=True,
)
SAMPLED_CARPET = crowds.over_network(SAMPLED)
