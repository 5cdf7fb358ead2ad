"""A single scorer's yes or no, as the classes `normal` and `attack`."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import Scorer, require


@dataclass(frozen=True, eq=False)
class Binary:
    member: Scorer
    threshold: float

    def classify(self, columns: Array) -> tuple[Array, Array]:
        scores = self.suspicion(columns)
        is_attack = scores > self.threshold
        return is_attack.astype(np.int32), np.where(is_attack, scores, 1 - scores)

    def suspicion(self, columns: Array) -> Array:
        return self.member.scores(columns, np.arange(columns.shape[1]))

    def check(self, feature_count: int, class_count: int) -> None:
        require(class_count == 2, "a binary model has other than two classes")
        require(0 <= self.threshold <= 1, "a threshold is not 0-1")
        self.member.check(feature_count)
