"""Packets from several captures in one order of time, as a tap's two files need."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from nadscan.flow import Array

MOST_OPEN_AT_ONCE = 64  # Further overlapping captures wait their turn, to spare file descriptors.


def merge_by_time(captures: Iterable[tuple[int, Iterator[Array]]]) -> Iterator[Array]:
    """From each capture's first time and its batches. One is begun only when its time comes."""
    waiting = deque(sorted(captures, key=lambda capture: capture[0]))
    heads: dict[Iterator[Array], Array] = {}

    def advance(batches: Iterator[Array]) -> None:
        heads.pop(batches, None)
        if (batch := next(filter(len, batches), None)) is not None:
            heads[batches] = batch

    while heads or waiting:
        leader = min(heads, key=lambda batches: heads[batches]["time_us"][-1], default=None)
        if leader is None:
            advance(waiting.popleft()[1])
            continue
        until_us = heads[leader]["time_us"][-1]
        if waiting and waiting[0][0] <= until_us and len(heads) < MOST_OPEN_AT_ONCE:
            advance(waiting.popleft()[1])
            continue
        parts = [heads[leader]]
        for batches, head in list(heads.items()):
            # Counting, rather than searching, copes with times that are not quite in order.
            due = min(np.count_nonzero(head["time_us"] <= until_us), len(head) - 1)
            if batches is not leader and due:
                parts.append(head[:due])
                heads[batches] = head[due:]
        yield parts[0] if len(parts) == 1 else _in_order(np.concatenate(parts))
        advance(leader)


def _in_order(packets: Array) -> Array:
    return packets.take(np.argsort(packets["time_us"], kind="stable"))
