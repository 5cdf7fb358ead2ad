"""A trained model, ready to classify rows of features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.flow import Array
from nadscan.core.table import Table, column_names
from nadscan.engine.workers import parallel_map
from nadscan.model.scorer import Classifier, Scorer, require, require_array, require_numbers

NORMAL, ATTACK, ANOMALY = "normal", "attack", "anomaly"
TABLE_SCHEMA = "table"  # The features are the columns of a user's own table.

_BLOCK_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class Fit:
    """A classifier, and the features that it reads, by name and in its own order."""

    features: tuple[str, ...]
    classifier: Classifier
    # Imputed values, typical of normal rows, for a classifier that cannot take unknown ones.
    stand_ins: Array | None = None
    # Scores above 0.5 for a row that is unlike all the training rows, normal or not.
    unfamiliar: Scorer | None = None
    # The baseline that verdicts are explained against: a harmless row's typical values, or NaN.
    usual: Array | None = None

    def columns(self, table: Table) -> Array:
        columns = table.matrix(self.features)
        if self.stand_ins is not None:
            np.copyto(columns, self.stand_ins[:, None], where=np.isnan(columns))
        return columns

    def _by_block(self, work: Callable[[Array], Any], table: Table) -> list[Any]:
        firsts = range(0, max(len(table), 1), _BLOCK_ROWS)
        return parallel_map(lambda i: work(self.columns(table[i : i + _BLOCK_ROWS])), firsts)

    def classify(self, table: Table) -> tuple[Array, Array]:
        """Return, for each row, an index into the model's classes and a score from 0 to 1."""
        classes, scores = zip(*self._by_block(self.classifier.classify, table), strict=True)
        if any(np.isnan(block).any() for block in scores):
            raise ModelError("the model gives no score for some rows, so it cannot be trusted")
        return np.concatenate(classes), np.concatenate(scores)

    def probabilities(self, table: Table, class_count: int) -> Array:
        work = partial(self.classifier.probabilities, class_count=class_count)
        return np.asarray(np.concatenate(self._by_block(work, table)).clip(0, 1))  # After rounding.

    def attack_scores(self, table: Table) -> Array:
        return np.concatenate(self._by_block(self.classifier.attack_scores, table))

    def check(self, class_count: int) -> None:
        self.classifier.check(len(self.features), class_count)
        if self.stand_ins is not None:
            require_numbers(self.stand_ins, np.float32, "stand_ins", len(self.features))
        if self.usual is not None:
            require_array(self.usual, np.float32, "usual", len(self.features))
        if self.unfamiliar is not None:
            self.unfamiliar.check(len(self.features))


@dataclass(frozen=True, eq=False)
class Model:
    dataset: str
    algorithm: str
    schema: str
    classes: tuple[str, ...]  # NORMAL first.
    fits: tuple[Fit, ...]  # The first whose features the input can give is used.
    card: Mapping[str, Any]  # For people: data sources, seed, library versions, measured results.

    def fit_for(self, table: Table) -> Fit:
        for fit in self.fits:
            if all(map(table.has, fit.features)):
                return fit
        missing = column_names(name for name in self.fits[-1].features if not table.has(name))
        raise ModelError(f"the model needs features that are not available: {', '.join(missing)}")

    def check(self) -> None:
        """Raise ValueError unless the parts fit together."""
        names = [self.dataset, self.algorithm, self.schema, *self.classes]
        names += [name for fit in self.fits for name in fit.features]
        require(all(isinstance(name, str) for name in names), "a name is not text")
        require(self.classes[:1] == (NORMAL,), f"the first class is not {NORMAL}")
        require(self.fits and isinstance(self.card, Mapping), "it has no fit or no card")
        for fit in self.fits:
            fit.check(len(self.classes))
