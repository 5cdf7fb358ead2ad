"""The squared Mahalanobis distance from one centre."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import beyond, require_numbers, require_positive


@dataclass(frozen=True, eq=False)
class Ellipse:
    centre: Array
    precision: Array  # The inverse of the covariance.
    limit: float

    def scores(self, columns: Array, rows: Array) -> Array:
        offsets = columns.take(rows, axis=1) - self.centre[:, None]
        return beyond(np.sum(self.precision @ offsets * offsets, axis=0).clip(0), self.limit)

    def check(self, feature_count: int) -> None:
        require_numbers(self.centre, np.float64, "centre", feature_count)
        require_numbers(self.precision, np.float64, "precision", feature_count, feature_count)
        require_positive(self.limit, "a limit")
