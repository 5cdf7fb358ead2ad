"""Classifiers, which turn the scores of binary scorers into one class for each row."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.scorer import (
    Scorer,
    ratio_score,
    require,
    require_array,
    require_features,
    require_numbers,
)


@dataclass(frozen=True, eq=False)
class Binary:
    member: Scorer
    threshold: float

    def classify(self, columns: Array) -> tuple[Array, Array]:
        scores = self.attack_scores(columns)
        is_attack = scores > self.threshold
        return is_attack.astype(np.int32), np.where(is_attack, scores, 1 - scores)

    def attack_scores(self, columns: Array) -> Array:
        return self.member.scores(columns, np.arange(columns.shape[1]))

    def check(self, feature_count: int, class_count: int) -> None:
        require(class_count == 2, "a binary model has other than two classes")
        require(0 <= self.threshold <= 1, "a threshold is not 0-1")
        self.member.check(feature_count)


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

    def attack_scores(self, columns: Array) -> Array:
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

    def attack_scores(self, columns: Array) -> Array:
        return np.asarray(np.maximum(*self._scores(columns)))

    def _scores(self, columns: Array) -> tuple[Array, Array]:
        rows = np.arange(columns.shape[1])
        normal = self.normal.scores(columns, rows)
        # The odds of an attack, against their limit.
        known = ratio_score((1 - normal) * self.threshold, normal * (1 - self.threshold))
        return known, self.guard.scores(columns, rows)

    def check(self, feature_count: int, class_count: int) -> None:
        require(0 < self.threshold < 1, "a threshold is not between 0 and 1")
        require(self.guard_class in range(1, class_count), "a class is unknown")
        self.normal.check(feature_count)
        self.attacks.check(feature_count, class_count)
        self.guard.check(feature_count)


@dataclass(frozen=True, eq=False)
class NoveltyFeatures:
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
class VoteWithNovelty:
    vote: GreedyVote
    outline: NoveltyFeatures
    guard: Scorer  # Reads the outlines of the rows that the vote calls normal.
    guard_class: int

    def classify(self, columns: Array) -> tuple[Array, Array]:
        classes, scores = self.vote.classify(columns)
        normal = np.flatnonzero(classes == 0)
        novelty = self._novelty(columns, normal)
        is_novel = novelty > 0.5
        classes[normal[is_novel]], scores[normal[is_novel]] = self.guard_class, novelty[is_novel]
        return classes, scores

    def attack_scores(self, columns: Array) -> Array:
        novelty = self._novelty(columns, np.arange(columns.shape[1]))
        return np.asarray(np.maximum(self.vote.attack_scores(columns), novelty))

    def _novelty(self, columns: Array, rows: Array) -> Array:
        return self.guard.scores(self.outline.of(columns, rows), np.arange(len(rows)))

    def check(self, feature_count: int, class_count: int) -> None:
        is_class = isinstance(self.guard_class, int) and 0 < self.guard_class < class_count
        require(is_class, "a class is unknown")
        self.vote.check(feature_count, class_count)
        self.outline.check(feature_count)
        self.guard.check(len(self.outline.features))
