"""Estimators that wrap others, to sample their rows, put them to a vote or tune them."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.utils.metaestimators import available_if

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import BinaryClassifier, Classifier
from nadscan.learning.estimators.sampling import draw, in_proportion
from nadscan.model.scorer import logistic, ratio_score

_log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class OnSample(BinaryClassifier):
    """A classifier that learns from a stratified sample of at most about `rows` rows.

    If the estimator gives margins and no probabilities, the score is the logistic of the margin.
    """

    estimator: Any
    _: KW_ONLY
    rows: int = 20_000
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        self.sample_ = in_proportion(labels, self.rows, self.random_state)
        self.estimator_ = clone(self.estimator).fit(X[self.sample_], labels[self.sample_])
        return self

    def _scores(self, X: Array) -> Array:
        if hasattr(self.estimator_, "predict_proba"):
            return np.asarray(self.estimator_.predict_proba(X)[:, 1])
        return logistic(self.estimator_.decision_function(X))


@dataclass(eq=False, repr=False)
class OneClass(BinaryClassifier):
    """An outlier detector as a classifier. The labels are used only to sample its training rows."""

    detector: Any  # Has `score_samples` and `offset_`.
    _: KW_ONLY
    rows: int = 20_000  # The most rows to learn from.
    attack_share: float = 0.0  # The share of attacks among them.
    random_state: Any = None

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


@dataclass(eq=False, repr=False)
class VoteClassifier(BinaryClassifier):
    """Predicts an attack if at least `needed` members do. scikit-learn's vote needs a majority.

    The score is that of the last member needed: the highest for one, and the median for a majority.
    """

    estimators: Sequence[Any]
    _: KW_ONLY
    needed: int = 1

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


@dataclass(eq=False, repr=False)
class Tuned(Classifier):
    """Searches `grid` by macro F1 on a sample, and refits with the best parameters on all rows.

    Folds are not shuffled, so rows in order of time are validated on whole time ranges.
    """

    estimator: Any
    grid: Any
    _: KW_ONLY
    rows: int = 20_000
    folds: int = 3
    n_jobs: int | None = None
    backend: str = "loky"  # One of joblib's.
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        y, sample = self.classes_[labels], in_proportion(labels, self.rows, self.random_state)
        _log.info(f"trying {len(ParameterGrid(self.grid))} settings, in {self.folds} folds each")
        search = GridSearchCV(self.estimator, self.grid, scoring="f1_macro", cv=self.folds)
        search.set_params(n_jobs=self.n_jobs, refit=False, error_score="raise")
        with parallel_config(self.backend):
            search.fit(X[sample], y[sample])
        self.best_params_ = search.best_params_
        self.estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        X = self._validate_predict(X)
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Any:
        X = self._validate_predict(X)
        return self.estimator_.predict_proba(X)


def untuned(estimator: Any) -> Any:
    """The fitted estimator itself, whether or not a search chose its parameters."""
    return estimator.estimator_ if isinstance(estimator, Tuned) else estimator
