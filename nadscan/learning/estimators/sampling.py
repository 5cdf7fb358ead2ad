"""Choose the rows to learn from, and the rows to hold out."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from nadscan.core.flow import Array, Mask

_MIN_DRAWN = 30


def draw(labels: Array, quotas: Array, random_state: Any) -> Array:
    """Draw at most its quota of rows from each class 0, 1, 2, ..., and return sorted indices."""
    random = check_random_state(random_state)
    chosen = [
        random.permutation(np.flatnonzero(labels == label))[:quota]
        for label, quota in enumerate(quotas)
    ]
    return np.sort(np.concatenate(chosen))


def in_proportion(labels: Array, rows: int, random_state: Any) -> Array:
    """Draw a stratified sample of about this many rows, with a minimum for each class."""
    quotas = np.rint(np.bincount(labels) * (rows / len(labels))).astype(int)
    return draw(labels, quotas.clip(_MIN_DRAWN), random_state)


def rare_classes_whole(labels: Array, rows: int, random_state: Any) -> Array:
    """Draw at most this many rows. Only the largest classes are cut, and all to the same size."""
    counts = np.sort(np.bincount(labels))
    # The rows that each class could have if every smaller class were kept whole.
    shares = (rows - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1)
    return draw(labels, np.full(len(counts), shares.max()), random_state)


def last_of_each_class(labels: Array, parts: int) -> Mask:
    """Select the last 1/`parts` of each class's rows, but never a class's only row."""
    is_last = np.zeros(len(labels), np.bool_)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        is_last[rows[max(len(rows) * (parts - 1) // parts, 1) :]] = True
    return is_last
