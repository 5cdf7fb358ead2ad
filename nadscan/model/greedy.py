"""The greedy vote: sub-models are asked in turn, and the first that is sure names the class."""

from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.model.scorer import Scorer, require, require_array


@dataclass(frozen=True, eq=False)
class GreedyVote:
    """A row that no member claims gets the class whose member found it likeliest."""

    members: tuple[Scorer, ...]
    classes: Array  # For each member, a place in the model's list of classes.
    thresholds: Array

    def classify(self, columns: Array) -> tuple[Array, Array]:
        """Each row's class, and the probability from the sub-model that named it."""
        undecided = np.arange(columns.shape[1])
        classes, scores = np.full(len(undecided), self.classes[0]), np.zeros(len(undecided))
        for member, label, least in zip(self.members, self.classes, self.thresholds, strict=True):
            probabilities = member.scores(columns, undecided)
            sure = probabilities > least
            leads = sure | (probabilities > scores[undecided])
            classes[undecided[leads]], scores[undecided[leads]] = label, probabilities[leads]
            undecided = undecided[~sure]
        return classes, scores

    def suspicion(self, columns: Array) -> Array:
        """By the last member for `normal`. An earlier one may be only a quick sieve."""
        normal = self.members[np.flatnonzero(self.classes == 0)[-1]]
        return np.asarray(1 - normal.scores(columns, np.arange(columns.shape[1])))

    def check(self, feature_count: int, class_count: int) -> None:
        require(self.members, "a vote has no members")
        require_array(self.classes, np.int32, "classes", len(self.members))
        require_array(self.thresholds, np.float64, "thresholds", len(self.members))
        require(np.all((self.classes >= 0) & (self.classes < class_count)), "a class is unknown")
        require(np.all((self.thresholds >= 0) & (self.thresholds <= 1)), "a threshold is not 0-1")
        for member in self.members:
            member.check(feature_count)
