"""Scorers that judge a row by the stored points nearest to it."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.distances import nearest, reduce_distances
from nadscan.model.scorer import beyond, require, require_array, require_numbers, require_positive

_LEAST_REACH = 1e-10  # As in scikit-learn, where it keeps a heap of equal points finite.
_ROUNDING = (
    1e-13  # Of a squared distance. Beside such a heap's density, its root would not be small.
)


def _check_points(points: Array, count: int, feature_count: int) -> None:
    require_numbers(points, np.float32, "points", None, feature_count)
    require(isinstance(count, int) and 0 < count <= len(points), "there are too few points")


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The share of attacks among the nearest points."""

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
    """How much denser the nearest points' surroundings are than the row's (Breunig et al.)."""

    points: Array
    reaches: Array  # From each point to the last of its own neighbours.
    densities: Array
    count: int
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        def factors(squared: Array) -> Array:
            places = nearest(squared, self.count)
            near = np.take_along_axis(squared, places, axis=1)
            distances = np.sqrt(near * (near > _ROUNDING))
            reach = np.maximum(distances, self.reaches[places]).mean(axis=1) + _LEAST_REACH
            return np.asarray(self.densities[places].mean(axis=1) * reach)

        return beyond(reduce_distances(columns, rows, self.points, factors), self.limit)

    def check(self, feature_count: int) -> None:
        _check_points(self.points, self.count, feature_count)
        for name, numbers in (("reaches", self.reaches), ("densities", self.densities)):
            require_numbers(numbers, np.float64, name, len(self.points))
        require_positive(min(self.limit, self.densities.min()), "a limit or density")


@dataclass(frozen=True, eq=False)
class Centres:
    """The distance to the nearest centre."""

    points: Array
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        least = reduce_distances(columns, rows, self.points, lambda squared: squared.min(axis=1))
        return beyond(np.sqrt(least.clip(0)), self.limit)

    def check(self, feature_count: int) -> None:
        _check_points(self.points, 1, feature_count)
        require_positive(self.limit, "a limit")
