"""Flows in one fixed order, and cut into slices that can be scored apart from each other."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nadscan.flow import FLOW, Array, Flows

SLICE_FLOWS = 250_000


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
    times = np.ascontiguousarray(flows["start_us"])
    first = 0
    while first < len(flows):
        offset = int(np.searchsorted(times, times[first] - look_back_us))
        # A slice at least as long as its look-back keeps the total work linear in a flood.
        last = min(first + max(size, first - offset), len(flows)) - 1
        end = int(np.searchsorted(times, times[last], "right"))  # Equal times stay together.
        yield Slice(flows[offset:end], np.arange(offset, end), slice(first - offset, None))
        first = end
