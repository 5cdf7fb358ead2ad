"""The greedy multiclass classifier of Pan, Chen and Qian, and a variant for rare classes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold
from sklearn.utils.parallel import Parallel, delayed

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import Classifier
from nadscan.learning.estimators.sampling import last_of_each_class
from nadscan.learning.steps import Steps

_THRESHOLDS, _PASSES = np.arange(1, 20) / 20, 3
_MIN_GAIN = 1e-3  # In macro F1. A smaller one may be due to chance.


@dataclass(eq=False, repr=False)
class OrderedVote(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """One binary sub-model per class, asked in turn until one passes its threshold.

    A row that no sub-model claims gets the class with the highest probability. `estimators_` and
    `thresholds_` follow `classes_`. `order_` has their indices in the order that they are asked.
    """

    estimator: Any  # Has `predict_proba`. A clone learns to tell each class from the rest.
    _: KW_ONLY
    threshold: float | Sequence[float] = 0.5  # One for all classes, or one for each.
    n_jobs: int | None = None  # The number of sub-models to fit at once.
    verbose: bool = True  # Whether to log each sub-model, with the time that is left.

    def predict(self, X: Any, *, without: Any = None) -> Array:
        """The class `without`, if one is given, takes no part in the vote."""
        X = self._validate_predict(X)
        probabilities = np.column_stack([sub.predict_proba(X)[:, 1] for sub in self.estimators_])
        if without is not None:
            probabilities[:, self.classes_ == without] = -1
        return np.asarray(self.classes_[self.winners(probabilities)])

    def winners(self, probabilities: Array) -> Array:
        """Return each row's index into `classes_`, given a column of probabilities for each."""
        sure = (probabilities > self.thresholds_)[:, self.order_]
        likeliest = probabilities[:, self.order_].argmax(axis=1)
        return np.asarray(self.order_[np.where(sure.any(axis=1), sure.argmax(axis=1), likeliest)])

    def _for_each_class(
        self, fit: Callable[[int, Array], Any], labels: Array, steps: Steps, done: str
    ) -> list[Any]:
        """Call `fit` with each class's index, and a target that is 1 for that class's rows."""
        count, results = len(self.classes_), []
        jobs = (delayed(fit)(label, (labels == label).astype(np.int8)) for label in range(count))
        for result in Parallel(self.n_jobs, prefer="threads", return_as="generator")(jobs):
            results.append(result)
            if self.verbose:
                steps.log(f"sub-model {len(results)} of {count} {done}")
        return results

    def _members(self) -> Sequence[Any]:
        return [self.estimator]


