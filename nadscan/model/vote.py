"""A vote among scorers: by a majority, by any one of them, or by any number between."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import Scorer, require


@dataclass(frozen=True, eq=False)
class Vote:
    members: tuple[Scorer, ...]
    needed: int

    def scores(self, columns: Array, rows: Array) -> Array:
        """The score of the last member needed, which passes a half just when enough of them do."""
        each = [member.scores(columns, rows) for member in self.members]
        return np.asarray(np.sort(each, axis=0)[-self.needed])

    def check(self, feature_count: int) -> None:
        possible = isinstance(self.needed, int) and 0 < self.needed <= len(self.members)
        require(possible, "a vote needs more members than it has, or none")
        for member in self.members:
            member.check(feature_count)
