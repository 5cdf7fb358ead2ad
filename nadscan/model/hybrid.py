"""The greedy vote behind a novelty guard, each with its own part of a false-alarm budget."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.greedy import GreedyVote
from nadscan.model.scorer import Scorer, beyond, require


@dataclass(frozen=True, eq=False)
class Hybrid:
    normal: Scorer  # The sub-model for normal against the rest.
    threshold: float  # A row is an attack when that sub-model's score is below this.
    attacks: GreedyVote  # Among the other sub-models, to name the attack.
    guard: Scorer
    guard_class: int  # For a row that only the guard flags.

    def classify(self, columns: Array) -> tuple[Array, Array]:
        known, novel = self._scores(columns)
        classes = np.where(novel > 0.5, self.guard_class, 0).astype(np.int32)
        attacks = np.flatnonzero(known > 0.5)
        classes[attacks] = self.attacks.classify(columns.take(attacks, axis=1))[0]
        scores = np.maximum(known, novel)
        return classes, np.where(classes > 0, scores, 1 - scores)

    def suspicion(self, columns: Array) -> Array:
        return np.asarray(np.maximum(*self._scores(columns)))

    def _scores(self, columns: Array) -> tuple[Array, Array]:
        rows = np.arange(columns.shape[1])
        normal = self.normal.scores(columns, rows)
        # The odds of an attack, against their limit.
        known = beyond((1 - normal) * self.threshold, normal * (1 - self.threshold))
        return known, self.guard.scores(columns, rows)

    def check(self, feature_count: int, class_count: int) -> None:
        require(0 < self.threshold < 1, "a threshold is not between 0 and 1")
        require(self.guard_class in range(1, class_count), "a class is unknown")
        self.normal.check(feature_count)
        self.attacks.check(feature_count, class_count)
        self.guard.check(feature_count)
