"""What can be said of a single flow, whichever columns its source happened to have."""

import numpy as np

from nadscan.addresses import is_group
from nadscan.features.window import NO, UNKNOWN, YES
from nadscan.flow import ICMPV6, NO_PROTOCOL, TCP, Array, Flows, Mask, State, is_icmp
from nadscan.icmp import IS_QUESTION

# Some logs count headers in their bytes. A TCP packet with no payload stays within this size.
_BARE_PACKET_BYTES = 80
_HANDSHAKE_PACKETS = 3
_FAILED = (State.S0, State.REJ, State.RSTOS0)
_CONNECTED = (State.S1, State.SF, State.S2, State.S3)


def service(flows: Flows) -> Array:
    """What the source asked for: the destination port or, for ICMP, the message type."""
    return np.where(is_icmp(flows), flows["src_port"], flows["dst_port"])


def is_icmp_question(flows: Flows) -> Mask:
    version = (flows["protocol"] == ICMPV6).astype(np.intp)
    return np.asarray(is_icmp(flows) & IS_QUESTION[version, flows["src_port"] & 0xFF])


def is_unasked(flows: Flows) -> Mask:
    """Replies to which no request was seen."""
    return np.asarray(flows["src_packets"] == 0)


def unanswered(flows: Flows) -> Array:
    """Whether the source got nothing of use: YES, NO or UNKNOWN.

    A refusal is no use, and neither is a TCP connection that carried no data either way. Nothing
    can be said of traffic to a group, whose members answer from addresses of their own.
    """
    maybe_tcp = np.isin(flows["protocol"], (TCP, NO_PROTOCOL))
    marks = np.where(maybe_tcp, _tcp_unanswered(flows), _datagram_unanswered(flows))
    return np.where(is_group(flows, "dst") | is_unasked(flows), UNKNOWN, marks).astype(np.int8)


def _datagram_unanswered(flows: Flows) -> Array:
    replied = (flows["dst_packets"] > 0) | (flows["dst_bytes"] > 0) | (flows["state"] == State.SF)
    silent = (flows["dst_packets"] == 0) | (flows["dst_bytes"] == 0) | (flows["state"] == State.S0)
    return np.select([replied, silent], [NO, YES], UNKNOWN)


def _tcp_unanswered(flows: Flows) -> Array:
    src_sent, src_bare = _sent_data(flows, "src")
    dst_sent, dst_bare = _sent_data(flows, "dst")
    failed = np.isin(flows["state"], _FAILED)
    # Where only one direction is recorded, a source that goes on to send data got its handshake.
    got_through = src_sent & ~(flows["src_packets"] < _HANDSHAKE_PACKETS)
    src_bytes_each = flows["src_bytes"] / np.fmax(flows["src_packets"], 1)
    first_that_holds = [
        (failed & ~(got_through & (src_bytes_each > _BARE_PACKET_BYTES)), YES),
        (dst_sent | got_through, NO),
        (src_bare | dst_bare, YES),
        (np.isin(flows["state"], _CONNECTED), NO),
    ]
    conditions, marks = zip(*first_that_holds, strict=True)
    return np.asarray(np.select(conditions, marks, UNKNOWN))


def _sent_data(flows: Flows, side: str) -> tuple[Mask, Mask]:
    """Where a side is known to have sent payload, and where it is known not to have."""
    packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
    few, many = packets <= _HANDSHAKE_PACKETS, packets > _HANDSHAKE_PACKETS
    large = size > _BARE_PACKET_BYTES * np.where(np.isnan(packets), _HANDSHAKE_PACKETS, packets)
    sent = large | (many & (size != 0))
    return sent, ~sent & (few | ~np.isnan(size))
