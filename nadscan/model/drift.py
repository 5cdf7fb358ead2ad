"""How far an input lies from what a model learnt, judged on a sample of its rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table, column_names
from nadscan.model.model import Model

_SAMPLE_ROWS = 4000

# One training row in a hundred is unfamiliar by construction.
_FAR_OUTSIDE_SHARE = 0.2


def sample_of(size: int) -> Array:
    """Drawn at random, since every nth row could fall in step with a repeating input."""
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
        wanted = model.fits[0].features
        self._lacking |= dict.fromkeys(column_names(one for one in wanted if not table.has(one)))
        fit, sample = model.fit_for(table), table[sample_of(size)]
        if fit.stand_ins is not None:
            shares = np.isnan(sample.matrix(fit.features)).mean(axis=1)
            by_column = {
                column_names([feature])[0]: round(share * size)
                for feature, share in zip(fit.features, shares, strict=True)
            }
            self._unknown.update(by_column)
        if fit.unfamiliar is not None:
            scores = fit.unfamiliar.scores(fit.columns(sample), np.arange(len(sample)))
            self._unfamiliar = (self._unfamiliar or 0) + np.mean(scores > 0.5) * size

    def figures(self) -> dict[str, Any]:
        share = None if self._unfamiliar is None else float(self._unfamiliar / self._rows)
        return {
            # Of rows unlike any that were learnt from. None if the model cannot tell.
            "unfamiliar_share": share,
            "far_outside_training": (share or 0) >= _FAR_OUTSIDE_SHARE,
            # For want of which a later fit of the model was used.
            "lacking_features": list(self._lacking),
            # Unknown in most rows, where the model took a normal row's usual value instead.
            "assumed_features": [name for name, n in self._unknown.items() if 2 * n > self._rows],
        }
