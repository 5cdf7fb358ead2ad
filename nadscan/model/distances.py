"""Distances from rows to stored points, as matrix products in blocks of bounded size."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from nadscan.flow import Array

_THREADS = min(os.cpu_count() or 1, 8)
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
    size = max(_BLOCK_DISTANCES // len(points), _FEWEST_BLOCK_ROWS)

    def reduced(first: int) -> Array:
        block = columns[:, rows[first : first + size]].T.astype(np.float64)
        left = np.column_stack([block, np.sum(block**2, axis=1), np.ones(len(block))])
        return reduce(left @ right)

    # A thread for each block spreads `reduce` over the cores too. BLAS's own threads would wait
    # for each other after every product, which on a busy machine takes longer than the product.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_THREADS) as threads:
        return np.concatenate([np.empty(0), *threads.map(reduced, range(0, len(rows), size))])


def nearest(squared: Array, count: int) -> Array:
    """For each row, the places of its nearest points, in no order."""
    if count == 1:
        return np.asarray(squared.argmin(axis=1)[:, None])
    return np.argpartition(squared, count - 1, axis=1)[:, :count]
