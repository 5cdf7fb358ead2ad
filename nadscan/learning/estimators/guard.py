"""Detect novel rows by their distance from every cluster of the training rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from nadscan.core.flow import Array
from nadscan.model.ensembles import signed_log

HELD_OUT_PARTS = 5
_MAX_ROWS = 100_000
_ROWS_PER_CENTRE = 20
# A centre of fewer distinct rows would make an outlier look normal, and would disclose its values.
_MIN_CLUSTER = 5
_MIN_LIMIT = 1e-3  # This is well above the rounding error of a distance.


class NoveltyGuard(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Flags rows that are far, on a logarithmic scale, from every k-means centre.

    Parameters
    ----------
    n_centres : int
        The maximum number of centres. A small training set gets fewer.
    false_alarm_rate : float
        The last fifth of the rows is held out, and the limit is set to flag at most this share.

    Attributes
    ----------
    centres_ : the cluster centres, on the scale of `signed_log`.
    offset_ : the distance limit, negated like `score_samples`.
    """

    def __init__(
        self, n_centres: int = 1024, *, false_alarm_rate: float = 0.02, random_state: Any = None
    ) -> None:
        self.n_centres = n_centres
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, ensure_min_samples=2)
        random = check_random_state(self.random_state)
        learnt, held_out = (
            part[random.permutation(len(part))[:_MAX_ROWS]]
            for part in np.split(X, [len(X) * (HELD_OUT_PARTS - 1) // HELD_OUT_PARTS])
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
