"""A table's columns, as the matrix of numbers that an estimator learns from."""

from collections.abc import Sequence

import numpy as np

from nadscan.core.flow import Array, Mask
from nadscan.core.table import Category, Table

_MAX_WORDS = 100  # Of one category, the commonest.


def features_of(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """One for each column that holds any number, and one for each word of the others."""
    features = []
    for name in columns:
        column = table.columns[name]
        if isinstance(column, Category):
            counts = column.counts()
            commonest = sorted(counts, key=lambda word: -counts[word])[:_MAX_WORDS]
            features += [f"{name}={word}" for word in sorted(commonest)]
        elif not np.isnan(column).all():
            features.append(name)
    return tuple(features)


def one_hot_places(features: Sequence[str]) -> list[int]:
    return [place for place, feature in enumerate(features) if "=" in feature]


def filled_rows(table: Table, features: Sequence[str], is_normal: Mask) -> tuple[Array, Array]:
    """The rows, and each feature's median over normal rows, which stands in where it is unknown."""
    rows = np.empty((len(table), len(features)), np.float32)
    stand_ins = np.empty(len(features), np.float32)
    for place, feature in enumerate(features):
        (values,) = table.matrix([feature])
        known = ~np.isnan(values)
        of_normal = values[known & is_normal]
        stand_ins[place] = np.median(of_normal) if len(of_normal) else 0
        rows[:, place] = np.where(known, values, stand_ins[place])
    return rows, stand_ins
