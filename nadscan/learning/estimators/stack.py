"""Build the sub-model of Pan, Chen and Qian: three tree ensembles under a logistic regression."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from nadscan.core.flow import Array
from nadscan.engine.grouping import ranks_in_groups
from nadscan.learning.estimators.base import BinaryClassifier
from nadscan.learning.estimators.sampling import draw
from nadscan.model.scorer import logistic


# Each library gets one thread, so that sums have a fixed order and a seed gives the same model.
def xgboost(seed: int, **parameters: Any) -> XGBClassifier:
    return XGBClassifier(n_jobs=1, random_state=seed, **parameters)


def lightgbm(seed: int, **parameters: Any) -> LGBMClassifier:
    parameters |= {"deterministic": True, "force_col_wise": True}
    return LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed, **parameters)


def tree_stack(seed: int) -> StackingClassifier:
    """The paper gives no sizes. These were chosen by recall on attack types that were held out."""
    return _stacked(
        xgboost(seed, n_estimators=60, learning_rate=0.2, colsample_bynode=0.5, max_bin=128),
        RandomForestClassifier(30, max_samples=0.3, random_state=seed),
        lightgbm(seed, reg_lambda=1, colsample_bytree=0.5, max_bin=127),
    )


def light_tree_stack(seed: int) -> StackingClassifier:
    """Build a smaller stack for the default model, which runs on every flow of every scan."""
    return _stacked(
        xgboost(
            seed,
            n_estimators=30,
            max_depth=10,
            learning_rate=0.3,
            colsample_bytree=0.6,
            min_child_weight=3,
            max_bin=128,
        ),
        RandomForestClassifier(
            n_estimators=8,
            max_leaf_nodes=600,
            min_samples_leaf=3,
            max_features=0.15,
            max_samples=0.2,
            random_state=seed,
        ),
        lightgbm(
            seed,
            n_estimators=30,
            max_depth=12,
            num_leaves=127,
            learning_rate=0.25,
            reg_lambda=5,
            colsample_bytree=0.6,
            max_bin=127,
        ),
    )


def _stacked(*members: Any) -> StackingClassifier:
    """The regression, L2 by default, is fitted on the members' out-of-fold probabilities."""
    named = list(zip(("xgboost", "forest", "lightgbm"), members, strict=True))
    return StackingClassifier(named, LogisticRegression(), cv=2, stack_method="predict_proba")


@dataclass(eq=False, repr=False)
class _Stack(BinaryClassifier):
    """A logistic regression, `weights_` and `bias_`, over the probabilities of its members."""

    estimators: Sequence[tuple[str, Any]]  # Names, and classifiers with `predict_proba`.

    def _fit_regression(self, probabilities: Array, labels: Array) -> None:
        # With the default penalty, a rare class would never get a high probability.
        self.regression_ = LogisticRegression(C=10).fit(probabilities, labels)
        self.weights_, self.bias_ = self.regression_.coef_[0], float(self.regression_.intercept_[0])

    def _probabilities(self, X: Array) -> Array:
        columns = [member.predict_proba(X)[:, 1] for member in self.estimators_]
        return np.column_stack(columns).astype(np.float64)

    def _members(self) -> Sequence[Any]:
        return [member for _, member in self.estimators]


class HoldOutStack(_Stack):
    """Stacking with a held-out tenth of the rows in place of cross-validation.

    Each member is fitted once, which takes less than half the time but needs plenty of rows.
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        is_held_out = np.zeros(len(X), np.bool_)
        for rows in (np.flatnonzero(labels == label) for label in (0, 1)):
            # Neighbouring rows are often alike, so they are held out in blocks.
            is_held_out[np.concatenate(np.array_split(rows, min(len(rows), 100))[::-10])] = True
        is_learnt = ~is_held_out | (np.bincount(labels) == 1)[labels]
        learnt = X[is_learnt], labels[is_learnt]
        self.estimators_ = [clone(member).fit(*learnt) for member in self._members()]
        self._fit_regression(self._probabilities(X[is_held_out]), labels[is_held_out])
        return self

    def _scores(self, X: Array) -> Array:
        return np.asarray(self.regression_.predict_proba(self._probabilities(X))[:, 1])


@dataclass(eq=False, repr=False, kw_only=True)
class CrossFitStack(_Stack):
    """Stacking that averages the members of every fold.

    `out_of_fold_` has each training row's probability, from members that did not learn it.
    """

    folds: int = 3
    refit: bool = False  # Refit each member on all folds instead, for a smaller and quicker model.
    # A member learns from at most `max_rows` rows of the larger class, or from `ratio` times as
    # many as the smaller has if that is more. The regression sees all rows, and corrects the bias.
    max_rows: int = 3000
    ratio: int = 4
    time_limit_s: float | None = None  # No further member is fitted after this much time.
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        began, counts = time.monotonic(), np.bincount(labels)
        # Neighbouring rows may be alike, so each fold has a run of each class's rows.
        fold_of = ranks_in_groups(labels) * self.folds // counts[labels]
        is_alone = counts[labels] == 1
        samples = [self._sample(labels, (fold_of != n) | is_alone) for n in range(self.folds)]
        self.estimators_, columns = [], []
        for member in self._members():
            columns.append(np.empty(len(X)))
            for fold, rows in enumerate(samples):
                self.estimators_.append(fitted := clone(member).fit(X[rows], labels[rows]))
                if (is_held_out := fold_of == fold).any():
                    columns[-1][is_held_out] = fitted.predict_proba(X[is_held_out])[:, 1]
            if self.time_limit_s is not None and time.monotonic() - began >= self.time_limit_s:
                break
        self._fit_regression(inputs := np.column_stack(columns), labels)
        self.out_of_fold_ = self.regression_.predict_proba(inputs)[:, 1]
        if self.refit:
            rows, members = self._sample(labels, labels >= 0), self.estimators_[:: self.folds]
            self.estimators_ = [clone(member).fit(X[rows], labels[rows]) for member in members]
        else:
            self.weights_ = np.repeat(self.weights_, self.folds) / self.folds
        return self

    def _sample(self, labels: Array, is_learnt: Array) -> Array:
        rows = np.flatnonzero(is_learnt)
        quota = max(self.max_rows, self.ratio * np.bincount(labels[rows]).min())
        return np.asarray(rows[draw(labels[rows], np.full(2, quota), self.random_state)])

    def _scores(self, X: Array) -> Array:
        return logistic(self._probabilities(X) @ self.weights_ + self.bias_)
