"""The compiled loop that adds packets to the flow table's entries.

`index` is an open-addressing hash table of entry numbers, keyed by both endpoints in either
order. The hash is seeded afresh in every run, so that traffic cannot be crafted to collide.
"""

import numpy as np

from nadscan.core.flow import MAX_ODD_PACKETS, NO_TIME, SECOND_US, Array
from nadscan.core.protocols import (
    ACK,
    FIN,
    MAX_SEQUENCE_GAP,
    RST,
    SENT_FIN,
    SENT_OTHER,
    SENT_RST,
    SENT_SYN,
    SENT_SYN_ACK,
    SYN,
    TCP,
    URG,
)
from nadscan.engine.jit import Record, inlined, kernel, scramble
from nadscan.inputs.capture.records import ADDITION, NO_SEQUENCE, WHOLE

FREE = -1

# Zeek's default timeouts, so that a capture and Zeek's log of it give much the same flows.
_TCP_IDLE_US = 300 * SECOND_US
_OTHER_IDLE_US = 60 * SECOND_US
_ATTEMPT_OR_CLOSED_US = 5 * SECOND_US

# A mirror port's copy of a SYN comes sooner than this, and any system's own retry later.
_COPY_WITHIN_US = SECOND_US // 4


@inlined
def _hash(ends: Record, seed: int) -> int:
    source = scramble(scramble(scramble(ends.src_high ^ seed) ^ ends.src_low) ^ ends.src_port)
    target = scramble(scramble(scramble(ends.dst_high ^ seed) ^ ends.dst_low) ^ ends.dst_port)
    return scramble(source + target + np.int64(ends.protocol))  # type: ignore[arg-type]


@inlined
def _same_way(one: Record, other: Record) -> bool:
    return bool(
        one.src_low == other.src_low
        and one.dst_low == other.dst_low
        and one.src_port == other.src_port
        and one.dst_port == other.dst_port
        and one.src_high == other.src_high
        and one.dst_high == other.dst_high
    )


@inlined
def _opposite_ways(one: Record, other: Record) -> bool:
    return bool(
        one.src_low == other.dst_low
        and one.dst_low == other.src_low
        and one.src_port == other.dst_port
        and one.dst_port == other.src_port
        and one.src_high == other.dst_high
        and one.dst_high == other.src_high
    )


@inlined
def _find(ends: Record, entries: Array, index: Array, seed: int) -> tuple[int, int]:
    """The slot that these endpoints have or would take, and the side that sent the packet."""
    last_slot = len(index) - 1
    slot = _hash(ends, seed) & last_slot
    while index[slot] != FREE:
        entry = entries[index[slot]]
        if entry.protocol == ends.protocol:
            if _same_way(entry, ends):
                return slot, 0
            if _opposite_ways(entry, ends):
                return slot, 1
        slot = (slot + 1) & last_slot
    return slot, 0


@inlined
def _has_expired(entry: Record, packet: Record) -> bool:
    return bool(abs(packet.time_us - entry.last_us) > entry.timeout_us)


@inlined
def _begins_anew(packet: Record, entry: Record, sender: Record, receiver: Record) -> bool:
    """Whether a packet with a known flow's endpoints belongs to a later flow."""
    if _has_expired(entry, packet):
        return True
    if packet.tcp_flags & (SYN | ACK | RST) != SYN:
        return False
    is_closed = (sender.sent | receiver.sent) & (SENT_FIN | SENT_RST) > 0
    if sender.sent & SENT_SYN:
        is_retry = is_closed and packet.time_us - entry.last_us > _COPY_WITHIN_US
        return bool(is_retry or sender.syn_sequence != packet.sequence & 0xFFFFFFFF)
    if is_closed:
        return True
    # A SYN may be recorded just after its own SYN-ACK, but not after mid-stream packets.
    return bool(sender.sent & SENT_OTHER and not receiver.sent & SENT_SYN_ACK)


@inlined
def _open(packet: Record, entry: Record) -> None:
    entry.src_high, entry.src_low = packet.src_high, packet.src_low
    entry.dst_high, entry.dst_low = packet.dst_high, packet.dst_low
    entry.src_port, entry.dst_port = packet.src_port, packet.dst_port
    entry.protocol = packet.protocol
    entry.first_us = entry.last_us = packet.time_us
    entry.timeout_us = _OTHER_IDLE_US


