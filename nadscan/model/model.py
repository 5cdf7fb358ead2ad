"""A trained model, ready to classify rows of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadscan.errors import ModelError
from nadscan.flow import Array
from nadscan.model.greedy import GreedyVote
from nadscan.model.scorer import require

NORMAL = "normal"


@dataclass(frozen=True, eq=False)
class Fit:
    """A classifier, and the features that it reads, by name and in its own order."""

    features: tuple[str, ...]
    classifier: GreedyVote


@dataclass(frozen=True, eq=False)
class Model:
    dataset: str
    algorithm: str
    schema: str
    classes: tuple[str, ...]  # NORMAL first.
    fits: tuple[Fit, ...]  # The first whose features the input can give is used.
    card: Mapping[str, Any]  # For people: data sources, seed, library versions, measured results.

    def classify(self, features: Array, names: Sequence[str]) -> tuple[Array, Array]:
        """For each row, its place in `classes` and a score from 0 to 1."""
        fit = self.fit_for(names)
        columns = features.T
        if fit.features != tuple(names):
            columns = columns[[names.index(name) for name in fit.features]]
        return fit.classifier.classify(np.ascontiguousarray(columns, np.float32))

    def fit_for(self, names: Sequence[str]) -> Fit:
        for fit in self.fits:
            if set(names).issuperset(fit.features):
                return fit
        missing = [name for name in self.fits[-1].features if name not in names]
        raise ModelError(f"the model needs features that are not available: {', '.join(missing)}")

    def check(self) -> None:
        """Raise ValueError unless the parts fit together."""
        names = [self.dataset, self.algorithm, self.schema, *self.classes]
        names += [name for fit in self.fits for name in fit.features]
        require(all(isinstance(name, str) for name in names), "a name is not text")
        require(self.classes[:1] == (NORMAL,), f"the first class is not {NORMAL}")
        require(self.fits and isinstance(self.card, Mapping), "it has no fit or no card")
        for fit in self.fits:
            fit.classifier.check(len(fit.features), len(self.classes))
