"""Floods of one-way packets from many hosts: reflected or direct, at a host or over a network.

In sampled traffic a reply that is missing proves nothing, and counts are estimates.
"""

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
from nadscan.core.icmp import is_icmp_error, is_icmp_reply
from nadscan.core.ports import AMPLIFIER_PORTS, DNS_PORT, NTP_PORT, QUIC_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import FLOOD, REFLECTION, Precedence
from nadscan.detectors.floods.kind import (
    FEW_SIZES,
    FloodKind,
    Verdict,
    busiest,
    packets_of,
    rate_of,
    rise_of,
    share_of,
    spans_of,
)
from nadscan.detectors.floods.surges import Surge
from nadscan.detectors.signs import MOSTLY, YES_OR_NO, Sign
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_large, is_tunnel, source_only_replies
from nadscan.incidents.classes import BY_VICTIM
from nadscan.incidents.zones import is_from_own_host

# These take over the incidents of single hosts in the network.
OF_NETWORK = {
    kind: replace(
        kind, group_by=("protocol", "network"), part_of=None, precedence=Precedence.NETWORK_FLOOD
    )
    for kind in (FLOOD, REFLECTION)
}

_MAX_FLOW_RATE = 25  # Counting no more of any flow's packets a second keeps out single streams.
_MAX_PORTS, _MAX_BARE_PACKETS = 10, 6
_AMPLIFIED_BYTES = 900  # A resolver gets few answers this large.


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


class _Crowd:
    """What the packets of a surge have in common."""

    def __init__(self, flows: Flows, surge: Surge, packets: Array) -> None:
        sized, ports = copy_flows(flows), flows["src_port"]
        sized["src_bytes"] /= packets_of(flows).clip(1)
        self.sizes = len(busiest(sized, ("sent",), 0.8, packets))
        self.senders = len(busiest(flows, ("src",), 0.9, packets))
        # Replies come from the few ports that were asked. Later fragments have none.
        is_reply = ((ports != flows["dst_port"]) | (ports <= 0)) & (flows["state"] != State.REJ)
        is_reply &= is_among(flows["protocol"], (TCP, UDP))
        has_few_ports = len(busiest(flows, ("src_port",), 0.9, packets)) <= _MAX_PORTS
        self.is_reflected = has_few_ports and share_of(is_reply, packets) > 0.5
        is_amplified = (sized["src_bytes"] > _AMPLIFIED_BYTES) & is_among(ports, AMPLIFIER_PORTS)
        # Each later fragment had a first one, which a filter may have dropped.
        fragments = 2 * share_of(ports <= 0, packets) * self.is_reflected
        amplified = min(max(share_of(is_amplified, packets), fragments), 1) * (
            flows["protocol"][0] == UDP
        )
        self.has_excuse = (
            flows["protocol"][0] == UDP and amplified < 0.5 and self._has_excuse(flows, packets)
        )
        self.signs = [
            Sign(
                "amplified",
                amplified,
                (0.3, 0.6),
                2.5,
                "{:.0%} of the packets are large replies or fragments",
            ),
            Sign(
                "rate",
                rate_of(flows, surge, packets),
                (8000, 20_000),
                1.5,
                "{:,.0f} packets a second",
            ),
            rise_of(surge, 3.5),
        ]

    def _has_excuse(self, flows: Flows, packets: Array) -> bool:
        """QUIC streams, a resolver's answers and a server's clients all vary, or are everyday."""
        is_varied = self.sizes > FEW_SIZES[1]
        if self.is_reflected:
            is_look_up = (flows["src_port"] == DNS_PORT) & (
                packets_of(flows) <= 2 * flows["sampling"].clip(1)
            )
            return (
                share_of((flows["src_port"] == QUIC_PORT) | is_look_up & is_varied, packets) > 0.5
            )
        is_everyday = (
            share_of(is_among(flows["dst_port"], (DNS_PORT, NTP_PORT, QUIC_PORT)), packets) > 0.5
        )
        return len(busiest(flows, ("dst_port",), 0.8, packets)) == 1 and (is_everyday or is_varied)

    def verdict(self, flows: Flows, prior: float, *signs: Sign) -> Verdict:
        if not self.is_reflected:
            return Verdict(FLOOD, prior, [*signs, *self.signs])
        ports = busiest(flows, ("src_port",), 0.95)
        return Verdict(REFLECTION, prior, [*signs, *self.signs], ("src_port",), ports)


