"""Packets from several captures in one order of time, as a tap's two files need."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nadscan.flow import Array, join_rows
from nadscan.inputs.capture.overlap import Overlap
from nadscan.inputs.capture.records import FIRST, PACKET

MOST_OPEN_AT_ONCE = 64  # Further overlapping captures wait their turn, to spare file descriptors.

# Each capture's first time, and its batches.
_Captures = Sequence[tuple[int, Iterator[Array]]]


def merge_by_time(captures: _Captures, on_copies: Callable[[int, int], None]) -> Iterator[Array]:
    """Without the packets that another capture had. `on_copies` hears whose, and how many."""
    overlap, was_shared = Overlap(), False
    for parts, is_shared in _due_parts(captures):
        if not (is_shared or was_shared):
            yield from parts.values()
            continue
        was_shared = is_shared
        packets = join_rows(list(parts.values()), PACKET)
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
        if waiting and captures[waiting[0]][0] <= until_us and len(heads) < MOST_OPEN_AT_ONCE:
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
