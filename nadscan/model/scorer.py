"""Define the scorer and classifier interfaces, and the checks that they make on their arrays.

Both are frozen dataclasses of numbers, arrays and other scorers. Both read `columns`: a float32
array of shape (features, samples). `rows` selects samples, along its second axis.
"""

from typing import Protocol

import numpy as np

from nadscan.core.flow import Array

# A tied forest or duplicate rows can score exactly 0.5, and rounding must not make that positive.
BOUNDARY = 0.5 + 1e-9
_MIN_MARGIN = -700  # The exponential of a little more would overflow.


class Scorer(Protocol):
    """A binary model."""

    def scores(self, columns: Array, rows: Array) -> Array:
        """Return a score from 0 to 1 for each of these rows. Above 0.5 is the positive class."""

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless scoring is sure to end, and to give numbers."""


class Classifier(Protocol):
    def classify(self, columns: Array) -> tuple[Array, Array]:
        """Return each row's index into the model's classes, and the score that decided it."""

    def attack_scores(self, columns: Array) -> Array:
        """Return scores from 0 to 1. The less normal a row looks, the higher its score."""

    def probabilities(self, columns: Array, class_count: int) -> Array:
        """Return a row for each sample, with a column for each class. Each row sums to 1."""

    def check(self, feature_count: int, class_count: int) -> None:
        """Raise ValueError unless classifying is sure to end, and to give numbers."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_array(array: Array, dtype: type, name: str, *sizes: int | None) -> None:
    """Give one size for each axis, or None for any size. With no sizes, any vector passes."""
    sizes = sizes or (None,)
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(sizes)
    fits = fits and all(size in (None, n) for size, n in zip(sizes, array.shape, strict=True))
    require(fits, f"{name} has the wrong type or size")


def require_numbers(array: Array, dtype: type, name: str, *sizes: int | None) -> None:
    require_array(array, dtype, name, *sizes)
    require(array.size and np.isfinite(array).all(), f"{name} is empty or not a number")


def require_features(indices: Array, feature_count: int) -> None:
    require_array(indices, np.int32, "features")
    known = (indices >= 0) & (indices < feature_count)
    require(known.all() and len(indices) <= feature_count, "a feature is unknown")


def require_positive(number: float, name: str) -> None:
    require(isinstance(number, int | float) and 0 < number < np.inf, f"{name} is not positive")


def logistic(margins: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.maximum(margins, _MIN_MARGIN))))


def ratio_score(values: Array | float, limit: Array | float) -> Array:
    """Map values of zero or more to scores that pass 0.5 where a value passes the limit."""
    return np.asarray(values / (values + limit))
