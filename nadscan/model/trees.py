"""Score with decision trees from any library, which are all held in one array form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import Record, inlined, kernel
from nadscan.model.scorer import logistic, require, require_array

LEAF = -1

_BLOCK_ROWS = 64  # Few enough that their features stay in the cache from one tree to the next.
_TWO = np.uint8(2)  # An unsigned index needs no test for being negative.
# "offset" is where the node's feature begins in a block. The children are left, right and missing.
_NODE = np.dtype([("offset", "u4"), ("threshold", "f4"), ("children", "u4", 3)])
_RANGE = np.dtype([("low", "f4"), ("high", "f4"), ("unknown", "u4")])  # Of a feature in a block.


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
        features, nodes = self._packed
        block = np.zeros(max(len(features), 1) * _BLOCK_ROWS, np.float32)
        current = np.empty(_BLOCK_ROWS, np.uint32)
        rows = rows.astype(np.uint64)
        buffers = block, np.zeros(len(features) + 1, _RANGE), current
        _add_leaves(columns, features, rows, self.roots, nodes, self.value, *buffers, sums)
        return logistic(sums) if self.is_margin else sums

    @cached_property
    def _packed(self) -> tuple[Array, Array]:
        """The features that any node tests, and the nodes.

        A leaf is its own child, so that a row which has reached it can keep stepping with the rest.
        """
        is_leaf, ids = self.feature == LEAF, np.arange(len(self.feature))
        features, nodes = np.unique(self.feature[~is_leaf]), np.empty(len(ids), _NODE)
        children = (self.left, self.right, np.where(self.missing_left, self.left, self.right))
        nodes["offset"] = features.searchsorted(self.feature) * _BLOCK_ROWS
        nodes["threshold"], nodes["children"] = self.threshold, np.where(is_leaf, ids, children).T
        return features, nodes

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


@inlined
def _gather(column: Array, rows: Array, values: Array, span: Record) -> None:
    low, high, unknown = np.float32(np.inf), np.float32(-np.inf), 0
    for i, row in enumerate(rows):
        values[i] = value = column[row]
        low, high = value if value < low else low, value if value > high else high
        unknown += np.isnan(value)
    span.low, span.high, span.unknown = low, high, unknown


@inlined
def _last_shared_node(index: int, nodes: Array, ranges: Array, count: int) -> int:
    """Descend for as long as all `count` rows go the same way. In a flood, that is to a leaf."""
    while True:
        node = nodes[index]
        span = ranges[node.offset // _BLOCK_ROWS]
        child = node.children[2 if span.unknown == count else int(span.low > node.threshold)]
        is_split = span.low <= node.threshold < span.high
        if child == index or is_split or (span.unknown and child != node.children[2]):
            return index
        index = child


@kernel
def _add_leaves(
    columns: Array,
    features: Array,
    rows: Array,
    roots: Array,
    nodes: Array,
    leaf_values: Array,
    block: Array,
    ranges: Array,
    current: Array,
    sums: Array,
) -> None:
    """A block's rows descend together with no branch, so the processor can overlap their steps."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        block_rows = rows[first : first + _BLOCK_ROWS]
        block_sums, block_nodes = sums[first : first + _BLOCK_ROWS], current[: len(block_rows)]
        for position, feature in enumerate(features):
            _gather(columns[feature], block_rows, block[position * _BLOCK_ROWS :], ranges[position])
        for root in roots:
            shared = _last_shared_node(root, nodes, ranges, len(block_rows))
            if nodes[shared].children[0] == shared:
                for i in range(len(block_sums)):
                    block_sums[i] += leaf_values[shared]
                continue
            block_nodes[:] = shared
            moves = 1
            while moves:
                moves = 0
                for i in range(np.uint32(len(block_nodes))):
                    index = block_nodes[i]
                    node = nodes[index]
                    value = block[node.offset + i]
                    branch = np.uint8(value > node.threshold) + _TWO * np.uint8(np.isnan(value))
                    block_nodes[i] = child = node.children[branch]
                    moves |= child ^ index
            for i, index in enumerate(block_nodes):
                block_sums[i] += leaf_values[index]
