"""Score with decision trees from any library, which are all held in one array form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel
from nadscan.engine.simd import LANES, bits_above, bits_of_nan, lowest_bit
from nadscan.model.scorer import logistic, require, require_array

LEAF = -1

# A negative child is a leaf: the complement of its index. "missing_right" is all ones or zeros.
_SPLIT = np.dtype(
    [
        ("feature", "u4"),
        ("threshold", "f4"),
        ("left", "i4"),
        ("right", "i4"),
        ("missing_right", "i8"),
    ]
)
_EVERY_ROW = -1
_VISIT = np.dtype([("node", "i8"), ("rows", "i8")])  # With a bit for each row of a block.


@dataclass(frozen=True, eq=False)
class Trees:
    """Scores a row by the sum of one leaf from each tree. All trees share the node arrays."""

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
        features, roots, splits = self._packed
        block = np.zeros((len(features), LANES), np.float32), np.empty(len(features), np.int64)
        queues = np.empty(len(splits) + 1, _VISIT), np.empty(len(splits) + 1, _VISIT)
        trees = features, roots, splits, self.value
        _add_leaves(columns, rows.astype(np.uint64), *trees, *block, *queues, sums)
        return logistic(sums) if self.is_margin else sums

    @cached_property
    def _packed(self) -> tuple[Array, Array, Array]:
        """The features that any node tests, the roots and the nodes."""
        is_leaf, ids = self.feature == LEAF, np.arange(len(self.feature))
        features, splits = np.unique(self.feature[~is_leaf]), np.empty(len(ids), _SPLIT)
        ids[is_leaf] = ~ids[is_leaf]
        splits["feature"], splits["threshold"] = features.searchsorted(self.feature), self.threshold
        splits["left"], splits["right"] = ids[np.where(is_leaf, 0, (self.left, self.right))]
        splits["missing_right"] = np.where(self.missing_left, 0, -1)
        return features, ids[self.roots], splits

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
        linked = np.concatenate([self.roots, self.left[splits], self.right[splits]])
        require(np.bincount(linked).max(initial=0) <= 1, "a node has two parents")


@inlined
def _enqueue(
    node: int, rows: int, waiting: Array, leaves: Array, counts: tuple[int, int]
) -> tuple[int, int]:
    """Write to both queues and advance at most one, which avoids an unpredictable branch."""
    for visit in (waiting[np.uint64(counts[0])], leaves[np.uint64(counts[1])]):
        visit.node, visit.rows = node, rows
    return counts[0] + ((rows != 0) & (node >= 0)), counts[1] + ((rows != 0) & (node < 0))


@inlined
def _load_block(columns: Array, rows: Array, features: Array, block: Array, missing: Array) -> None:
    is_run = len(rows) == LANES  # Rows that follow one another are copied several at a time.
    for i in range(1, len(rows)):
        is_run &= rows[i] - rows[i - 1] == 1
    for position, feature in enumerate(features):
        column, values = columns[feature], block[position]
        run = column[rows[0] :]
        if is_run and len(run) >= LANES and len(values) == LANES:
            for i in range(LANES):
                values[i] = run[i]
        else:
            for i in range(np.uint64(len(rows))):
                values[i] = column[rows[i]]
        missing[position] = bits_of_nan(values)


@kernel
def _add_leaves(
    columns: Array,
    rows: Array,
    features: Array,
    roots: Array,
    splits: Array,
    leaf_values: Array,
    block: Array,
    missing: Array,
    waiting: Array,
    leaves: Array,
    sums: Array,
) -> None:
    """Walk all trees level by level, with a block of rows that each node tests at once."""
    for first in range(0, len(rows), LANES):
        block_rows, block_sums = rows[first : first + LANES], sums[first : first + LANES]
        _load_block(columns, block_rows, features, block, missing)
        counts, done = (0, 0), 0
        for root in roots:
            counts = _enqueue(root, ~(-2 << (len(block_rows) - 1)), waiting, leaves, counts)
        while done < counts[0]:
            visit, done = waiting[np.uint64(done)], done + 1
            split, reached = splits[np.uint64(visit.node)], visit.rows
            right = bits_above(block[split.feature], split.threshold)
            right |= missing[split.feature] & split.missing_right
            counts = _enqueue(split.left, reached & ~right, waiting, leaves, counts)
            counts = _enqueue(split.right, reached & right, waiting, leaves, counts)
        for leaf in leaves[: counts[1]]:
            value, reached = leaf_values[np.uint64(~leaf.node)], leaf.rows
            if reached == _EVERY_ROW:  # As in a flood. This loop is vectorised.
                for i in range(len(block_sums)):
                    block_sums[i] += value
                continue
            while reached:
                block_sums[lowest_bit(reached)] += value
                reached &= reached - 1
