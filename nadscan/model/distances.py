"""Distances from rows to stored points, as matrix products in blocks of bounded size."""

from collections.abc import Callable

import numpy as np

from nadscan.flow import Array

_BLOCK_DISTANCES = 1 << 20
_FEWEST_BLOCK_ROWS = 32  # Below this, reading the points costs more than multiplying by them.


def reduce_distances(
    columns: Array, rows: Array, points: Array, reduce: Callable[[Array], Array]
) -> Array:
    """`reduce` turns some rows' squared distances to every point into one number for each row.

    It may overwrite them. Rounding can leave a squared distance slightly below zero.
    """
    # |x - p|^2 = [x, |x|^2, 1] . [-2p, 1, |p|^2], so one product gives the whole of it.
    points = points.astype(np.float64)
    right = np.vstack([-2 * points.T, np.ones(len(points)), np.sum(points**2, axis=1)])
    reduced = np.empty(len(rows))
    size = max(_BLOCK_DISTANCES // len(points), _FEWEST_BLOCK_ROWS)
    for first in range(0, len(rows), size):
        block = columns[:, rows[first : first + size]].T.astype(np.float64)
        left = np.column_stack([block, np.sum(block**2, axis=1), np.ones(len(block))])
        reduced[first : first + size] = reduce(left @ right)
    return reduced


def nearest(squared: Array, count: int) -> Array:
    """For each row, the places of its nearest points, in no order."""
    if count == 1:
        return np.asarray(squared.argmin(axis=1)[:, None])
    return np.argpartition(squared, count - 1, axis=1)[:, :count]
