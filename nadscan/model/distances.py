"""Scorers based on distances: SVMs, nearest neighbours, cluster centres and Mahalanobis."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from nadscan.core.flow import Array
from nadscan.model.scorer import (
    logistic,
    ratio_score,
    require,
    require_array,
    require_numbers,
    require_positive,
)

_THREADS = min(os.cpu_count() or 1, 8)
_BLOCK_DISTANCES = 1 << 20
_MIN_BLOCK_ROWS = 32  # Below this, reading the points costs more than multiplying by them.
_MIN_REACH = 1e-10  # As in scikit-learn, where it keeps the density of duplicate points finite.
# Smaller squared distances are rounding errors, whose roots would matter beside such a density.
_ROUNDING = 1e-13


def reduce_distances(
    columns: Array, rows: Array, points: Array, reduce: Callable[[Array], Array]
) -> Array:
    """Apply `reduce` to blocks of squared distances to every point, to get one number per row.

    `reduce` may overwrite the block. Rounding can leave a squared distance slightly below zero.
    """
    # |x - p|^2 = [x, |x|^2, 1] . [-2p, 1, |p|^2], so one product gives the whole of it.
    points = points.astype(np.float64)
    right = np.vstack([-2 * points.T, np.ones(len(points)), np.sum(points**2, axis=1)])
    size = max(_BLOCK_DISTANCES // len(points), _MIN_BLOCK_ROWS)

    def reduced(first: int) -> Array:
        block = columns[:, rows[first : first + size]].T.astype(np.float64)
        left = np.column_stack([block, np.sum(block**2, axis=1), np.ones(len(block))])
        return reduce(left @ right)

    # A thread for each block spreads `reduce` over the cores too. BLAS's own threads would wait
    # for each other after every product, which on a busy machine takes longer than the product.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_THREADS) as threads:
        return np.concatenate([np.empty(0), *threads.map(reduced, range(0, len(rows), size))])


def nearest(squared: Array, count: int) -> Array:
    """Return, for each row, the indices of its nearest points, in no particular order."""
    if count == 1:
        return np.asarray(squared.argmin(axis=1)[:, None])
    return np.argpartition(squared, count - 1, axis=1)[:, :count]


@dataclass(frozen=True, eq=False)
class KernelMachine:
    vectors: Array
    weights: Array
    gamma: float
    threshold: float
    # If so, the weighted sum is a density of normal rows, and rows below the threshold are attacks.
    is_one_class: bool

    def scores(self, columns: Array, rows: Array) -> Array:
        def weighted_sums(squared: Array) -> Array:
            squared *= -self.gamma
            return np.asarray(np.exp(squared, out=squared) @ self.weights)

        sums = reduce_distances(columns, rows, self.vectors, weighted_sums)
        if self.is_one_class:
            return ratio_score(self.threshold, sums)
        return logistic(sums - self.threshold)

    def check(self, feature_count: int) -> None:
        require_numbers(self.vectors, np.float32, "vectors", None, feature_count)
        require_numbers(self.weights, np.float64, "weights", len(self.vectors))
        require_positive(self.gamma, "gamma")
        require(np.isfinite(self.threshold), "a threshold is not a number")
        if self.is_one_class:
            require_positive(min(self.threshold, self.weights.min()), "a density")


def _check_points(points: Array, count: int, feature_count: int) -> None:
    require_numbers(points, np.float32, "points", None, feature_count)
    require(isinstance(count, int) and 0 < count <= len(points), "there are too few points")


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Scores a row by the share of attacks among its nearest points."""

    points: Array
    is_attack: Array
    count: int

    def scores(self, columns: Array, rows: Array) -> Array:
        def shares(squared: Array) -> Array:
            return np.asarray(self.is_attack[nearest(squared, self.count)].mean(axis=1))

        return reduce_distances(columns, rows, self.points, shares)

    def check(self, feature_count: int) -> None:
        _check_points(self.points, self.count, feature_count)
        require_array(self.is_attack, np.bool_, "is_attack", len(self.points))


@dataclass(frozen=True, eq=False)
class LocalOutlier:
    """Scores a row by its local outlier factor (Breunig et al.)."""

    points: Array
    reaches: Array  # The distance from each point to its farthest neighbour (k-distance).
    densities: Array
    count: int
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        def factors(squared: Array) -> Array:
            indices = nearest(squared, self.count)
            near = np.take_along_axis(squared, indices, axis=1)
            distances = np.sqrt(near * (near > _ROUNDING))
            reach = np.maximum(distances, self.reaches[indices]).mean(axis=1) + _MIN_REACH
            return np.asarray(self.densities[indices].mean(axis=1) * reach)

        return ratio_score(reduce_distances(columns, rows, self.points, factors), self.limit)

    def check(self, feature_count: int) -> None:
        _check_points(self.points, self.count, feature_count)
        for name, numbers in (("reaches", self.reaches), ("densities", self.densities)):
            require_numbers(numbers, np.float64, name, len(self.points))
        require_positive(min(self.limit, self.densities.min()), "a limit or density")


@dataclass(frozen=True, eq=False)
class Centres:
    """Scores a row by its distance to the nearest centre."""

    points: Array
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        minima = reduce_distances(columns, rows, self.points, lambda squared: squared.min(axis=1))
        return ratio_score(np.sqrt(minima.clip(0)), self.limit)

    def check(self, feature_count: int) -> None:
        _check_points(self.points, 1, feature_count)
        require_positive(self.limit, "a limit")


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    centre: Array
    precision: Array  # The inverse of the covariance.
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        offsets = columns.take(rows, axis=1) - self.centre[:, None]
        return ratio_score(np.sum(self.precision @ offsets * offsets, axis=0).clip(0), self.limit)

    def check(self, feature_count: int) -> None:
        require_numbers(self.centre, np.float64, "centre", feature_count)
        require_numbers(self.precision, np.float64, "precision", feature_count, feature_count)
        require_positive(self.limit, "a limit")
