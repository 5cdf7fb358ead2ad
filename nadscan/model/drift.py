"""Measure, on a sample of rows, how far an input lies from a model's training data."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table, column_names
from nadscan.model.model import Model

_SAMPLE_ROWS = 4000
_FAR_OUTSIDE_SHARE = 0.2  # Of the training rows, 1% count as unfamiliar.


def sample_of(size: int) -> Array:
    """Draw row indices at random, as every nth row could fall in step with a repeating input."""
    return np.sort(np.random.default_rng(0).choice(size, min(size, _SAMPLE_ROWS), False))


@dataclass
class Drift:
    _rows: int = 0
    _unfamiliar: float | None = None
    _unknown: Counter[str] = field(default_factory=Counter)
    _lacking: dict[str, None] = field(default_factory=dict)

    def add(self, model: Model, table: Table) -> None:
        size = len(table)
        self._rows += size
        missing = (name for name in model.fits[0].features if not table.has(name))
        self._lacking |= dict.fromkeys(column_names(missing))
        fit, sample = model.fit_for(table), table[sample_of(size)]
        if fit.stand_ins is not None:
            shares = np.isnan(sample.matrix(fit.features)).mean(axis=1)
            columns = (feature.partition("=")[0] for feature in fit.features)
            self._unknown.update(dict(zip(columns, np.rint(shares * size).tolist(), strict=True)))
        if fit.unfamiliar is not None:
            scores = fit.unfamiliar.scores(fit.columns(sample), np.arange(len(sample)))
            self._unfamiliar = (self._unfamiliar or 0) + np.mean(scores > 0.5) * size

    def figures(self) -> dict[str, Any]:
        share = None if self._unfamiliar is None else float(self._unfamiliar / self._rows)
        return {
            # The share of rows that are unlike any training row. None if the model cannot tell.
            "unfamiliar_share": share,
            "far_outside_training": (share or 0) >= _FAR_OUTSIDE_SHARE,
            # Features that the input lacks, so that a later fit of the model was used.
            "lacking_features": list(self._lacking),
            # Features that were unknown in most rows, and were imputed from normal training rows.
            "assumed_features": [name for name, n in self._unknown.items() if 2 * n > self._rows],
        }
