"""Assemble packets into bidirectional flows."""

import secrets

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import (
    KEY_COLUMNS,
    LAST_TIME_US,
    NO_TIME,
    ODD_PACKET_COLUMNS,
    REQUEST_COLUMNS,
    SECOND_US,
    Array,
    Flows,
    Mask,
    blank_flows,
    concat_flows,
    copy_flows,
    swap_sides,
)
from nadscan.core.protocols import SENT_FIN_ACK, SENT_OTHER, SENT_RST, SENT_SYN, SENT_SYN_ACK, TCP
from nadscan.inputs.capture.fragments import Fragments
from nadscan.inputs.capture.records import ENTRY, SIDE
from nadscan.inputs.capture.track import FREE, fill_index, track
from nadscan.inputs.conn_states import connection_states
from nadscan.inputs.direction import looks_reversed

MAX_OPEN = 1 << 20  # How many flows are kept when the table, of twice this size, is full.
_MAX_BRIEF_PACKETS = 3  # From the side that was seen first.
# Facts that count from one side only. A client may send a certificate too, and a server that
# shows a prompt may be any device's console.
_OF_SERVERS = facts.OF_CERTIFICATE | facts.PROGRAM | facts.COMMAND | facts.BANNER
_OF_CLIENTS = facts.SHELL


class FlowTable:
    """Holds the open flows. If there are too many, it ends some early and counts them."""

    _entries: Array
    _sides: Array
    _used: int
    _index: Array

    def __init__(self, capacity: int = 1 << 15) -> None:
        """`capacity` is a power of two, and doubles whenever half of it is open at once."""
        self._seed = secrets.randbits(63)
        self._fragments, self.ended_early = Fragments(), 0
        self._refill(np.empty(0, ENTRY), np.empty((0, 2), SIDE), capacity)

    def add(self, packets: Array) -> Flows:
        """Count these packets, and return the flows that were retired to make room."""
        self._fragments.join(packets)
        retired: list[Flows] = []
        position = 0
        while True:
            done, self._used = track(
                packets[position:], self._entries, self._sides, self._used, self._index, self._seed
            )
            position += done
            if position == len(packets):
                return concat_flows(retired)
            # Use the earliest nearby time, so that one damaged timestamp cannot end every flow.
            nearby_us = packets["time_us"][max(position - 2, 0) : position + 3]
            retired.append(self.retire(int(nearby_us.min())))

    def retire(self, now_us: int, beyond_us: int = LAST_TIME_US) -> Flows:
        """Remove and return the flows that have ended by now, or that begin after `beyond_us`."""
        entries, sides = self._entries[: self._used], self._sides[: self._used]
        ended = entries["replaced"] | (now_us - entries["last_us"] > entries["timeout_us"])
        ended |= entries["first_us"] > beyond_us
        capacity = len(self._entries)
        if (excess := np.count_nonzero(~ended) - MAX_OPEN) > 0:
            # Evict a flood's brief flows before real connections, and the stalest first.
            is_long = sides["packets"][:, 0] > _MAX_BRIEF_PACKETS
            ended[np.lexsort([entries["last_us"], is_long, ended])[:excess]] = True
            self.ended_early += int(excess)
        if np.count_nonzero(~ended) > capacity // 2:
            capacity *= 2
        self._refill(entries.compress(~ended), sides.compress(~ended, axis=0), capacity)
        return _as_flows(entries.compress(ended), sides.compress(ended, axis=0))

    def open_flows(self) -> Flows:
        """Return the current state of every flow not yet retired, without changing the table."""
        return _as_flows(self._entries[: self._used], self._sides[: self._used])

    def _refill(self, entries: Array, sides: Array, capacity: int) -> None:
        self._used = len(entries)
        self._entries = np.zeros(capacity, ENTRY)
        self._sides = np.zeros((capacity, 2), SIDE)
        self._entries[: self._used], self._sides[: self._used] = entries, sides
        self._index = np.full(2 * capacity, FREE, np.int32)
        if self._used:
            fill_index(entries, self._index, self._seed)


def _as_flows(entries: Array, sides: Array) -> Flows:
    flows = blank_flows(len(entries))
    for column in (*KEY_COLUMNS, "tenant", *ODD_PACKET_COLUMNS):
        flows[column] = entries[column]
    flows["start_us"] = entries["first_us"]
    duration_s = (entries["last_us"] - entries["first_us"]) / SECOND_US
    flows["duration_s"] = np.where(entries["first_us"] == NO_TIME, np.nan, duration_s)
    flows["src_packets"], flows["dst_packets"] = sides["packets"].T >> _is_mirrored(sides)
    flows["src_bytes"], flows["dst_bytes"] = sides["payload_bytes"].T
    flows["data_messages"] = np.maximum(*sides["new_bodies"].T)

    first, second = sides["sent"].T
    backwards = _is_backwards(flows, first, second)
    swap_sides(flows, backwards)
    for column in REQUEST_COLUMNS:
        flows[column] = np.where(backwards, sides[column][:, 1], sides[column][:, 0])
    src_facts, dst_facts = np.where(backwards, sides["facts"].T[::-1], sides["facts"].T)
    flows["facts"] = src_facts & ~_OF_SERVERS | dst_facts & ~_OF_CLIENTS
    src_sent, dst_sent = np.where(backwards, (second, first), (first, second))
    flows["state"] = connection_states(flows, src_sent, dst_sent)
    flows["is_teardown"] = (src_sent & SENT_SYN == 0) & (src_sent & (SENT_RST | SENT_FIN_ACK) > 0)
    return flows


def _is_mirrored(sides: Array) -> Mask:
    """Find the connections whose packets a mirror port showed twice, on ingress and egress."""
    is_doubled = (sides["syn_copies"] == 1) & (sides["packets"] % 2 == 0)
    is_doubled &= sides["sent"] & SENT_OTHER > 0  # A mere attempt may well be made twice.
    return np.asarray(is_doubled[:, 0] & is_doubled[:, 1])


def _is_backwards(flows: Flows, first_sent: Array, second_sent: Array) -> Array:
    """Find the flows whose first packet came from the server. A handshake decides, if seen."""
    swapped = copy_flows(flows)
    swap_sides(swapped, np.ones(len(flows), np.bool_))
    lone_reset = (flows["protocol"] == TCP) & (first_sent == SENT_RST) & (second_sent == 0)
    return np.select(
        [
            first_sent & SENT_SYN > 0,
            (second_sent & SENT_SYN > 0) | (first_sent & SENT_SYN_ACK > 0),
            second_sent & SENT_SYN_ACK > 0,
            lone_reset,  # A reset answers something, unless the ports say that a client sent it.
        ],
        [False, True, False, ~looks_reversed(swapped)],
        looks_reversed(flows),
    )
