"""Find the features that contributed most to a verdict.

A feature's weight is its Shapley value, estimated by sampling: a baseline row is turned into the
flagged one a feature at a time, in several orders, and each feature is credited with the attack
score that its step adds. This needs nothing from a classifier but its scores.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.engine.workers import parallel_map
from nadscan.model.model import Fit

_ORDERS = 4  # Each is also walked backwards.
_MAX_REASONS, _MIN_WEIGHT = 3, 0.02
_BLOCK_VERDICTS = 64
_WINDOW = re.compile(r"_\d+s_")


class Contribution(NamedTuple):
    feature: str
    value: float
    weight: float  # The attack score that it and the other features of its counter add.


def top_contributions(
    fit: Fit, table: Table, is_left_out: Callable[[int, str], bool]
) -> list[tuple[Contribution, ...]]:
    """Return the reasons for each row. The fit must have a baseline (`usual`).

    `is_left_out` gets a row's number and a feature's name.
    """

    def of_block(first: int) -> list[tuple[Contribution, ...]]:
        rows = np.ascontiguousarray(fit.columns(table[first : first + _BLOCK_VERDICTS]).T)
        weights = shapley_values(fit, rows)
        # An operator cannot act on an unknown or low value.
        weights[np.isnan(rows) | (rows < fit.usual)] = 0
        for row, column in np.argwhere(weights > 0).tolist():
            weights[row, column] *= not is_left_out(first + row, fit.features[column])
        return list(map(partial(_largest, fit.features), rows, weights))

    return list(chain(*parallel_map(of_block, range(0, len(table), _BLOCK_VERDICTS))))


def _largest(features: Sequence[str], row: Array, weights: Array) -> tuple[Contribution, ...]:
    """Report each counter once, by its weightiest window, with the total weight of them all."""
    by_counter: dict[str, Contribution] = {}
    for index in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > 0)]:
        name, weight = features[index], float(weights[index])
        counter = _WINDOW.split(name)[0]
        top = by_counter.get(counter) or Contribution(name, float(row[index]), 0)
        by_counter[counter] = Contribution(top.feature, top.value, top.weight + weight)
    ranked = sorted(by_counter.values(), key=lambda reason: -reason.weight)
    return tuple(reason for reason in ranked[:_MAX_REASONS] if reason.weight >= _MIN_WEIGHT)


def shapley_values(fit: Fit, rows: Array) -> Array:
    """Return, for each row, weights that add up to its attack score minus the baseline's."""
    assert fit.usual is not None
    differs = (rows != fit.usual) & ~(np.isnan(rows) & np.isnan(fit.usual))
    weights, rng = np.zeros(rows.shape), np.random.RandomState(0)
    at_start = fit.classifier.attack_scores(fit.usual[:, None].copy())[0]
    for forwards in (rng.permutation(len(fit.usual)) for _ in range(_ORDERS)):
        for order in (forwards, forwards[::-1]):
            owners, steps = np.nonzero(differs[:, order])
            is_unchanged = np.argsort(order).astype(np.int32)[:, None] > steps.astype(np.int32)
            columns = np.repeat(rows.T, differs.sum(axis=1), axis=1)
            np.copyto(columns, fit.usual[:, None], where=is_unchanged)
            attack_scores = fit.classifier.attack_scores(columns)
            before = np.where(np.diff(owners, prepend=-1), at_start, np.roll(attack_scores, 1))
            weights[owners, order[steps]] += (attack_scores - before) / (2 * _ORDERS)
    return weights
