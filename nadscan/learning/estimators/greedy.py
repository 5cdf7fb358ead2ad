"""The greedy multiclass classifier of Pan, Chen and Qian, as a scikit-learn estimator."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import Classifier
from nadscan.learning.estimators.sampling import last_of_each_class
from nadscan.learning.steps import Steps


class _Fold(NamedTuple):
    learnt: Array
    held_out: Array
    learnt_X: Array
    held_out_X: Array


class _Trial(NamedTuple):
    candidate: int
    score: float
    probabilities: Array  # One for each held-out row.


class GreedyClassifier(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """One binary sub-model per class, asked from best to worst until one passes its threshold.

    The paper leaves two things open. Sub-models are ranked by balanced accuracy, because plain
    accuracy would put first a rare class's sub-model that never says yes. And a row that no
    sub-model claims gets the class with the highest probability.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Cloned for each class, and fitted to tell that class from the rest.
    rivals : more such classifiers
        The paper's Algorithm 3.1: for each class they are tried in turn, and one replaces
        the best so far only if its score on the held-out rows is higher.
    time_limit_s : float or None
        No further rival is tried once a class has taken this long. Results then depend on speed.
    threshold : float, or one for each class in sorted order
        A sub-model claims a row when its probability is above this.
    validation_folds : int
        One part in this many is held out to choose and rank the sub-models, which are then
        refitted on all rows. Without groups it is the last part of each class's rows. With
        groups, every part is held out in turn.
    n_jobs : int or None
        The number of sub-models to fit at once.
    random_state : int or None
        Picks the groups that are held out together.
    verbose : bool
        Whether to log each sub-model, with the time that is left.

    Attributes
    ----------
    estimators_, thresholds_ : the sub-models and their thresholds, in the order of `classes_`.
    choices_ : which candidate each sub-model is: 0 for `estimator`, then 1, 2, ... for `rivals`.
    order_ : indices into `classes_`, in the order that the sub-models are asked.
    validation_scores_ : each sub-model's balanced accuracy on the held-out rows, cut at 0.5.
    validation_rows_, validation_probabilities_ : those rows, and each sub-model's probabilities
        for them before the refit.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        rivals: Sequence[Any] = (),
        time_limit_s: float | None = None,
        threshold: float | Sequence[float] = 0.5,
        validation_folds: int = 4,
        n_jobs: int | None = None,
        random_state: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.estimator = estimator
        self.rivals = rivals
        self.time_limit_s = time_limit_s
        self.threshold = threshold
        self.validation_folds = validation_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a group, such as a network, are held out together or not at all."""
        X, labels = self._validate_fit(X, y)
        self.thresholds_ = np.full(len(self.classes_), self.threshold, np.float64)
        targets = [(labels == label).astype(np.int8) for label in range(len(self.classes_))]

        steps = Steps(2 * len(targets))

        folds = [_Fold(*rows, X[rows[0]], X[rows[1]]) for rows in self._splits(X, labels, groups)]
        trials = self._for_each_class(
            [(self._best_trial, folds, t) for t in targets], steps, "chosen"
        )
        self.validation_rows_ = np.concatenate([fold.held_out for fold in folds])
        folds.clear()
        self.choices_, self.validation_scores_, by_class = map(np.array, zip(*trials, strict=True))
        self.order_ = np.argsort(-self.validation_scores_, kind="stable")
        self.validation_probabilities_ = by_class.T
        chosen = [clone(self._candidates[choice]) for choice in self.choices_]
        refits = [(model.fit, X, t) for model, t in zip(chosen, targets, strict=True)]
        self.estimators_ = self._for_each_class(refits, steps, "refitted", len(targets))
        return self

    def _for_each_class(
        self, jobs: Sequence[tuple[Any, ...]], steps: Steps, done: str, earlier: int = 0
    ) -> list[Any]:
        """Each job is a function and its arguments."""
        in_threads, results = Parallel(self.n_jobs, prefer="threads", return_as="generator"), []
        for count, result in enumerate(in_threads(delayed(job)(*given) for job, *given in jobs), 1):
            results.append(result)
            if self.verbose:
                steps.log(earlier + count, f"sub-model {count} of {len(jobs)} {done}")
        return results

    def predict(self, X: Any, *, without: Any = None) -> Array:
        """The class `without`, if one is given, takes no part in the vote."""
        X = self._validate_predict(X)
        probabilities = np.column_stack([sub.predict_proba(X)[:, 1] for sub in self.estimators_])
        if without is not None:
            probabilities[:, self.classes_ == without] = -1
        return self.vote(probabilities)

    @property
    def _candidates(self) -> list[Any]:
        return [self.estimator, *self.rivals]

    def _splits(self, X: Array, labels: Array, groups: Any) -> list[tuple[Array, Array]]:
        if np.bincount(labels).min() < 2:  # Too few to hold any out: rank on the training rows.
            return [(np.arange(len(X)), np.arange(len(X)))]
        if groups is None:
            is_held_out = last_of_each_class(labels, self.validation_folds)
            return [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))]
        count = min(self.validation_folds, len(np.unique(groups)))
        splitter = GroupKFold(count, shuffle=True, random_state=self.random_state)
        return list(splitter.split(X, labels, groups))

    def _best_trial(self, folds: list[_Fold], target: Array) -> _Trial:
        began, trials = time.monotonic(), []
        truth = np.concatenate([target[fold.held_out] for fold in folds])
        for index, candidate in enumerate(self._candidates):
            probabilities = np.concatenate(
                [
                    clone(candidate).fit(X, target[learnt]).predict_proba(held_out_X)[:, 1]
                    for learnt, _, X, held_out_X in folds
                ]
            )
            score = balanced_accuracy_score(truth, probabilities > 0.5)
            trials.append(_Trial(index, score, probabilities))
            if self.time_limit_s is not None and time.monotonic() - began >= self.time_limit_s:
                break
        return max(trials, key=lambda trial: trial.score)  # The earliest wins a tie.

    def vote(self, probabilities: Array) -> Array:
        """Choose each row's class from a column of probabilities for each of `classes_`."""
        return np.asarray(self.classes_[self._winners(probabilities)])

    def _winners(self, probabilities: Array) -> Array:
        sure = (probabilities > self.thresholds_)[:, self.order_]
        likeliest = probabilities[:, self.order_].argmax(axis=1)
        return np.asarray(self.order_[np.where(sure.any(axis=1), sure.argmax(axis=1), likeliest)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(
            get_tags(candidate).input_tags.allow_nan for candidate in self._candidates
        )
        return tags
