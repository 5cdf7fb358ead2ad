"""Flows in one fixed order, and cut into slices that can be scored apart from each other."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nadscan.flow import FLOW, Array, Flows

SLICE_FLOWS = 200_000
_LOOK_BACK_PER_FLOW = 4  # A flow in the look-back needs a fraction of the memory of one scored.


def in_order(flows: Flows) -> Flows:
    return flows.take(order_of(flows))


def order_of(flows: Flows) -> Array:
    """By start, and among equal starts by every other column: input order leaves no mark."""
    order = np.argsort(flows["start_us"])
    same = np.diff(flows["start_us"].take(order)) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if len(tied):
        rows = flows.take(order[tied])
        order[tied] = order[tied][np.lexsort([rows[name] for name in reversed(FLOW.names or ())])]
    return order


@dataclass(frozen=True)
class Slice:
    """Some flows to score, in order among the others that their windows reach back to."""

    flows: Flows
    places: Array  # Each flow's among all flows, which identifies it across slices.
    own: Array | slice  # The rows to score.

    @property
    def own_rows(self) -> Array:
        return np.arange(len(self.flows))[self.own]


def slices(flows: Flows, look_back_us: int, size: int = SLICE_FLOWS) -> Iterator[Slice]:
    """Cut ordered flows by count, so that gaps in time cost nothing."""
    times, first = flows["start_us"], 0
    while first < len(flows):
        offset = bisect_left(times, times[first] - look_back_us)
        # A slice that grows with its look-back keeps the total work linear in a flood.
        last = min(first + max(size, (first - offset) // _LOOK_BACK_PER_FLOW), len(flows)) - 1
        end = bisect_right(times, times[last])  # Equal times stay together.
        yield Slice(flows[offset:end], np.arange(offset, end), slice(first - offset, None))
        first = end
