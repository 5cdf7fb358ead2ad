"""A site's own model: the greedy vote, and a guard for whatever is unlike the site's traffic."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.greedy import GreedyVote
from nadscan.model.scorer import Scorer, require, require_array, require_features, require_numbers


@dataclass(frozen=True, eq=False)
class Outline:
    """A few of a flow's features. The last is its port, which becomes 1 if it is a rare one."""

    features: Array  # Places among all.
    stand_ins: Array  # For unknown values.
    factors: Array
    usual_ports: Array

    def of(self, columns: Array, rows: Array) -> Array:
        chosen = columns[self.features].take(rows, axis=1)
        chosen[-1] = ~np.isin(chosen[-1], self.usual_ports)
        np.copyto(chosen, self.stand_ins[:, None], where=np.isnan(chosen))
        return np.asarray(chosen * self.factors[:, None])

    def check(self, feature_count: int) -> None:
        require_features(self.features, feature_count)
        require_numbers(self.stand_ins, np.float32, "stand_ins", len(self.features))
        require_numbers(self.factors, np.float32, "factors", len(self.features))
        require_array(self.usual_ports, np.float32, "usual_ports")


@dataclass(frozen=True, eq=False)
class Guarded:
    vote: GreedyVote
    outline: Outline
    guard: Scorer  # Reads the outlines of the rows that the vote calls normal.
    guard_class: int

    def classify(self, columns: Array) -> tuple[Array, Array]:
        classes, scores = self.vote.classify(columns)
        normal = np.flatnonzero(classes == 0)
        novelty = self._novelty(columns, normal)
        is_novel = novelty > 0.5
        classes[normal[is_novel]], scores[normal[is_novel]] = self.guard_class, novelty[is_novel]
        return classes, scores

    def suspicion(self, columns: Array) -> Array:
        novelty = self._novelty(columns, np.arange(columns.shape[1]))
        return np.asarray(np.maximum(self.vote.suspicion(columns), novelty))

    def _novelty(self, columns: Array, rows: Array) -> Array:
        return self.guard.scores(self.outline.of(columns, rows), np.arange(len(rows)))

    def check(self, feature_count: int, class_count: int) -> None:
        is_class = isinstance(self.guard_class, int) and 0 < self.guard_class < class_count
        require(is_class, "a class is unknown")
        self.vote.check(feature_count, class_count)
        self.outline.check(feature_count)
        self.guard.check(len(self.outline.features))
