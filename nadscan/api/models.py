"""Load a model, and classify rows with it: `nadscan.load_model`."""

import hashlib
import html
import io
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from nadscan.api.batch import read_for_model
from nadscan.core.errors import InputError, UsageError
from nadscan.engine.workers import using_cores
from nadscan.incidents.selection import Selection
from nadscan.model import model as stored
from nadscan.model.bundled import bundled_models
from nadscan.model.file import LoadedModel, write_model
from nadscan.outputs.files import atomic_write
from nadscan.outputs.models.card import render_card
from nadscan.pipeline import settings as shared
from nadscan.pipeline.predictions import predictions
from nadscan.pipeline.settings import AnyPath, Inputs, ReadSettings

if TYPE_CHECKING:
    import pandas as pd


class Model(LoadedModel):
    """A trained model. `scan` and `evaluate` take it wherever they take a model's name."""

    @classmethod
    def of(cls, name: str, model: stored.Model) -> "Model":
        write_model(model, file := io.BytesIO())
        return cls(name, hashlib.sha256(file.getbuffer()).hexdigest(), model)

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

        indices, index = self._predicted("classes", data, settings)
        return pd.Series(np.array(self.classes)[indices], index, name="class")

    def predict_proba(self, data: Inputs, **settings: Unpack[ReadSettings]) -> "pd.DataFrame":
        """Return a column for each class. `predict` has thresholds, and may take a smaller one."""
        import pandas as pd

        return pd.DataFrame(*self._predicted("probabilities", data, settings), self.classes)

    def save(self, path: AnyPath) -> None:
        refuse_bundled(path := Path(path))
        with atomic_write(path) as file:
            write_model(self.model, file)

    def _predicted(self, part: str, data: Inputs, settings: ReadSettings) -> tuple[Any, Any]:
        """Also return the index of a frame of features. A lost row would shift all later ones."""
        with using_cores(None):
            inputs = read_for_model(self, data, settings)
            if inputs.problems:
                raise InputError(inputs.problems[0])
            found = [getattr(one, part) for one in predictions(self.model, inputs, Selection())]
        is_aligned = inputs.feature_rows and getattr(data, "shape", [None])[0] == inputs.size
        return np.concatenate(found), getattr(data, "index", None) if is_aligned else None


def load_model(name_or_path: AnyPath) -> Model:
    """Open a model file, or a bundled model: "traffic" or "nslkdd"."""
    return Model(**vars(shared.load_model(fspath(name_or_path))))


def refuse_bundled(path: Path) -> None:
    if path.resolve() in (one.resolve() for one in bundled_models().values()):
        raise UsageError(f"{path}: a bundled model is never overwritten. Choose another name")
