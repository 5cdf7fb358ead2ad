"""A greedy classifier that fits each member once per fold, and tunes its vote for rare classes."""

import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from nadscan.core.flow import Array
from nadscan.engine.grouping import ranks_in_groups
from nadscan.learning.estimators.base import BinaryClassifier
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.sampling import draw
from nadscan.learning.steps import Steps
from nadscan.model.scorer import logistic

_THRESHOLDS, _PASSES = np.arange(1, 20) / 20, 3
_MIN_GAIN = 1e-3  # In macro F1. A smaller one may be due to chance.


class CrossFitStack(BinaryClassifier):
    """Stacking that gives its out-of-fold probabilities, and averages the members of every fold.

    Parameters
    ----------
    estimators : list of (name, classifier with `predict_proba`)
    folds : int
    refit : bool
        Replace the folds' members by one refit each, as usual, for a smaller and quicker model.
    max_rows : int
        Each member learns from at most this many rows of the larger class, or from `ratio` times
        as many as the smaller has if that is more. The regression sees all rows, and corrects that.
    time_limit_s : float or None
        No further member is fitted once this much time has passed.

    Attributes
    ----------
    estimators_, weights_, bias_ : the members of all folds, and the regression over them.
    out_of_fold_ : each training row's probability, from members that did not learn it.
    """

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        *,
        folds: int = 3,
        refit: bool = False,
        max_rows: int = 3000,
        ratio: int = 4,
        time_limit_s: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.folds = folds
        self.refit = refit
        self.max_rows = max_rows
        self.ratio = ratio
        self.time_limit_s = time_limit_s
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        began, counts = time.monotonic(), np.bincount(labels)
        # Neighbouring rows may be alike, so each fold has a run of each class's rows.
        fold_of = ranks_in_groups(labels) * self.folds // counts[labels]
        samples = [
            self._sample(labels, (fold_of != n) | (counts == 1)[labels]) for n in range(self.folds)
        ]
        self.estimators_, columns = [], []
        for _, member in self.estimators:
            columns.append(np.empty(len(X)))
            for fold, rows in enumerate(samples):
                self.estimators_.append(fitted := clone(member).fit(X[rows], labels[rows]))
                if (is_held_out := fold_of == fold).any():
                    columns[-1][is_held_out] = fitted.predict_proba(X[is_held_out])[:, 1]
            if self.time_limit_s is not None and time.monotonic() - began >= self.time_limit_s:
                break
        regression = LogisticRegression(C=10).fit(inputs := np.column_stack(columns), labels)
        self.out_of_fold_ = regression.predict_proba(inputs)[:, 1]
        self.weights_ = np.repeat(regression.coef_[0], self.folds) / self.folds
        self.bias_ = float(regression.intercept_[0])
        if self.refit:
            rows, self.weights_ = self._sample(labels, labels >= 0), regression.coef_[0]
            members = self.estimators_[:: self.folds]
            self.estimators_ = [clone(one).fit(X[rows], labels[rows]) for one in members]
        return self

    def _sample(self, labels: Array, is_learnt: Array) -> Array:
        rows = np.flatnonzero(is_learnt)
        quota = max(self.max_rows, self.ratio * np.bincount(labels[rows]).min())
        return np.asarray(rows[draw(labels[rows], np.full(2, quota), self.random_state)])

    def _scores(self, X: Array) -> Array:
        columns = np.column_stack([one.predict_proba(X)[:, 1] for one in self.estimators_])
        return logistic(columns @ self.weights_ + self.bias_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(
            get_tags(one).input_tags.allow_nan for _, one in self.estimators
        )
        return tags


class TunedGreedyClassifier(GreedyClassifier):
    """Asks the first class, normal, and then the others from the rarest to the commonest.

    The attacks' thresholds are those with the best macro F1 on the out-of-fold probabilities. That
    of normal stays at `threshold`, so no rare class is bought with false alarms.

    Parameters
    ----------
    estimator : CrossFitStack
    threshold : where the search starts. The parameters for rivals and validation do not apply.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, labels = self._validate_fit(X, y)
        count = len(self.classes_)
        targets = [(labels == label).astype(np.int8) for label in range(count)]
        jobs = [(clone(self.estimator).fit, X, target) for target in targets]
        self.estimators_ = self._for_each_class(jobs, Steps(count), "fitted")
        self.order_ = np.append(0, 1 + np.bincount(labels)[1:].argsort(stable=True))
        self.choices_, self.thresholds_ = (
            np.zeros(count, np.intp),
            np.full(count, self.threshold, np.float64),
        )
        self._tune(np.column_stack([one.out_of_fold_ for one in self.estimators_]), labels)
        return self

    def _tune(self, probabilities: Array, labels: Array) -> None:
        """Try one threshold at a time. The rows that normal claims never change."""
        count, is_open = len(self.classes_), probabilities[:, 0] <= self.thresholds_[0]
        claimed = np.bincount(labels[~is_open] * count, minlength=count**2)
        probabilities, labels = probabilities[is_open], labels[is_open]

        def cells_at(label: int, threshold: float) -> Array:
            self.thresholds_[label] = threshold
            return np.asarray(labels * count + self._winners(probabilities))

        def macro_f1(cells: Array) -> float:
            matrix = (claimed + np.bincount(cells, minlength=count**2)).reshape(count, count)
            return float(np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1))))

        for label in np.tile(self.order_[1:], _PASSES).tolist():
            tried, own = np.append(self.thresholds_[label], _THRESHOLDS), probabilities[:, label]
            if_claimed, otherwise = cells_at(label, -1), cells_at(label, 1)
            scores = np.array([macro_f1(np.where(own > t, if_claimed, otherwise)) for t in tried])
            scores[0] += _MIN_GAIN
            self.thresholds_[label] = tried[scores.argmax()]