@inlined
def _count_oddities(packet: Record, entry: Record) -> None:
    if packet.tcp_flags & URG and entry.urgent_packets < MAX_ODD_PACKETS:
        entry.urgent_packets += 1
    if packet.is_wrong_fragment and entry.wrong_fragments < MAX_ODD_PACKETS:
        entry.wrong_fragments += 1


@inlined
def _count_tcp_payload(packet: Record, sender: Record) -> None:
    """Count by sequence numbers: retransmissions add nothing, and packets we missed do."""
    size = packet.payload_bytes
    if packet.tcp_flags & RST or not (size or packet.tcp_flags & (SYN | FIN)):
        return
    if packet.sequence == NO_SEQUENCE:
        sender.payload_bytes += size
        sender.next_sequence += size
        return
    end = (packet.sequence + size + (1 if packet.tcp_flags & SYN else 0)) & 0xFFFFFFFF
    advance = ((end - np.int64(sender.next_sequence) + 0x80000000) & 0xFFFFFFFF) - 0x80000000
    if not sender.has_sequence or abs(advance) > MAX_SEQUENCE_GAP:
        advance = size
    elif advance <= 0:
        return
    sender.payload_bytes += advance
    sender.next_sequence = end
    sender.has_sequence = True


@inlined
def _follow_tcp(packet: Record, entry: Record, sender: Record, receiver: Record) -> None:
    flags = packet.tcp_flags
    if flags & RST:
        if not sender.sent & receiver.sent & SENT_FIN:  # A reset after a clean close is noise.
            sender.sent |= SENT_RST
    elif flags & SYN:
        sender.sent |= SENT_SYN_ACK if flags & ACK else SENT_SYN
        sender.syn_sequence = packet.sequence
    else:
        sender.sent |= SENT_FIN if flags & FIN else SENT_OTHER
    either = sender.sent | receiver.sent
    over = either == SENT_SYN or either & SENT_RST or sender.sent & receiver.sent & SENT_FIN
    entry.timeout_us = _ATTEMPT_OR_CLOSED_US if over else _TCP_IDLE_US


@inlined
def _count(packet: Record, entry: Record, sender: Record, receiver: Record) -> None:
    if packet.tcp_flags & SYN and sender.sent & (SENT_SYN | SENT_SYN_ACK):
        is_copy = packet.time_us - entry.last_us <= _COPY_WITHIN_US and packet.part == WHOLE
        sender.syn_copies = min(sender.syn_copies + is_copy, 2)
    if packet.time_us != NO_TIME:
        entry.first_us = min(entry.first_us, packet.time_us)
        entry.last_us = max(entry.last_us, packet.time_us)
    sender.packets += packet.part != ADDITION
    _count_oddities(packet, entry)
    if packet.protocol != TCP:
        sender.payload_bytes += packet.payload_bytes
    elif packet.header_bytes or packet.part == WHOLE:  # Otherwise the flags are yet to come.
        _count_tcp_payload(packet, sender)
        _follow_tcp(packet, entry, sender, receiver)


@kernel
def track(
    packets: Array, entries: Array, sides: Array, used: int, index: Array, seed: int
) -> tuple[int, int]:
    """Add packets until the entries are full. Returns the packets done and the entries used."""
    for done in range(len(packets)):
        packet = packets[done]
        if packet.part > ADDITION:
            continue
        slot, side = _find(packet, entries, index, seed)
        number = np.int64(index[slot])
        if packet.part == ADDITION:
            if number == FREE or _has_expired(entries[number], packet):
                continue
        elif number == FREE or _begins_anew(
            packet, entries[number], sides[number, side], sides[number, 1 - side]
        ):
            if used == len(entries):
                return done, used
            if number != FREE:
                entries[number].replaced = True
            number, side = np.int64(used), 0
            index[slot] = number
            used += 1
            _open(packet, entries[number])
        _count(packet, entries[number], sides[number, side], sides[number, 1 - side])
    return len(packets), used


@kernel
def fill_index(entries: Array, index: Array, seed: int) -> None:
    for number in range(len(entries)):
        slot, _ = _find(entries[number], entries, index, seed)
        index[slot] = number
