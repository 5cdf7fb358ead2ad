"""Fit the first paper's classifiers and outlier detectors on a sample of the training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import BinaryClassifier
from nadscan.learning.estimators.sampling import draw, in_proportion
from nadscan.model.scorer import logistic, ratio_score


class OnSample(BinaryClassifier):
    """A classifier that learns from a stratified sample of at most about `rows` rows.

    If the estimator gives margins and no probabilities, the score is the logistic of the margin.
    """

    def __init__(self, estimator: Any, *, rows: int = 20_000, random_state: Any = None) -> None:
        self.estimator = estimator
        self.rows = rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        self.sample_ = in_proportion(labels, self.rows, self.random_state)
        self.estimator_ = clone(self.estimator).fit(X[self.sample_], labels[self.sample_])
        return self

    def _scores(self, X: Array) -> Array:
        if hasattr(self.estimator_, "predict_proba"):
            return np.asarray(self.estimator_.predict_proba(X)[:, 1])
        return logistic(self.estimator_.decision_function(X))


class OneClass(BinaryClassifier):
    """An outlier detector as a classifier. The labels are used only to sample its training rows.

    Parameters
    ----------
    detector : outlier detector with `score_samples` and `offset_`
    rows : int
        The maximum number of rows to learn from.
    attack_share : float
        The share of attacks among them.
    """

    def __init__(
        self,
        detector: Any,
        *,
        rows: int = 20_000,
        attack_share: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.detector = detector
        self.rows = rows
        self.attack_share = attack_share
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        shares = np.array([1 - self.attack_share, self.attack_share])
        rows = min(self.rows, np.sum(labels == 0) / shares[0])
        self.sample_ = draw(labels, np.rint(rows * shares).astype(int), self.random_state)
        self.detector_ = clone(self.detector).fit(X[self.sample_].astype(np.float64))
        return self

    def _scores(self, X: Array) -> Array:
        # Most detectors negate a distance. The one-class SVM gives a density, which is positive.
        normality = self.detector_.score_samples(X.astype(np.float64))
        limit = np.ravel(self.detector_.offset_)[0]
        if limit > 0:
            return ratio_score(limit, normality)
        return ratio_score(-normality.clip(max=0), -limit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
