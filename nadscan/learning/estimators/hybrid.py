"""Combine the greedy classifier, for known attacks, with a novelty detector for unknown ones."""

from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import Classifier
from nadscan.learning.estimators.guard import HELD_OUT_PARTS, NoveltyGuard, limit_for
from nadscan.learning.estimators.sampling import last_of_each_class
from nadscan.learning.estimators.search import untuned
from nadscan.learning.names import DEFAULT_FALSE_ALARMS

_MIN_PROBABILITY = 1e-12


class HybridClassifier(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """Flags a row if the sub-model for normal scores it low, or if the novelty detector flags it.

    The first class in sorted order is normal. The last fifth of its rows is held out, and each of
    the two tests is set to flag half of the budget there.

    Parameters
    ----------
    greedy : GreedyClassifier
        Its other sub-models name the attack.
    false_alarm_budget : float
        The maximum share of the held-out normal rows that the two tests may flag together.
    n_centres : int
        The novelty detector's maximum number of centres.
    anomaly_label : label or None
        The label for rows that only the novelty detector flags. With None, sub-models name them.

    Attributes
    ----------
    greedy_, guard_ : the fitted greedy classifier and novelty detector.
    threshold_ : a row is an attack when its probability of being normal is below this.
    """

    def __init__(
        self,
        greedy: Any,
        *,
        false_alarm_budget: float = DEFAULT_FALSE_ALARMS,
        n_centres: int = 1024,
        anomaly_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.greedy = greedy
        self.false_alarm_budget = false_alarm_budget
        self.n_centres = n_centres
        self.anomaly_label = anomaly_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        share = self.false_alarm_budget / 2
        self.guard_ = NoveltyGuard(
            self.n_centres, false_alarm_rate=share, random_state=self.random_state
        ).fit(X[labels == 0])
        held_out = last_of_each_class(labels, HELD_OUT_PARTS) & (labels == 0)
        self.greedy_ = clone(self.greedy).fit(X[~held_out], labels[~held_out])
        limit = limit_for(1 - self._normality(X[held_out]), share)
        self.threshold_ = float(np.clip(1 - limit, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
        return self

    def predict(self, X: Any) -> Array:
        X = self._validate_predict(X)
        is_known, is_novel = self._normality(X) < self.threshold_, self.guard_.predict(X) < 0
        attacks = untuned(self.greedy_).predict(X, without=0)
        names = self.classes_[np.where(is_known | is_novel, attacks, 0)]
        if self.anomaly_label is None:
            return np.asarray(names)
        return np.where(is_novel & ~is_known, self.anomaly_label, names)

    def _normality(self, X: Array) -> Array:
        return np.asarray(untuned(self.greedy_).estimators_[0].predict_proba(X)[:, 1])
