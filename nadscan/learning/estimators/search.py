"""Run a grid search on a sample, then refit with the best parameters on all the rows."""

import logging
from typing import Any, Self

from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.utils.metaestimators import available_if

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import Classifier
from nadscan.learning.estimators.sampling import in_proportion

_log = logging.getLogger(__name__)


class Tuned(Classifier):
    """Searches `grid` by macro F1, in as many processes as joblib's `backend` gives for `n_jobs`.

    Folds are not shuffled, so rows in order of time are validated on whole time ranges.
    """

    def __init__(
        self,
        estimator: Any,
        grid: Any,
        *,
        rows: int = 20_000,
        folds: int = 3,
        n_jobs: int | None = None,
        backend: str = "loky",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.rows = rows
        self.folds = folds
        self.n_jobs = n_jobs
        self.backend = backend
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        y, sample = self.classes_[labels], in_proportion(labels, self.rows, self.random_state)
        _log.info(f"trying {len(ParameterGrid(self.grid))} settings, in {self.folds} folds each")
        search = GridSearchCV(
            self.estimator,
            self.grid,
            scoring="f1_macro",
            cv=self.folds,
            n_jobs=self.n_jobs,
            refit=False,
            error_score="raise",
        )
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
