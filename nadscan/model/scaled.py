"""A scorer that reads some of the features, brought to a common scale."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import Scorer, require_features, require_numbers


@dataclass(frozen=True, eq=False)
class Scaled:
    member: Scorer
    features: Array  # For each feature of the member, its place among all.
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
