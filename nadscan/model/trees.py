"""Decision trees from any library, in one array form, and the kernel that walks them."""

from dataclasses import dataclass

import numpy as np

from nadscan.compiled import kernel
from nadscan.flow import Array
from nadscan.model.scorer import logistic, require, require_array

LEAF = -1

_NODE = np.dtype(
    [("feature", "i4"), ("threshold", "f4"), ("left", "i4"), ("right", "i4"), ("missing", "i4")]
)
_BLOCK_ROWS = 128  # Few enough that their features stay in the cache from one tree to the next.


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
        nodes = np.empty(len(self.feature), _NODE)
        for field in ("feature", "threshold", "left", "right"):
            nodes[field] = getattr(self, field)
        nodes["missing"] = np.where(self.missing_left, self.left, self.right)
        sums = np.full(len(rows), self.bias, np.float64)
        _add_leaves(columns, rows, self.roots, nodes, self.value, sums)
        return logistic(sums) if self.is_margin else sums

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
    columns: Array, rows: Array, roots: Array, nodes: Array, leaf_values: Array, sums: Array
) -> None:
    for first in range(0, len(rows), _BLOCK_ROWS):
        for root in roots:
            for place in range(first, min(first + _BLOCK_ROWS, len(rows))):
                row, at = rows[place], root
                node = nodes[at]
                while node.feature != LEAF:
                    value = columns[node.feature, row]
                    if value <= node.threshold:
                        at = node.left
                    elif value > node.threshold:
                        at = node.right
                    else:
                        at = node.missing
                    node = nodes[at]
                sums[place] += leaf_values[at]