@dataclass(eq=False, repr=False, kw_only=True)
class GreedyClassifier(OrderedVote):
    """Asks the sub-models from best to worst, by their scores on held-out rows.

    The paper does not name the score. It is balanced accuracy here, because plain accuracy would
    put first a rare class's sub-model that never says yes.

    `validation_scores_` has those scores, and `validation_probabilities_` each sub-model's
    probabilities for the `validation_rows_`. `choices_` is 0 for a class that uses `estimator`, and
    1, 2, ... for one that uses a rival.
    """

    # The paper's Algorithm 3.1 tries these in turn for each class, and keeps the best.
    rivals: Sequence[Any] = ()
    time_limit_s: float | None = None  # No further rival is tried once a class has taken this long.
    # One part in this many is held out, and the sub-models are then refitted on all rows. Without
    # groups it is the last part of each class's rows. With groups, every part is held out in turn.
    validation_folds: int = 4
    random_state: int | None = None  # Picks the groups that are held out together.

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a group, such as a network, are held out together or not at all."""
        X, labels = self._validate_fit(X, y)
        self.thresholds_ = np.full(len(self.classes_), self.threshold, np.float64)
        splits, steps = self._splits(X, labels, groups), Steps(2 * len(self.classes_))
        self.validation_rows_ = np.concatenate([held_out for _, held_out in splits])
        folds = [(learnt, X[learnt], X[held_out]) for learnt, held_out in splits]

        def choose(label: int, target: Array) -> tuple[int, float, Array]:
            began, trials = time.monotonic(), []
            for index, candidate in enumerate(self._members()):
                by_fold = [
                    clone(candidate).fit(learnt_X, target[learnt]).predict_proba(held_out_X)[:, 1]
                    for learnt, learnt_X, held_out_X in folds
                ]
                probabilities = np.concatenate(by_fold)
                score = balanced_accuracy_score(target[self.validation_rows_], probabilities > 0.5)
                trials.append((index, score, probabilities))
                if self.time_limit_s is not None and time.monotonic() - began >= self.time_limit_s:
                    break
            return max(trials, key=itemgetter(1))  # The earliest wins a tie.

        def refit(label: int, target: Array) -> Any:
            return clone(self._members()[self.choices_[label]]).fit(X, target)

        best = self._for_each_class(choose, labels, steps, "chosen")
        folds.clear()
        self.choices_, self.validation_scores_, by_class = map(np.array, zip(*best, strict=True))
        self.order_ = np.argsort(-self.validation_scores_, kind="stable")
        self.validation_probabilities_ = by_class.T
        self.estimators_ = self._for_each_class(refit, labels, steps, "refitted")
        return self

    def _splits(self, X: Array, labels: Array, groups: Any) -> list[tuple[Array, Array]]:
        if np.bincount(labels).min() < 2:  # Too few to hold any out: rank on the training rows.
            return [(np.arange(len(X)), np.arange(len(X)))]
        if groups is None:
            is_held_out = last_of_each_class(labels, self.validation_folds)
            return [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))]
        count = min(self.validation_folds, len(np.unique(groups)))
        splitter = GroupKFold(count, shuffle=True, random_state=self.random_state)
        return list(splitter.split(X, labels, groups))

    def _members(self) -> Sequence[Any]:
        return [self.estimator, *self.rivals]


class TunedGreedyClassifier(OrderedVote):
    """Asks the first class, normal, and then the others from the rarest to the commonest.

    `estimator` must be a `CrossFitStack`. The attacks get the thresholds with the best macro F1 out
    of fold. That of normal stays at `threshold`, so that tuning adds no false alarms.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        self.thresholds_ = np.full(len(self.classes_), self.threshold, np.float64)

        def fit_one(label: int, target: Array) -> Any:
            return clone(self.estimator).fit(X, target)

        steps = Steps(len(self.classes_))
        self.estimators_ = self._for_each_class(fit_one, labels, steps, "fitted")
        self.order_ = np.append(0, 1 + np.bincount(labels)[1:].argsort(stable=True))
        self._tune(np.column_stack([sub.out_of_fold_ for sub in self.estimators_]), labels)
        return self

    def _tune(self, probabilities: Array, labels: Array) -> None:
        """Try one threshold at a time. The rows that normal claims never change."""
        count, is_open = len(self.classes_), probabilities[:, 0] <= self.thresholds_[0]
        claimed = np.bincount(labels[~is_open] * count, minlength=count**2)
        probabilities, labels = probabilities[is_open], labels[is_open]

        def cells_at(label: int, threshold: float) -> Array:
            self.thresholds_[label] = threshold
            return np.asarray(labels * count + self.winners(probabilities))

        def macro_f1(cells: Array) -> float:
            matrix = (claimed + np.bincount(cells, minlength=count**2)).reshape(count, count)
            return float(np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))))

        for label in np.tile(self.order_[1:], _PASSES).tolist():
            tried, own = np.append(self.thresholds_[label], _THRESHOLDS), probabilities[:, label]
            if_claimed, otherwise = cells_at(label, -1), cells_at(label, 1)
            scores = np.array([macro_f1(np.where(own > t, if_claimed, otherwise)) for t in tried])
            scores[0] += _MIN_GAIN
            self.thresholds_[label] = tried[scores.argmax()]
