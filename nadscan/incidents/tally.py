"""Count distinct values and how often each occurs, in a form that merges cheaply."""

import copy
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from nadscan.core.addresses import PACKED, halves
from nadscan.core.flow import Array
from nadscan.core.hashes import combine_hashes, scrambled
from nadscan.engine.grouping import first_rows, group_ids

MAX_ADDRESSES = 1 << 17
_PART_COST, _MIN_UNMERGED = 20, 500  # In values.


class Tally:
    """Beyond `MAX_ADDRESSES`, it keeps a sample chosen by hash, and estimates the distinct count.

    The sample does not depend on the order in which tallies are merged.
    """

    def __init__(self, values: Array, counts: Array, halvings: int = 0) -> None:
        """The values must be distinct and in ascending order."""
        self._halvings, self._parts, self._unmerged = halvings, [(values, counts)], 0
        self._subsample()

    @classmethod
    def of_runs(cls, values: Array, runs: Array, count: int) -> Iterator["Tally"]:
        """Tally each of `count` runs, given the run of each value."""
        rows, counts = _distinct(values, runs, None)
        values, bounds = values[rows], runs[rows].searchsorted(np.arange(count + 1)).tolist()
        return (cls(values[a:b].copy(), counts[a:b].copy()) for a, b in pairwise(bounds))

    @classmethod
    def across(cls, tallies: Sequence["Tally"]) -> "Tally":
        """Each value counts once for each tally that has it."""
        values = np.concatenate([tally.values for tally in tallies])
        rows, counts = _distinct(values, np.zeros(len(values), np.int32), None)
        return cls(values[rows], counts, max(tally._halvings for tally in tallies))

    def __deepcopy__(self, memo: object) -> "Tally":
        """No array is ever changed, so the copy can share them."""
        self._merged()
        clone = copy.copy(self)
        clone._parts = list(self._parts)
        return clone

    def merge(self, other: "Tally") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._parts += other._parts
        self._unmerged += sum(len(values) + _PART_COST for values, _ in other._parts)
        # Waiting until the new parts outgrow the merged one keeps the total work near linear.
        if self._unmerged > len(self._parts[0][0]) + _MIN_UNMERGED:
            self._merged()

    def __len__(self) -> int:
        return len(self.values) << self._halvings

    @property
    def is_estimate(self) -> bool:
        self._merged()
        return self._halvings > 0

    @property
    def size(self) -> str:
        """The number of distinct values, as text."""
        return f"about {round(len(self), -3):,}" if self.is_estimate else f"{len(self):,}"

    @property
    def values(self) -> Array:
        """The distinct values, in ascending order."""
        return self._merged()[0]

    @property
    def counts(self) -> Array:
        return self._merged()[1]

    def without(self, address: bytes) -> "Tally":
        values, counts = self._merged()
        if address not in values.tobytes() or (is_kept := values != np.void(address)).all():
            return self
        other = copy.copy(self)
        other._parts = [(values[is_kept], counts[is_kept])]
        return other

    def commonest(self, count: int) -> Array:
        values, counts = self._merged()
        return values[(-counts).argsort(stable=True)[:count]] if len(values) > 1 else values[:count]

    def _merged(self) -> tuple[Array, Array]:
        if len(self._parts) > 1:
            values, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
            rows, counts = _distinct(values, np.zeros(len(values), np.int32), counts)
            self._parts, self._unmerged = [(values[rows], counts)], 0
            self._subsample()
        return self._parts[0]

    def _subsample(self) -> None:
        values, counts = self._parts[0]
        if values.dtype == PACKED and (self._halvings or len(values) > MAX_ADDRESSES):
            hashes = scrambled(combine_hashes(*halves(values.tobytes())))
            while np.sum(kept := hashes >> 16 & (1 << self._halvings) - 1 == 0) > MAX_ADDRESSES:
                self._halvings += 1
            self._parts = [(values[kept], counts[kept])]


def _distinct(values: Array, runs: Array, counts: Array | None) -> tuple[Array, Array]:
    """Return a row with each distinct run and value, in their order, and the sum of its counts."""
    keys = [values]
    if values.dtype == PACKED:  # Its two halves sort many times faster.
        keys = list(halves(values.tobytes())[::-1])
    ids = reduce(group_ids, keys, runs)
    rows = first_rows(ids)
    kind = np.uint64 if values.dtype == PACKED else values.dtype
    order = np.lexsort([*(key[rows].view(kind) for key in keys), runs[rows]])
    return rows[order], np.bincount(ids, counts)[order].astype(np.int64)
