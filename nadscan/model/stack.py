"""Logistic regression over the probabilities of other scorers."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import Scorer, logistic, require, require_array


@dataclass(frozen=True, eq=False)
class Stack:
    members: tuple[Scorer, ...]
    weights: Array
    bias: float

    def scores(self, columns: Array, rows: Array) -> Array:
        margins = np.full(len(rows), self.bias, np.float64)
        for member, weight in zip(self.members, self.weights, strict=True):
            margins += weight * member.scores(columns, rows)
        return logistic(margins)

    def check(self, feature_count: int) -> None:
        require_array(self.weights, np.float64, "weights", len(self.members))
        require(np.isfinite([*self.weights, self.bias]).all(), "a weight is not a number")
        for member in self.members:
            member.check(feature_count)
