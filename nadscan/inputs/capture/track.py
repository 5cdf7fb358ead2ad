"""Add packets to the flow table's entries, in compiled code.

`index` is an open-addressing hash table of rows in `entries`, keyed by both endpoints in either
order. The hash is seeded afresh in every run, so that traffic cannot be crafted to collide.
"""

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import MAX_ODD_PACKETS, NO_TIME, SECOND_US, Array
from nadscan.core.protocols import (
    ACK,
    FIN,
    MAX_LOST_BYTES,
    MAX_SEQUENCE_GAP,
    RST,
    SENT_FIN,
    SENT_FIN_ACK,
    SENT_OTHER,
    SENT_RST,
    SENT_SYN,
    SENT_SYN_ACK,
    SYN,
    TCP,
    URG,
)
from nadscan.engine.jit import Record, inlined, kernel, scramble
from nadscan.inputs.capture.pings import count_new_body
from nadscan.inputs.capture.records import ADDITION, NO_SEQUENCE, WHOLE

FREE = -1

# Zeek's default timeouts, so that a capture and Zeek's log of it give much the same flows.
_TCP_IDLE_US = 300 * SECOND_US
_OTHER_IDLE_US = 60 * SECOND_US
_ATTEMPT_OR_CLOSED_US = 5 * SECOND_US

# A mirror port's copy of a SYN comes sooner than this, and any system's own retry later.
_COPY_WITHIN_US = SECOND_US // 4

# Smaller segments are acknowledgements and keep-alives of TLS, HTTP/2, MQTT and the like.
_MIN_REQUEST_BYTES, _MIN_PAUSE_S = 100, 1.0

_MAX_OPENING_BYTES = 2000
_OF_FIRST = facts.OPENING | facts.OTHER_PROTOCOL
_OF_OPENING = (
    _OF_FIRST
    | facts.SHELL
    | facts.COMMAND
    | facts.BANNER
    | facts.TLS
    | facts.LOGIN
    | facts.PROGRAM
    | facts.NO_SERVER_NAME
)


@inlined
def _hash(key: Record, seed: int) -> int:
    source = scramble(scramble(scramble(key.src_high ^ seed) ^ key.src_low) ^ key.src_port)
    target = scramble(scramble(scramble(key.dst_high ^ seed) ^ key.dst_low) ^ key.dst_port)
    return scramble(source + target + np.int64(key.protocol))  # type: ignore[arg-type]


@inlined
def _same_direction(first: Record, second: Record) -> bool:
    return bool(
        first.src_low == second.src_low
        and first.dst_low == second.dst_low
        and first.src_port == second.src_port
        and first.dst_port == second.dst_port
        and first.src_high == second.src_high
        and first.dst_high == second.dst_high
    )


@inlined
def _opposite_direction(first: Record, second: Record) -> bool:
    return bool(
        first.src_low == second.dst_low
        and first.dst_low == second.src_low
        and first.src_port == second.dst_port
        and first.dst_port == second.src_port
        and first.src_high == second.dst_high
        and first.dst_high == second.src_high
    )


@inlined
def _find(key: Record, entries: Array, index: Array, seed: int) -> tuple[int, int]:
    """Return the slot that these endpoints have or would take, and the sender's side."""
    last_slot = len(index) - 1
    slot = _hash(key, seed) & last_slot
    while index[slot] != FREE:
        entry = entries[index[slot]]
        if entry.protocol == key.protocol:
            if _same_direction(entry, key):
                return slot, 0
            if _opposite_direction(entry, key):
                return slot, 1
        slot = (slot + 1) & last_slot
    return slot, 0


@inlined
def _has_expired(entry: Record, packet: Record) -> bool:
    return bool(abs(packet.time_us - entry.last_us) > entry.timeout_us)


@inlined
def _starts_new_flow(packet: Record, entry: Record, sender: Record, receiver: Record) -> bool:
    """Return whether a packet with a known flow's endpoints belongs to a later flow."""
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
    entry.protocol, entry.tenant = packet.protocol, packet.tenant
    entry.first_us = entry.last_us = packet.time_us
    entry.timeout_us = _OTHER_IDLE_US


