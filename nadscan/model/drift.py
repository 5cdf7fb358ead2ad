"""How far an input lies from what a model learnt, judged on a sample of its rows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from nadscan.model.model import Fit
from nadscan.table import Table, column_names

_SAMPLE_ROWS = 4000  # From each table.

# One training row in a hundred is unfamiliar by construction.
_FAR_OUTSIDE_SHARE = 0.2


@dataclass
class Drift:
    _rows: int = 0
    _unfamiliar: float | None = None
    _unknown: Counter[str] = field(default_factory=Counter)

    def add(self, fit: Fit, table: Table) -> None:
        self._rows += len(table)
        # Drawn at random, since every nth row could fall in step with a repeating input.
        rows = np.random.default_rng(0).choice(len(table), min(len(table), _SAMPLE_ROWS), False)
        sample = table[rows]
        if fit.stand_ins is not None:
            shares = np.isnan(sample.matrix(fit.features)).mean(axis=1)
            by_column = {
                column_names([feature])[0]: round(share * len(table))
                for feature, share in zip(fit.features, shares, strict=True)
            }
            self._unknown.update(by_column)
        if fit.unfamiliar is not None:
            scores = fit.unfamiliar.scores(fit.columns(sample), np.arange(len(sample)))
            self._unfamiliar = (self._unfamiliar or 0) + np.mean(scores > 0.5) * len(table)

    @property
    def unfamiliar_share(self) -> float | None:
        """Of rows unlike any that were learnt from. None if the model cannot tell."""
        return None if self._unfamiliar is None else float(self._unfamiliar / self._rows)

    @property
    def is_far_outside(self) -> bool:
        return (self.unfamiliar_share or 0) >= _FAR_OUTSIDE_SHARE

    def caution(self, unit: str) -> str:
        return (
            f"{self.unfamiliar_share:.0%} of the {unit}s lie far outside what this model learnt "
            "from, so its verdicts are unreliable"
        )

    @property
    def assumed_features(self) -> list[str]:
        """Those unknown in most rows, where the model took a normal row's usual value instead."""
        return [name for name, count in self._unknown.items() if 2 * count > self._rows]
