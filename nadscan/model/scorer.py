"""What scorers and classifiers offer, and the checks that they make on their own arrays.

Both are frozen dataclasses of numbers, arrays and other scorers. Both read `columns`: a float32
array with one line per feature.
"""

from typing import Protocol

import numpy as np

from nadscan.core.flow import Array

# A tied forest or a heap of equal rows can score exactly a half, which rounding must not tip.
BOUNDARY = 0.5 + 1e-9


class Scorer(Protocol):
    """A binary model."""

    def scores(self, columns: Array, rows: Array) -> Array:
        """Of these rows, from 0 to 1. Above a half is the model's own yes."""

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless scoring is sure to end, and to give numbers."""


class Classifier(Protocol):
    def classify(self, columns: Array) -> tuple[Array, Array]:
        """Each row's place in the model's classes, and the score that decided it."""

    def attack_scores(self, columns: Array) -> Array:
        """From 0 to 1, and the higher the less a row looks normal."""

    def check(self, feature_count: int, class_count: int) -> None:
        """As a scorer's."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def require_array(array: Array, dtype: type, name: str, *sizes: int | None) -> None:
    """One size for each axis, with None for any. Without sizes, a vector of any length."""
    sizes = sizes or (None,)
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(sizes)
    fits = fits and all(size in (None, n) for size, n in zip(sizes, array.shape, strict=True))
    require(fits, f"{name} has the wrong type or size")


def require_numbers(array: Array, dtype: type, name: str, *sizes: int | None) -> None:
    require_array(array, dtype, name, *sizes)
    require(array.size and np.isfinite(array).all(), f"{name} is empty or not a number")


def require_features(places: Array, feature_count: int) -> None:
    require_array(places, np.int32, "features")
    known = (places >= 0) & (places < feature_count)
    require(known.all() and len(places) <= feature_count, "a feature is unknown")


def require_positive(number: float, name: str) -> None:
    require(isinstance(number, int | float) and 0 < number < np.inf, f"{name} is not positive")


def logistic(margins: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -margins)))  # Exact near 0, and cannot overflow.


def ratio_score(values: Array | float, limit: Array | float) -> Array:
    """Values from zero up, as scores that pass a half where a value passes the limit."""
    return np.asarray(values / (values + limit))
