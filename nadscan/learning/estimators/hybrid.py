"""A novelty detector for unknown attacks, and its combination with the greedy classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, OutlierMixin, clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import Classifier
from nadscan.learning.estimators.sampling import last_of_each_class
from nadscan.learning.estimators.wrappers import untuned
from nadscan.learning.names import DEFAULT_FALSE_ALARMS
from nadscan.model.ensembles import signed_log

_HELD_OUT_PARTS = 5
_MAX_ROWS = 100_000
_ROWS_PER_CENTRE = 20
# A centre of fewer distinct rows would make an outlier look normal, and would disclose its values.
_MIN_CLUSTER = 5
_MIN_LIMIT = 1e-3  # This is well above the rounding error of a distance.
_MIN_PROBABILITY = 1e-12


@dataclass(eq=False, repr=False)
class NoveltyGuard(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Flags rows that are far, on a logarithmic scale, from every k-means centre.

    `centres_` are on the scale of `signed_log`. `offset_` is the distance limit, negated.
    """

    n_centres: int = 1024  # A small training set gets fewer.
    _: KW_ONLY
    false_alarm_rate: float = 0.02  # The limit flags at most this share of the held-out last fifth.
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, ensure_min_samples=2)
        random = check_random_state(self.random_state)
        learnt, held_out = (
            part[random.permutation(len(part))[:_MAX_ROWS]]
            for part in np.split(X, [len(X) * (_HELD_OUT_PARTS - 1) // _HELD_OUT_PARTS])
        )
        points = np.unique(signed_log(learnt), axis=0)
        count = int(np.clip(len(points) // _ROWS_PER_CENTRE, 1, self.n_centres))
        # Threads would sum in no fixed order, and a seed must always give the same model.
        with threadpool_limits(1):
            k_means = MiniBatchKMeans(count, batch_size=4096, random_state=random)
            labels = k_means.fit_predict(points)
        sizes = np.bincount(labels)
        kept = np.flatnonzero(sizes >= min(_MIN_CLUSTER, sizes.max()))
        self.centres_ = np.array([points[labels == k].mean(axis=0) for k in kept], np.float32)
        limit = limit_for(self._distances(held_out), self.false_alarm_rate)
        self.offset_ = -max(limit, _MIN_LIMIT)
        return self

    def score_samples(self, X: Any) -> Array:
        check_is_fitted(self)
        return -self._distances(validate_data(self, X, reset=False))

    def decision_function(self, X: Any) -> Array:
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _distances(self, X: Array) -> Array:
        points, centres = signed_log(X).astype(np.float64), self.centres_.astype(np.float64)
        return np.asarray(pairwise_distances_argmin_min(points, centres)[1])


def limit_for(values: Array, share: float) -> float:
    """Return a limit that at most this share of the values exceeds.

    It lies between two values, so that rounding cannot push many equal values over it.
    """
    last = np.quantile(values, 1 - share, method="higher")
    margin = 1e-4 * abs(last)
    above = values[values > last + margin]
    return float((last + above.min()) / 2 if len(above) else last + margin)


@dataclass(eq=False, repr=False)
class HybridClassifier(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """Flags a row if its probability of being normal is below `threshold_`, or if it is novel.

    The first class in sorted order is normal. The last fifth of its rows is held out, and each of
    the two tests is set to flag half of the budget there.
    """

    greedy: Any  # An `OrderedVote`, whose other sub-models name the attack.
    _: KW_ONLY
    false_alarm_budget: float = DEFAULT_FALSE_ALARMS
    anomaly_label: Any = None  # For rows that are only novel. With None, the sub-models name them.
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        share = self.false_alarm_budget / 2
        guard = NoveltyGuard(false_alarm_rate=share, random_state=self.random_state)
        self.guard_ = guard.fit(X[labels == 0])
        held_out = last_of_each_class(labels, _HELD_OUT_PARTS) & (labels == 0)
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
