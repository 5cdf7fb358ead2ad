"""The greedy multiclass classifier of Pan, Chen and Qian, as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from nadscan.flow import Array


class GreedyClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One binary sub-model per class, asked in order of merit until one is sure.

    The paper leaves two things open. Sub-models are ranked by balanced accuracy, because plain
    accuracy would put first a rare class's sub-model that never says yes. And a row that no
    sub-model claims gets the class with the highest probability.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Cloned for each class, and fitted to tell that class from the rest.
    threshold : float, or one for each class in sorted order
        A sub-model claims a row when its probability is above this.
    validation_folds : int
        One part in this many is held out to rank the sub-models, which are then refitted on all.
    n_jobs : int or None
        Sub-models to fit at once.
    random_state : int or None
        Picks the held-out part.

    Attributes
    ----------
    estimators_, thresholds_ : the sub-models and their thresholds, in the order of `classes_`.
    order_ : places in `classes_`, in the order that the sub-models are asked.
    validation_scores_ : each sub-model's balanced accuracy on the held-out rows.
    validation_rows_, validation_predictions_ : those rows, and the vote on them before the refit.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        threshold: float | Sequence[float] = 0.5,
        validation_folds: int = 4,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.validation_folds = validation_folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a group, such as a network, are held out together or not at all."""
        X, y = validate_data(self, X, y, ensure_all_finite=self._finite)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("GreedyClassifier needs at least two classes, but y has one class")
        self.thresholds_ = np.full(len(self.classes_), self.threshold, np.float64)

        learnt, held_out = self._split(X, labels, groups)
        trial = _probabilities(self._fit_each(X[learnt], labels[learnt]), X[held_out])
        self.validation_scores_ = np.array(
            [
                balanced_accuracy_score(labels[held_out] == label, column > 0.5)
                for label, column in enumerate(trial.T)
            ]
        )
        self.order_ = np.argsort(-self.validation_scores_, kind="stable")
        self.validation_rows_, self.validation_predictions_ = held_out, self._vote(trial)
        self.estimators_ = self._fit_each(X, labels)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite=self._finite)
        return self._vote(_probabilities(self.estimators_, X))

    def _split(self, X: Array, labels: Array, groups: Any) -> tuple[Array, Array]:
        rarest = int(np.bincount(labels).min())
        if rarest < 2:  # Too few to hold any out, so the ranking has to use the training rows.
            return np.arange(len(X)), np.arange(len(X))
        splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
            min(self.validation_folds, rarest), shuffle=True, random_state=self.random_state
        )
        learnt, held_out = next(splitter.split(X, labels, groups))
        return learnt, held_out

    def _fit_each(self, X: Array, labels: Array) -> list[Any]:
        fits = (
            delayed(clone(self.estimator).fit)(X, (labels == label).astype(np.int8))
            for label in range(len(self.classes_))
        )
        return list(Parallel(self.n_jobs, prefer="threads")(fits))

    def _vote(self, probabilities: Array) -> Array:
        sure = (probabilities > self.thresholds_)[:, self.order_]
        likeliest = probabilities[:, self.order_].argmax(axis=1)
        places = self.order_[np.where(sure.any(axis=1), sure.argmax(axis=1), likeliest)]
        return np.asarray(self.classes_[places])

    @property
    def _finite(self) -> bool | str:
        return "allow-nan" if get_tags(self).input_tags.allow_nan else True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags


def _probabilities(estimators: list[Any], X: Array) -> Array:
    return np.column_stack([estimator.predict_proba(X)[:, 1] for estimator in estimators])
