"""What every scorer offers, and the checks that they make on their own arrays."""

from typing import Protocol

import numpy as np

from nadscan.flow import Array


class Scorer(Protocol):
    """A binary model. Scorers are frozen dataclasses of numbers, arrays and other scorers."""

    def probabilities(self, columns: Array, rows: Array) -> Array:
        """Of these rows of a float32 array that has one line per feature."""

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless scoring is sure to end, and to give numbers."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(what)


def require_vector(array: Array, dtype: type, name: str, length: int | None = None) -> None:
    fits = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == dtype
    require(fits and length in (None, len(array)), f"{name} has the wrong type or size")


def logistic(margins: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(margins / 2))  # This form cannot overflow.
