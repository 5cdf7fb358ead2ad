"""Floods of one-way packets from many hosts: reflected or direct, at a host or over a network.

In sampled traffic a reply that is missing proves nothing, and counts are estimates.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nadscan.core.addresses import is_multicast
from nadscan.core.flow import (
    Array,
    Flows,
    Mask,
    State,
    copy_flows,
    has_reply,
    is_among,
    packets_sent,
)
from nadscan.core.icmp import is_icmp_error, is_icmp_reply, is_untyped_icmp
from nadscan.core.ports import AMPLIFIER_PORTS, DNS_PORT, NTP_PORT, QUIC_PORT, is_service_port
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import FLOOD, REFLECTION, Precedence
from nadscan.detectors.floods.kind import (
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
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import (
    MIN_AMPLIFIED_BYTES,
    is_large,
    is_tunnel,
    source_only_replies,
)
from nadscan.incidents.classes import BY_VICTIM
from nadscan.incidents.zones import is_from_own_host

# These take over the incidents of single hosts in the network.
OF_NETWORK = {
    kind: replace(kind, group_by=("protocol", "network"), precedence=Precedence.NETWORK_FLOOD)
    for kind in (FLOOD, REFLECTION)
}

_MAX_FLOW_RATE = 25  # Counting no more of any flow's packets a second keeps out single streams.
_MAX_PORTS, _MAX_SIZES, _MAX_BARE_PACKETS, _MIN_SAMPLED_SENDERS = 10, 3, 6, 20
_MIN_REPLY_BYTES = 32
# DNS, TFTP, SNMP and LDAP ordinarily answer with hundreds of bytes, but seldom with this many.
_LARGE_ANSWER_PORTS, _LARGE_ANSWER_BYTES = (DNS_PORT, 69, 161, 389, 5353), 900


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
    found &= ~(is_icmp_error(flows) | is_untyped_icmp(flows))
    return np.asarray(found & ~is_multicast(flows, "dst"))


def _load(flows: Flows) -> tuple[Array, Array]:
    spans_s = spans_of(flows)
    return np.minimum(packets_sent(flows) / spans_s, _MAX_FLOW_RATE), spans_s


class _Crowd:
    """What the packets of a surge have in common."""

    def __init__(self, flows: Flows, packets: Array) -> None:
        sized, ports, is_udp = copy_flows(flows), flows["src_port"], flows["protocol"][0] == UDP
        sized["src_bytes"] /= packets_sent(flows).clip(1)
        self.sizes = len(busiest(sized, ("sent",), 0.8, packets))
        self.senders = len(busiest(flows, ("src",), 0.9, packets))
        # Replies come from the few ports that were asked. Later fragments have none.
        is_reply = ((ports != flows["dst_port"]) | (ports <= 0)) & (flows["state"] != State.REJ)
        # Flooding tools may keep one port too. But a SYN is no reply, and tiny ones gain nothing.
        if is_udp:
            is_reply &= ~(sized["src_bytes"] < _MIN_REPLY_BYTES) | is_service_port(ports)
        else:
            is_reply &= (flows["protocol"] == TCP) & (flows["state"] != State.S0)
        self.is_reflected = share_of(is_reply, packets) > 0.5
        self.is_reflected &= len(busiest(flows, ("src_port",), 0.9, packets)) <= _MAX_PORTS
        answers_much = is_among(ports, _LARGE_ANSWER_PORTS)
        min_bytes = np.where(answers_much, _LARGE_ANSWER_BYTES, MIN_AMPLIFIED_BYTES)
        is_amplified = (sized["src_bytes"] > min_bytes) & is_among(ports, AMPLIFIER_PORTS)
        # Each later fragment had a first one, which a filter may have dropped.
        fragments = 2 * share_of(ports <= 0, packets) * self.is_reflected
        self.amplified = min(max(share_of(is_amplified, packets), fragments), 1) * is_udp
        # QUIC streams, a resolver's answers and a server's clients all vary, or are everyday.
        is_varied = self.sizes > _MAX_SIZES
        if self.is_reflected:
            is_brief = packets_sent(flows) <= 2 * flows["sampling"].clip(1)
            is_ordinary = (ports == QUIC_PORT) | (ports == DNS_PORT) & is_brief & is_varied
        else:
            is_ordinary = is_among(flows["dst_port"], (DNS_PORT, NTP_PORT, QUIC_PORT)) | is_varied
            is_ordinary &= len(busiest(flows, ("dst_port",), 0.8, packets)) == 1
        self.is_ordinary = is_udp and self.amplified < 0.5 and share_of(is_ordinary, packets) > 0.5

    def verdict(
        self, scorer: str, flows: Flows, surge: Surge, rate: float, *signs: Sign
    ) -> Verdict:
        text = "{:.0%} of the packets are large replies or fragments"
        signs += Sign("amplified", self.amplified, text), rise_of(surge)
        signs += (Sign("rate", rate, "{:,.0f} packets a second"),)
        if not self.is_reflected:
            return Verdict(FLOOD, scorer, signs)
        ports = busiest(flows, ("src_port",), 0.95)
        return Verdict(REFLECTION, scorer, signs, ("src_port",), ports)


def _judge(flows: Flows, surge: Surge) -> Verdict:
    """A download has a few dozen peers, and a log of one direction hides that they were asked."""
    crowd = _Crowd(flows, packets := packets_sent(flows))
    is_one_way = share_of(np.isnan(flows["dst_packets"]), packets) > 0.5
    is_plain = (crowd.is_reflected or flows["protocol"][0] == TCP) and not crowd.is_ordinary
    what = "unrequested replies" if crowd.is_reflected else "unanswered packets"
    signs = [
        Sign("senders", crowd.senders, what + " from at least {:,.0f} hosts"),
        Sign("plain", is_plain, "normal traffic has no such packets"),
        Sign("packets", packets.mean() * surge.flows, "there are only {:,.0f} packets"),
        Sign(
            "one_way", crowd.senders if is_one_way else np.nan, "the log may just lack the requests"
        ),
        Sign("ordinary", crowd.is_ordinary and is_one_way, "they may be ordinary traffic"),
        Sign("own", share_of(is_from_own_host(flows), packets), "the senders are your own hosts"),
    ]
    return crowd.verdict("crowd", flows, surge, rate_of(flows, surge, packets), *signs)


def _is_sampled_one_way(flows: Flows) -> Mask:
    found = ~(has_reply(flows) & (flows["src_packets"] > 0)) & ~is_icmp_error(flows)
    return np.asarray(found & ~is_multicast(flows, "dst"))


def _sampled_load(flows: Flows) -> tuple[Array, Array]:
    """Of TCP only SYNs and SYN-ACKs count, as its other packets look the same in a download."""
    counts = (flows["protocol"] != TCP) | is_among(flows["state"], (State.S0, State.SHR))
    spans_s = spans_of(flows)
    return packets_sent(flows) / spans_s * counts, spans_s


def _judge_sampled(flows: Flows, surge: Surge) -> Verdict:
    packets = packets_sent(flows) * (counts := _sampled_load(flows)[0] > 0)
    # An exporter may give the samples of many seconds nearly one time.
    crowd, rate = _Crowd(flows, packets), rate_of(flows, surge, packets, min_s=10)
    is_lone, is_tcp = crowd.senders < _MIN_SAMPLED_SENDERS, flows["protocol"][0] == TCP
    if flows["protocol"][0] != UDP:
        is_reply = is_icmp_reply(flows) | (flows["state"] == State.SHR)
        crowd.is_reflected = share_of(is_reply, packets) > 0.5
    crowd.is_reflected &= is_tcp or not is_lone
    text = f"estimated from {{:,.0f}} packets, sampled one in {flows['sampling'].max():,}"
    signs = [
        Sign("samples", (packets / flows["sampling"]).mean() * surge.flows, text),
        Sign("replies", crowd.is_reflected, "they are replies from many hosts"),
    ]
    if is_tcp:  # A connection that works has at least three packets for each SYN.
        openings = share_of(counts, packets_sent(flows))
        ports = len(busiest(flows, ("dst_port",), 0.8, packets)) * is_lone
        signs.append(Sign("openings", openings, "only {:.0%} of the packets open a connection"))
        signs.append(Sign("ports", ports, "a few hosts try {:,.0f} ports, as in a scan"))
        states = np.unique(key_hashes(flows.compress(counts), ("state",)))
        verdict = crowd.verdict("sampled_crowd", flows, surge, rate, *signs)
        return verdict._replace(key=("state",), hashes=states)
    is_quic = (flows["src_port"] == QUIC_PORT) | (flows["dst_port"] == QUIC_PORT)
    is_stream = is_tunnel(flows) | is_quic
    is_ordinary = share_of(is_stream, packets) > 0.5 if is_lone else crowd.is_ordinary
    sizes = crowd.sizes * (rate < 20_000 and not crowd.is_reflected)
    signs += [
        Sign("stream", is_lone, "one heavy stream is most often a call or a download"),
        Sign("ordinary", is_ordinary, "they may be ordinary traffic"),
        Sign("varied", sizes, "the packets have {:,.0f} sizes, as in games and calls"),
    ]
    return crowd.verdict("sampled_crowd", flows, surge, rate, *signs)


def _judge_carpet(kind: FloodKind, flows: Flows, surge: Surge) -> Verdict:
    """A shared sweep reaches as many hosts, but sends each only a packet or two."""
    packets, verdict = packets_sent(flows), kind.judge(flows, surge)
    hosts = len(busiest(flows, ("dst",), 0.9, packets))
    each = packets.mean() * surge.flows / hosts
    signs = [*verdict.signs, Sign("hosts", hosts, "it reaches only {:,.0f} hosts of the network")]
    signs.append(Sign("packets_each", each, "each host gets only {:,.0f} packets"))
    if kind.reads_samples and flows["protocol"][0] == UDP:
        signs.append(Sign("busy_network", 1, "this may be the usual load of many servers"))
    return verdict._replace(kind=OF_NETWORK[verdict.kind], signs=signs)


CROWD = FloodKind(
    select=_is_one_way,
    victim_is_source=holds_only_replies,
    victim=BY_VICTIM,
    load=_load,
    min_load=500,
    judge=_judge,
)
SAMPLED = replace(
    CROWD, select=_is_sampled_one_way, load=_sampled_load, judge=_judge_sampled, reads_samples=True
)
CARPET, SAMPLED_CARPET = (
    replace(kind, victim=("protocol", "subnet"), judge=partial(_judge_carpet, kind))
    for kind in (CROWD, SAMPLED)
)
