"""Load a model, and classify rows with it: `nadscan.load_model`."""

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from nadscan.api.batch import read_for_model
from nadscan.core.errors import InputError, UsageError
from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.engine.workers import using_cores
from nadscan.model.bundled import bundled_models
from nadscan.model.file import LoadedModel
from nadscan.model.model import Fit
from nadscan.outputs.files import atomic_write
from nadscan.outputs.models.card import render_card
from nadscan.pipeline import settings as shared
from nadscan.pipeline.feature_rows import numbered_features
from nadscan.pipeline.settings import AnyPath, Inputs, ReadSettings

if TYPE_CHECKING:
    import pandas as pd


class Model(LoadedModel):
    """A trained model. `scan` and `evaluate` take it wherever they take a model's name."""

    @property
    def classes(self) -> list[str]:
        """The first is "normal"."""
        return list(self.model.classes)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, algorithm='{self.model.algorithm}', classes={self.classes})"

    def __str__(self) -> str:
        return render_card(self.name, self.model)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def predict(self, data: Inputs, **settings: Unpack[ReadSettings]) -> "pd.Series[str]":
        """Return the class of each row of a frame or a file, or of each flow in order of time."""
        import pandas as pd

        indices, index = self._apply(lambda fit, table: fit.classify(table)[0], data, settings)
        return pd.Series(np.array(self.classes)[indices], index, name="class")

    def predict_proba(self, data: Inputs, **settings: Unpack[ReadSettings]) -> "pd.DataFrame":
        """Give each class a column. `predict` uses thresholds, and need not pick the largest."""
        import pandas as pd

        work = partial(Fit.probabilities, class_count=len(self.classes))
        return pd.DataFrame(*self._apply(work, data, settings), self.classes)

    def save(self, path: AnyPath) -> None:
        refuse_bundled(path := Path(path))
        with atomic_write(path) as file:
            file.write(self.content)

    def _apply(
        self, work: Callable[[Fit, Table], Array], data: Inputs, settings: ReadSettings
    ) -> tuple[Array, Any]:
        """Return the results for all rows and, if the data is a frame of features, its index."""
        with using_cores(None):
            inputs = read_for_model(self, data, settings)
            if inputs.problems:  # A skipped row would shift the results of all later ones.
                raise InputError(inputs.problems[0])
            tables = (table for _, _, table in numbered_features(self.model, inputs))
            found = [work(self.model.fit_for(table), table) for table in tables]
        is_aligned = inputs.feature_rows and getattr(data, "shape", [None])[0] == inputs.size
        return np.concatenate(found), getattr(data, "index", None) if is_aligned else None


def load_model(name_or_path: AnyPath) -> Model:
    """Open a model file, or a bundled model: "traffic" or "nslkdd"."""
    loaded = shared.load_model(name_or_path)
    return Model(loaded.name, loaded.model, loaded.content)


def refuse_bundled(path: Path) -> None:
    if path.resolve() in (one.resolve() for one in bundled_models().values()):
        raise UsageError(f"{path}: a bundled model is never overwritten. Choose another name")
