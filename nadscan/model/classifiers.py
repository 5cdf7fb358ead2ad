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

_MIN_PROBABILITY = 1e-12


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

    def probabilities(self, columns: Array, class_count: int) -> Array:
        scores = self.attack_scores(columns)
        return np.column_stack([1 - scores, scores])

    def check(self, feature_count: int, class_count: int) -> None:
        require(class_count == 2, "a binary model needs two classes")
        require(0 <= self.threshold <= 1, "a threshold is not 0-1")
        self.member.check(feature_count)


@dataclass(frozen=True, eq=False)
class GreedyVote:
    """Asks members in order. A row that none claims gets the likeliest class."""

    members: tuple[Scorer, ...]
    classes: Array  # For each member, an index into the model's classes.
    thresholds: Array
    min_score: float = 0  # Below this, an unclaimed row is normal. Files of format 1 have none.

    def classify(self, columns: Array) -> tuple[Array, Array]:
        """Return each row's class, and the probability from the sub-model that chose it."""
        undecided = np.arange(columns.shape[1])
        classes, scores = np.full(len(undecided), self.classes[0]), np.zeros(len(undecided))
        for member, label, limit in zip(self.members, self.classes, self.thresholds, strict=True):
            probabilities = member.scores(columns, undecided)
            is_claimed = probabilities > limit
            is_best = is_claimed | (probabilities > scores[undecided])
            classes[undecided[is_best]], scores[undecided[is_best]] = label, probabilities[is_best]
            undecided = undecided[~is_claimed]
        classes[undecided[scores[undecided] < self.min_score]] = 0
        return classes, scores

    def attack_scores(self, columns: Array) -> Array:
        """Use the last member for `normal`, as an earlier one may be only a quick prefilter."""
        normal = self.members[np.flatnonzero(self.classes == 0)[-1]]
        return np.asarray(1 - normal.scores(columns, np.arange(columns.shape[1])))

    def probabilities(self, columns: Array, class_count: int) -> Array:
        """Scale the sub-models' own probabilities so that they sum to 1."""
        found, rows = np.zeros((columns.shape[1], class_count)), np.arange(columns.shape[1])
        for label, member in dict(zip(self.classes.tolist(), self.members, strict=True)).items():
            found[:, label] = member.scores(columns, rows).clip(_MIN_PROBABILITY)
        return np.asarray(found / found.sum(axis=1, keepdims=True))

    def check(self, feature_count: int, class_count: int) -> None:
        require(self.members, "a vote has no members")
        require(0 <= self.min_score <= 1, "a threshold is not 0-1")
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
    attacks: GreedyVote  # The other sub-models, which name the attack.
    guard: Scorer  # The novelty detector.
    guard_class: int  # The class of a row that only the novelty detector flags.

    def classify(self, columns: Array) -> tuple[Array, Array]:
        known, novel = self._scores(columns)
        classes = np.where(novel > 0.5, self.guard_class, 0).astype(np.int32)
        attacks = np.flatnonzero(known > 0.5)
        classes[attacks] = self.attacks.classify(columns.take(attacks, axis=1))[0]
        scores = np.maximum(known, novel)
        return classes, np.where(classes > 0, scores, 1 - scores)

    def attack_scores(self, columns: Array) -> Array:
        return np.asarray(np.maximum(*self._scores(columns)))

    def probabilities(self, columns: Array, class_count: int) -> Array:
        known, novel = self._scores(columns)
        found, scores = self.attacks.probabilities(columns, class_count), np.maximum(known, novel)
        found[(known <= 0.5) & (novel > known)] = np.arange(class_count) == self.guard_class
        found *= scores[:, None]
        found[:, 0] = 1 - scores
        return found

    def _scores(self, columns: Array) -> tuple[Array, Array]:
        rows = np.arange(columns.shape[1])
        normal = self.normal.scores(columns, rows)
        # Compare the odds of an attack with the odds at the threshold.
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
    """The novelty detector's input. The last feature is the port, which becomes 1 if it is rare."""

    features: Array  # Indices into the fit's features.
    stand_ins: Array  # The values to impute for unknown ones.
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
    guard: Scorer  # The novelty detector. It scores the rows that the vote calls normal.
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

    def probabilities(self, columns: Array, class_count: int) -> Array:
        """The vote's probability of normal is split between normal and anomaly, by novelty."""
        found = self.vote.probabilities(columns, class_count)
        novel = found[:, 0] * self._novelty(columns, np.arange(columns.shape[1]))
        found[:, 0], found[:, self.guard_class] = found[:, 0] - novel, novel
        return found

    def _novelty(self, columns: Array, rows: Array) -> Array:
        return self.guard.scores(self.outline.of(columns, rows), np.arange(len(rows)))

    def check(self, feature_count: int, class_count: int) -> None:
        is_class = isinstance(self.guard_class, int) and 0 < self.guard_class < class_count
        require(is_class, "a class is unknown")
        self.vote.check(feature_count, class_count)
        self.outline.check(feature_count)
        self.guard.check(len(self.outline.features))
