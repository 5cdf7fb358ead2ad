"""Decision trees from any library, in one array form, and the kernel that walks them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadscan.compiled import kernel
from nadscan.flow import Array
from nadscan.model.scorer import logistic, require, require_array

LEAF = -1

_BLOCK_ROWS = 64  # Few enough that their features stay in the cache from one tree to the next.
_TWO, _FOUR = np.uint64(2), np.uint64(4)  # An unsigned index needs no test for being negative.


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum of one leaf from each tree. All trees share the node arrays."""

    roots: Array
    feature: Array  # LEAF at a leaf.
    threshold: Array  # A row goes left when its value is at most this.
    left: Array  # A child always comes after its parent.
    right: Array
    missing_left: Array  # Where a row goes when its value is NaN.
    value: Array
    bias: float
    is_margin: bool  # The sum is log-odds, as in boosting, rather than a probability.

    def scores(self, columns: Array, rows: Array) -> Array:
        sums = np.full(len(rows), self.bias, np.float64)
        block = np.zeros(len(columns) * _BLOCK_ROWS, np.float32)
        places = np.empty(_BLOCK_ROWS, np.uint32)
        _add_leaves(columns, rows, self.roots, *self._steps, self.value, block, places, sums)
        return logistic(sums) if self.is_margin else sums

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array]:
        """Where each node's feature begins in a block, its threshold, and four children for each.

        They are the left, the right, the one for a missing value, and padding. A leaf is its own
        child, so that a row which has arrived can go on stepping with the others.
        """
        is_leaf, own = self.feature == LEAF, np.arange(len(self.feature))
        ways = (self.left, self.right, np.where(self.missing_left, self.left, self.right), own)
        children = np.where(is_leaf, own, ways).T.astype(np.uint32).ravel()
        return (self.feature.clip(0) * _BLOCK_ROWS).astype(np.uint32), self.threshold, children

    def check(self, feature_count: int) -> None:
        require_array(self.roots, np.int32, "roots")
        require_array(self.feature, np.int32, "feature")
        count = len(self.feature)
        require_array(self.threshold, np.float32, "threshold", count)
        require_array(self.missing_left, np.bool_, "missing_left", count)
        require_array(self.value, np.float64, "value", count)
        require(np.isfinite(self.value).all() and np.isfinite(self.bias), "a leaf is not a number")
        require(np.all((self.roots >= 0) & (self.roots < count)), "a root is not a node")
        known = (self.feature >= LEAF) & (self.feature < feature_count)
        require(known.all(), "a node tests an unknown feature")
        splits = np.flatnonzero(self.feature != LEAF)
        for name, children in (("left", self.left), ("right", self.right)):
            require_array(children, np.int32, name, count)
            follow = (children[splits] > splits) & (children[splits] < count)
            require(follow.all(), "a node's child does not follow it")


@kernel
def _add_leaves(
    columns: Array,
    rows: Array,
    roots: Array,
    lines: Array,
    thresholds: Array,
    children: Array,
    leaf_values: Array,
    block: Array,
    places: Array,
    sums: Array,
) -> None:
    """A block's rows descend together with no branch, so the processor can overlap their steps."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, len(rows) - first)
        for feature in range(len(columns)):
            for place in range(count):
                block[feature * _BLOCK_ROWS + place] = columns[feature, rows[first + place]]
        for root in roots:
            places[:] = root
            moved = True
            while moved:
                moved = False
                for place in range(np.uint32(count)):
                    at = places[place]
                    value = block[lines[at] + place]
                    way = np.uint64(value > thresholds[at]) + _TWO * np.uint64(np.isnan(value))
                    places[place] = children[_FOUR * at + way]
                    moved |= places[place] != at
            for place in range(count):
                sums[first + place] += leaf_values[places[place]]
