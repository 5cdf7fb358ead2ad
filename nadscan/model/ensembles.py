"""Scorers that are built on other scorers: stacking, voting and feature scaling."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.scorer import (
    Scorer,
    logistic,
    require,
    require_array,
    require_features,
    require_numbers,
)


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


@dataclass(frozen=True, eq=False)
class Vote:
    members: tuple[Scorer, ...]
    needed: int

    def scores(self, columns: Array, rows: Array) -> Array:
        """Return the `needed`-th highest score, which passes 0.5 only if that many members do."""
        scores = [member.scores(columns, rows) for member in self.members]
        return np.asarray(np.sort(scores, axis=0)[-self.needed])

    def check(self, feature_count: int) -> None:
        possible = isinstance(self.needed, int) and 0 < self.needed <= len(self.members)
        require(possible, "a vote needs more members than it has, or none")
        for member in self.members:
            member.check(feature_count)


@dataclass(frozen=True, eq=False)
class Scaled:
    member: Scorer
    features: Array  # For each feature of the member, its row in `columns`.
    takes_log: bool  # Whether `signed_log` comes first.
    factors: Array
    offsets: Array

    def scores(self, columns: Array, rows: Array) -> Array:
        chosen = columns[self.features].take(rows, axis=1)
        if self.takes_log:
            chosen = signed_log(chosen)
        scaled = chosen * self.factors[:, None] + self.offsets[:, None]
        return self.member.scores(scaled, np.arange(len(rows)))

    def check(self, feature_count: int) -> None:
        require_features(self.features, feature_count)
        for name, numbers in (("factors", self.factors), ("offsets", self.offsets)):
            require_numbers(numbers, np.float32, name, len(self.features))
        self.member.check(len(self.features))


def signed_log(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))
