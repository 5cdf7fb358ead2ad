"""Preprocess rows as the first paper does: select 45 features and min-max scale them."""

import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from nadscan.core.flow import Array
from nadscan.learning.estimators.sampling import in_proportion

_RANKING_ROWS = 200_000
_LIBLINEAR = threading.Lock()  # liblinear has one random generator for the whole process.


@dataclass(eq=False, repr=False)
class ScaledSelection(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the best numeric and one-hot columns, each scaled to 0-1 over the training rows.

    `features_` has the indices of the columns kept, and `scaler_` is their MinMaxScaler.
    """

    one_hot: Sequence[int] = ()  # The indices of the one-hot columns.
    _: KW_ONLY
    numeric_count: int = 15  # Ranked by weight in an L1-penalised logistic regression.
    one_hot_count: int = 30  # Ranked by mutual information with the class.
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        labels = np.unique(y, return_inverse=True)[1]
        sample = in_proportion(labels, _RANKING_ROWS, self.random_state)
        rows, is_attack = X[sample], labels[sample] > 0
        one_hot = np.array(self.one_hot, np.intp)
        numeric = np.setdiff1d(np.arange(X.shape[1]), one_hot)
        if len(numeric) > self.numeric_count:
            l1 = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=self.random_state)
            with _LIBLINEAR:
                l1.fit(MinMaxScaler().fit_transform(rows[:, numeric]), is_attack)
            numeric = _best(numeric, np.abs(l1.coef_[0]), self.numeric_count)
        if len(one_hot) > self.one_hot_count:
            scores = mutual_info_classif(rows[:, one_hot] > 0, is_attack, discrete_features=True)
            one_hot = _best(one_hot, scores, self.one_hot_count)
        self.features_ = np.union1d(numeric, one_hot)
        self.scaler_ = MinMaxScaler().fit(X[:, self.features_])
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        return np.asarray(self.scaler_.transform(X[:, self.features_]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _best(columns: Array, scores: Array, count: int) -> Array:
    return np.asarray(columns[np.argsort(-scores, kind="stable")[:count]])
