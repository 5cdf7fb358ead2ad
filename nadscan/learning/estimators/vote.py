"""Combine classifiers by a vote with any quorum. scikit-learn's own vote needs a majority."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import BinaryClassifier

_log = logging.getLogger(__name__)


class VoteClassifier(BinaryClassifier):
    """Predicts an attack if at least `needed` of the `estimators` say so.

    The score is that of the last member needed: the highest for the any-vote (`needed=1`), and
    the median for a majority.
    """

    def __init__(self, estimators: Sequence[Any], *, needed: int = 1) -> None:
        self.estimators = estimators
        self.needed = needed

    def fit(self, X: Any, y: Any) -> Self:
        if not 0 < self.needed <= len(self.estimators):
            raise ValueError(f"needed must be from 1 to {len(self.estimators)}")
        X, labels = self._validate_fit(X, y)
        self.estimators_ = []
        for estimator in self.estimators:
            self.estimators_.append(clone(estimator).fit(X, labels))
            _log.info(f"member {len(self.estimators_)} of {len(self.estimators)} fitted")
        return self

    def _scores(self, X: Array) -> Array:
        scores = [estimator.predict_proba(X)[:, 1] for estimator in self.estimators_]
        return np.asarray(np.sort(scores, axis=0)[-self.needed])
