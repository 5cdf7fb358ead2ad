"""Support vector machines with the radial basis kernel."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.distances import reduce_distances
from nadscan.model.scorer import beyond, logistic, require, require_numbers, require_positive


@dataclass(frozen=True, eq=False)
class KernelMachine:
    vectors: Array
    weights: Array
    gamma: float
    threshold: float
    # The weighted sum is a density of normal rows, which says yes by falling below the threshold.
    is_one_class: bool

    def scores(self, columns: Array, rows: Array) -> Array:
        def weighted_sums(squared: Array) -> Array:
            squared *= -self.gamma
            return np.asarray(np.exp(squared, out=squared) @ self.weights)

        sums = reduce_distances(columns, rows, self.vectors, weighted_sums)
        if self.is_one_class:
            return beyond(self.threshold, sums)
        return logistic(sums - self.threshold)

    def check(self, feature_count: int) -> None:
        require_numbers(self.vectors, np.float32, "vectors", None, feature_count)
        require_numbers(self.weights, np.float64, "weights", len(self.vectors))
        require_positive(self.gamma, "gamma")
        require(np.isfinite(self.threshold), "a threshold is not a number")
        if self.is_one_class:
            require_positive(min(self.threshold, self.weights.min()), "a density")
