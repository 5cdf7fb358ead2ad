"""Base classes that give the estimators scikit-learn's input validation and tags.

The estimators are dataclasses, whose fields are their scikit-learn parameters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from nadscan.core.flow import Array
from nadscan.model.scorer import BOUNDARY


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def _validate_fit(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Validate the training data and set `classes_`. Return the rows and class indices."""
        X, y = validate_data(self, X, y, ensure_all_finite=self._finite())
        check_classification_targets(y)
        if not get_tags(self).classifier_tags.multi_class and type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes, but y has one class")
        return X, labels

    def _validate_predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, ensure_all_finite=self._finite()))

    def _finite(self) -> bool | str:
        return "allow-nan" if get_tags(self).input_tags.allow_nan else True

    def _members(self) -> Sequence[Any]:
        """Return the classifiers that read the rows unchanged. NaN is allowed if all allow it."""
        return ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        allowed = [get_tags(member).input_tags.allow_nan for member in self._members()]
        tags.input_tags.allow_nan = min(allowed, default=False)
        return tags


class BinaryClassifier(Classifier):
    """The first class in sorted order is normal, and the second is attack."""

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(self._validate_predict(X)).astype(np.float64)
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> Array:
        is_attack = self.predict_proba(X)[:, 1] > BOUNDARY
        return np.asarray(self.classes_[is_attack.astype(np.intp)])

    def _scores(self, X: Array) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
