"""Packets from several captures in one order of time, as a tap's two files need."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from nadscan.core.flow import NO_TIME, Array, Mask, concat_rows
from nadscan.core.hashes import combine_hashes
from nadscan.inputs.capture.records import FIRST, PACKET

MAX_OPEN_AT_ONCE = 64  # Further overlapping captures wait their turn, to spare file descriptors.

# Each capture's first time, and its batches.
_Captures = Sequence[tuple[int, Iterator[Array]]]


_REMEMBERED = 4096  # Packets. In order of time, a copy follows its original far more closely.
_OF_IP = (
    "time_us",
    "datagram_id",
    "src_high",
    "src_low",
    "dst_high",
    "dst_low",
    "protocol",
    "payload_bytes",
)
_OF_TRANSPORT = ("src_port", "dst_port", "sequence", "tcp_flags")


def merge_by_time(captures: _Captures, on_copies: Callable[[int, int], None]) -> Iterator[Array]:
    """Without the packets that another capture had. `on_copies` hears whose, and how many."""
    overlap, was_shared = Overlap(), False
    for parts, is_shared in _due_parts(captures):
        if not (is_shared or was_shared):
            yield from parts.values()
            continue
        was_shared = is_shared
        packets = concat_rows(list(parts.values()), PACKET)
        order = np.argsort(packets["time_us"], kind="stable")
        packets = packets.take(order)
        origins = np.repeat(list(parts), list(map(len, parts.values())))[order]
        is_copy = overlap.copies(packets, origins)
        counted = origins[is_copy & (packets["part"] <= FIRST)]
        for origin, count in zip(*np.unique(counted, return_counts=True), strict=True):
            on_copies(int(origin), int(count))
        yield packets.compress(~is_copy)


def _due_parts(captures: _Captures) -> Iterator[tuple[dict[int, Array], bool]]:
    """The next packets by their capture's place, and whether several captures are open.

    A capture is begun only when its time comes.
    """
    waiting = deque(sorted(range(len(captures)), key=lambda place: captures[place][0]))
    heads: dict[int, Array] = {}

    def advance(place: int) -> None:
        heads.pop(place, None)
        if (batch := next(filter(len, captures[place][1]), None)) is not None:
            heads[place] = batch

    while heads or waiting:
        leader = min(heads, key=lambda place: heads[place]["time_us"][-1], default=None)
        if leader is None:
            advance(waiting.popleft())
            continue
        until_us = heads[leader]["time_us"][-1]
        if waiting and captures[waiting[0]][0] <= until_us and len(heads) < MAX_OPEN_AT_ONCE:
            advance(waiting.popleft())
            continue
        parts = {leader: heads[leader]}
        for place, head in list(heads.items()):
            # Counting, rather than searching, copes with times that are not quite in order.
            due = min(np.count_nonzero(head["time_us"] <= until_us), len(head) - 1)
            if place != leader and due:
                parts[place], heads[place] = head[:due], head[due:]
        yield parts, len(heads) > 1
        advance(leader)


class Overlap:
    """A copy has the same headers and the same microsecond, and is from another capture."""

    def __init__(self) -> None:
        self._numbers, self._origins = np.empty((2, 0), np.int64)

    def copies(self, packets: Array, origins: Array) -> Mask:
        """Among the next packets, each with the number of its capture."""
        known = len(self._numbers)
        numbers, origins = (
            np.append(self._numbers, _numbers(packets)),
            np.append(self._origins, origins),
        )
        _, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
        owners = origins[firsts][groups]
        self._numbers, self._origins = numbers[-_REMEMBERED:], owners[-_REMEMBERED:]
        return np.asarray((origins != owners)[known:] & (packets["time_us"] != NO_TIME))


def _numbers(packets: Array) -> Array:
    has_transport = packets["part"] <= FIRST  # A later fragment leaves those fields as they were.
    columns = [packets[name] for name in _OF_IP]
    columns += [packets[name] * has_transport for name in _OF_TRANSPORT]
    return reduce(combine_hashes, columns)
