"""Build the sub-model of Pan, Chen and Qian: three tree ensembles under a logistic regression."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags
from xgboost import XGBClassifier

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import BinaryClassifier


# Each library gets one thread, so that sums have a fixed order and a seed gives the same model.
def xgboost(seed: int, **parameters: Any) -> XGBClassifier:
    return XGBClassifier(n_jobs=1, random_state=seed, **parameters)


def lightgbm(seed: int, **parameters: Any) -> LGBMClassifier:
    return LGBMClassifier(
        deterministic=True,
        force_col_wise=True,
        n_jobs=1,
        verbose=-1,
        random_state=seed,
        **parameters,
    )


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


class HoldOutStack(BinaryClassifier):
    """Stacking with a held-out tenth of the rows in place of cross-validation.

    Each member is fitted once, on the other rows, which takes less than half the time. It suits
    data that is plentiful.

    Parameters
    ----------
    estimators : list of (name, classifier with `predict_proba`)
    """

    def __init__(self, estimators: Sequence[tuple[str, Any]]) -> None:
        self.estimators = estimators

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        is_held_out = np.zeros(len(X), np.bool_)
        for rows in (np.flatnonzero(labels == label) for label in (0, 1)):
            # Neighbouring rows are often alike, so they are held out in blocks.
            is_held_out[np.concatenate(np.array_split(rows, min(len(rows), 100))[::-10])] = True
        is_learnt = ~is_held_out | (np.bincount(labels) == 1)[labels]
        learnt = X[is_learnt], labels[is_learnt]
        self.estimators_ = [clone(member).fit(*learnt) for _, member in self.estimators]
        probabilities = self._probabilities(X[is_held_out])
        # With a tenth of the rows, the usual penalty would keep a rare class from ever being sure.
        self.final_estimator_ = LogisticRegression(C=10).fit(probabilities, labels[is_held_out])
        return self

    def _scores(self, X: Array) -> Array:
        return np.asarray(self.final_estimator_.predict_proba(self._probabilities(X))[:, 1])

    def _probabilities(self, X: Array) -> Array:
        columns = [member.predict_proba(X)[:, 1] for member in self.estimators_]
        return np.column_stack(columns).astype(np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(
            get_tags(m).input_tags.allow_nan for _, m in self.estimators
        )
        return tags
