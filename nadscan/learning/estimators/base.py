"""Base classes that give the estimators scikit-learn's input validation and tags."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from nadscan.core.flow import Array
from nadscan.model.scorer import BOUNDARY


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def _validate_fit(self, X: Any, y: Any) -> tuple[Array, Array]:
        """Validate the training data and set `classes_`. Return the rows and class indices."""
        X, y = validate_data(self, X, y, ensure_all_finite=self._finite())
        check_classification_targets(y)
        allows_multiclass = self.__sklearn_tags__().classifier_tags.multi_class
        if not allows_multiclass and type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes, but y has one class")
        return X, labels

    def _validate_predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, ensure_all_finite=self._finite()))

    def _finite(self) -> bool | str:
        return "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True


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