def _judge(flows: Flows, surge: Surge) -> Verdict:
    """A download has a few dozen peers, and a log of one direction hides that they were asked."""
    crowd = _Crowd(flows, surge, packets := packets_of(flows))
    may_be_answered = share_of(np.isnan(flows["dst_packets"]), packets) > 0.5
    is_plain = (crowd.is_reflected or flows["protocol"][0] == TCP) and not crowd.has_excuse
    what = "unrequested replies" if crowd.is_reflected else "unanswered packets"
    return crowd.verdict(
        flows,
        -13,
        Sign("senders", crowd.senders, (10, 30), 10, what + " from {:,.0f} or more hosts"),
        Sign("crowd", crowd.senders, (30, 100), 2, "that is more than a download has peers"),
        Sign("plain", is_plain, YES_OR_NO, 1.5, "nothing harmless sends such packets"),
        Sign(
            "few", packets.mean() * surge.flows, (2000, 700), -10, "there are only {:,.0f} packets"
        ),
        Sign(
            "one_way",
            crowd.senders if may_be_answered else np.nan,
            (100, 60),
            -3,
            "the input does not show whether they were asked for",
        ),
        Sign(
            "asked_for",
            crowd.has_excuse and may_be_answered,
            YES_OR_NO,
            -10,
            "they may be ordinary traffic, seen one way",
        ),
        Sign(
            "own",
            share_of(is_from_own_host(flows), packets),
            MOSTLY,
            -14,
            "your hosts send logs and answer broadcasts all at once",
        ),
    )


def _is_sampled_one_way(flows: Flows) -> Mask:
    found = ~(has_reply(flows) & (flows["src_packets"] > 0)) & ~is_icmp_error(flows)
    return np.asarray(found & ~is_multicast(flows, "dst"))


def _sampled_load(flows: Flows) -> tuple[Array, Array]:
    """Of TCP only SYNs and SYN-ACKs count, as its other packets look the same in a download."""
    counts = (flows["protocol"] != TCP) | is_among(flows["state"], (State.S0, State.SHR))
    return packets_of(flows) / spans_of(flows) * counts, spans_of(flows)


def _judge_sampled(flows: Flows, surge: Surge) -> Verdict:
    packets = packets_of(flows) * (counts := _sampled_load(flows)[0] > 0)
    crowd, is_tcp = _Crowd(flows, surge, packets), flows["protocol"][0] == TCP
    samples, rate = (
        (packets / flows["sampling"]).mean() * surge.flows,
        rate_of(flows, surge, packets),
    )
    is_lone, text = (
        crowd.senders < 20,
        f"estimated from {{:,.0f}} sampled packets, one in {flows['sampling'].max():,}",
    )
    signs = [Sign("samples", samples, (30, 50), 14, text)]
    if is_tcp:
        # A connection that works has at least three packets for each SYN.
        ports = len(busiest(flows, ("dst_port",), 0.8, packets)) * is_lone
        signs += [
            Sign(
                "connections",
                share_of(counts, packets_of(flows)),
                (0.45, 0.3),
                -10,
                "only {:.0%} of the packets open a connection",
            ),
            Sign("ports", ports, (5, 15), -10, "a few hosts try {:,.0f} ports, as in a scan"),
        ]
        is_reflected = share_of(flows["state"] == State.SHR, packets) > 0.5
        states = np.unique(key_hashes(flows.compress(counts), ("state",)))
        return Verdict(
            REFLECTION if is_reflected else FLOOD,
            -15.4 + 1.5 * is_reflected,
            [*signs, *crowd.signs],
            ("state",),
            states,
        )
    is_stream = (
        is_tunnel(flows) | (flows["src_port"] == QUIC_PORT) | (flows["dst_port"] == QUIC_PORT)
    )
    if is_icmp(flows[:1])[0]:
        crowd.is_reflected = share_of(is_icmp_reply(flows), packets) > 0.5
    crowd.is_reflected &= not is_lone
    is_ordinary = share_of(is_stream, packets) > 0.5 if is_lone else crowd.has_excuse
    signs += [
        Sign("replies", crowd.is_reflected, YES_OR_NO, 1.5, "they are replies from many hosts"),
        Sign(
            "stream",
            is_lone,
            YES_OR_NO,
            -3.5,
            "one heavy stream is most often a call or a download",
        ),
        Sign("ordinary", is_ordinary, YES_OR_NO, -10, "they may be ordinary traffic, seen one way"),
        Sign(
            "varied",
            crowd.sizes * (rate < 20_000 and not crowd.is_reflected),
            (3, 10),
            -3,
            "the packets have {:,.0f} sizes, as in games and calls",
        ),
    ]
    return crowd.verdict(flows, -15.4, *signs)


def _judge_carpet(kind: FloodKind, flows: Flows, surge: Surge) -> Verdict:
    """A shared sweep reaches as many hosts, but sends each only a packet or two."""
    packets, verdict = packets_of(flows), kind.judge(flows, surge)
    hosts = len(busiest(flows, ("dst",), 0.9, packets))
    signs = [
        Sign("narrow", hosts, (16, 8), -20, "it reaches only {:,.0f} hosts of the network"),
        Sign(
            "busy_network",
            kind.reads_samples and flows["protocol"][0] == UDP,
            YES_OR_NO,
            -2.5,
            "a network of servers gets as much all day",
        ),
        Sign(
            "thin",
            packets.mean() * surge.flows / hosts,
            (20, 8),
            -20,
            "each host gets only {:,.0f} packets",
        ),
    ]
    return verdict._replace(kind=OF_NETWORK[verdict.kind], signs=[*verdict.signs, *signs])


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