@inlined
def _count_odd_packets(packet: Record, entry: Record) -> None:
    if packet.tcp_flags & URG and entry.urgent_packets < MAX_ODD_PACKETS:
        entry.urgent_packets += 1
    if packet.is_wrong_fragment and entry.wrong_fragments < MAX_ODD_PACKETS:
        entry.wrong_fragments += 1


@inlined
def _count_request(packet: Record, sender: Record) -> None:
    pause_s = (packet.time_us - sender.message_us) / SECOND_US
    if sender.message_us and pause_s >= _MIN_PAUSE_S and sender.requests < 0xFFFF:
        sender.requests += 1
        sender.steady_requests += sender.pause_s / 2 < pause_s < 2 * sender.pause_s
        sender.pause_s = pause_s
    sender.message_us = packet.time_us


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
    sender.payload_bytes += min(advance, size + sender.payload_bytes + MAX_LOST_BYTES)
    sender.next_sequence = end
    sender.has_sequence = True
    if size >= _MIN_REQUEST_BYTES:
        _count_request(packet, sender)


@inlined
def _add_facts(packet: Record, sender: Record) -> None:
    """Some prefixes are so short that they would turn up by chance later in a stream."""
    offset = (packet.sequence - np.int64(sender.syn_sequence)) & 0xFFFFFFFF
    if sender.sent & (SENT_SYN | SENT_SYN_ACK) and offset == 1:
        sender.facts |= packet.facts
    elif sender.payload_bytes < _MAX_OPENING_BYTES or packet.facts & facts.HTTP:
        sender.facts |= packet.facts & ~_OF_FIRST
    else:
        sender.facts |= packet.facts & ~_OF_OPENING


@inlined
def _update_tcp_state(packet: Record, entry: Record, sender: Record, receiver: Record) -> None:
    flags = packet.tcp_flags
    if flags & RST:
        if not sender.sent & receiver.sent & SENT_FIN:  # A reset after a clean close is noise.
            sender.sent |= SENT_RST
    elif flags & SYN:
        sender.sent |= SENT_SYN_ACK if flags & ACK else SENT_SYN
        sender.syn_sequence = packet.sequence
    elif flags & FIN:
        sender.sent |= SENT_FIN | SENT_FIN_ACK if flags & ACK else SENT_FIN
    else:
        sender.sent |= SENT_OTHER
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
    _count_odd_packets(packet, entry)
    if packet.protocol != TCP:
        sender.payload_bytes += packet.payload_bytes
        sender.facts |= packet.facts * (packet.part != ADDITION)
        if packet.sequence != NO_SEQUENCE and packet.part != ADDITION:
            count_new_body(packet, sender)
    elif packet.header_bytes or packet.part == WHOLE:  # Otherwise the flags are yet to come.
        if packet.part != ADDITION:
            _add_facts(packet, sender)
        _count_tcp_payload(packet, sender)
        _update_tcp_state(packet, entry, sender, receiver)


@kernel
def track(
    packets: Array, entries: Array, sides: Array, used: int, index: Array, seed: int
) -> tuple[int, int]:
    """Add packets until the entries are full. Return the counts of packets and entries used."""
    for done in range(len(packets)):
        packet = packets[done]
        if packet.part > ADDITION:
            continue
        slot, side = _find(packet, entries, index, seed)
        row = np.int64(index[slot])
        if packet.part == ADDITION:
            if row == FREE or _has_expired(entries[row], packet):
                continue
        elif row == FREE or _starts_new_flow(
            packet, entries[row], sides[row, side], sides[row, 1 - side]
        ):
            if used == len(entries):
                return done, used
            if row != FREE:
                entries[row].replaced = True
            row, side = np.int64(used), 0
            index[slot] = row
            used += 1
            _open(packet, entries[row])
        _count(packet, entries[row], sides[row, side], sides[row, 1 - side])
    return len(packets), used


@kernel
def fill_index(entries: Array, index: Array, seed: int) -> None:
    for row in range(len(entries)):
        slot, _ = _find(entries[row], entries, index, seed)
        index[slot] = row
