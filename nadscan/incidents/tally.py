"""Count distinct values and how often each occurs, in a form that merges cheaply."""

import copy
from collections.abc import Sequence

import numpy as np

from nadscan.core.addresses import PACKED, halves
from nadscan.core.flow import Array
from nadscan.core.hashes import combine_hashes, scrambled

MAX_ADDRESSES = 1 << 17
_FEW = 200


class Tally:
    """Beyond `MAX_ADDRESSES`, it keeps a sample chosen by hash, and estimates the distinct count.

    The sample does not depend on the order in which tallies are merged.
    """

    def __init__(self, values: Array, halvings: int = 0) -> None:
        self._halvings = halvings
        self._parts = [_distinct(values, None)]
        self._subsample()

    @classmethod
    def across(cls, tallies: Sequence["Tally"]) -> "Tally":
        """Each value counts once for each tally that has it."""
        values = np.concatenate([tally.values for tally in tallies])
        return cls(values, max(tally._halvings for tally in tallies))

    def __deepcopy__(self, memo: object) -> "Tally":
        """No array is ever changed, so the copy can share them."""
        self._merged()
        clone = copy.copy(self)
        clone._parts = list(self._parts)
        return clone

    def merge(self, other: "Tally") -> None:
        self._halvings = max(self._halvings, other._halvings)
        self._parts += other._parts
        # Waiting until the new parts outgrow the merged one keeps the total work near linear.
        if sum(len(values) for values, _ in self._parts[1:]) > len(self._parts[0][0]):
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
        if (is_kept := values != np.void(address)).all():
            return self
        other = copy.copy(self)
        other._parts = [(values[is_kept], counts[is_kept])]
        return other

    def commonest(self, count: int) -> Array:
        values, counts = self._merged()
        return values[np.argsort(-counts, kind="stable")[:count]]

    def _merged(self) -> tuple[Array, Array]:
        if len(self._parts) > 1:
            values, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
            self._parts = [_distinct(values, counts)]
            self._subsample()
        return self._parts[0]

    def _subsample(self) -> None:
        values, counts = self._parts[0]
        if values.dtype == PACKED and (self._halvings or len(values) > MAX_ADDRESSES):
            hashes = scrambled(combine_hashes(*halves(values.tobytes())))
            while np.sum(kept := hashes >> 16 & (1 << self._halvings) - 1 == 0) > MAX_ADDRESSES:
                self._halvings += 1
            self._parts = [(values[kept], counts[kept])]


def _distinct(values: Array, counts: Array | None) -> tuple[Array, Array]:
    """Without `counts`, each value counts once."""
    if not len(values):
        return values.copy(), np.empty(0, np.int64)
    is_first = np.ones(len(values), np.bool_)
    if values.dtype == PACKED and len(values) > _FEW:  # Its two halves sort many times faster.
        high, low = (half.view(np.uint64) for half in halves(values.tobytes()))
        order = np.lexsort([low, high]) if high.any() else np.argsort(low)
        is_first[1:] = (np.diff(high[order]) != 0) | (np.diff(low[order]) != 0)
    else:
        order = values.argsort()
        is_first[1:] = values[order[1:]] != values[order[:-1]]
    firsts = is_first.nonzero()[0]
    counts = np.ones(len(values), np.int64) if counts is None else counts[order]
    return values[order[firsts]], np.add.reduceat(counts, firsts)
