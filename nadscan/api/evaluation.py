"""Measure models on labelled data: `nadscan.evaluate`."""

import html
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from nadscan.core.errors import NadscanError, UsageError
from nadscan.core.listener import DEFAULT_LISTENER, Listener
from nadscan.core.table import Table, column_names
from nadscan.learning.cost import read_cost_matrix
from nadscan.learning.datasets import load_examples
from nadscan.learning.datasets.examples import Examples, Request
from nadscan.learning.evaluate import evaluate_model, fair_rows
from nadscan.learning.names import UNUSED_SEED, Dataset
from nadscan.model.file import LoadedModel
from nadscan.model.model import Model
from nadscan.outputs.models.evaluation import render_text
from nadscan.pipeline.settings import (
    AnyPath,
    Inputs,
    ReadSettings,
    choice,
    given_sources,
    load_model,
    to_read_options,
)

if TYPE_CHECKING:
    import pandas as pd

_Run = tuple[Model, Examples, dict[str, Any]]


class Evaluation(dict[str, Any]):
    """Has the keys of `nadscan evaluate --format json`, and prints as that command does."""

    def __init__(self, runs: Sequence[_Run]) -> None:
        self._runs, self._each = runs, [results for _, _, results in runs]
        super().__init__(self._each[0] if len(runs) == 1 else {"models": self._each})

    def __repr__(self) -> str:
        return render_text(self._each)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def to_frame(self) -> "pd.DataFrame":
        """Return the precision, recall and F1 of each model and class."""
        import pandas as pd

        rows = [
            {"model": results["model"], "class": name, **figures}
            for results in self._each
            for name, figures in results["classes"].items()
        ]
        return pd.DataFrame(rows)

    def plot(self, folder: AnyPath) -> list[Path]:
        """Draw the results as PNG files, and return their paths."""
        prepare_plots(Path(folder))
        from nadscan.outputs.models.plots import Plotted, write_plots

        plotted = [
            Plotted(results, rows.targets > 0, model.fit_for(rows.table).attack_scores(rows.table))
            for model, rows, results in self._runs
        ]
        model, rows, _ = self._runs[0]
        names = column_names(model.fit_for(rows.table).features)
        return write_plots(Path(folder), plotted, Table({n: rows.table.columns[n] for n in names}))


def evaluate(
    model: AnyPath | LoadedModel | Sequence[AnyPath | LoadedModel],
    data: Inputs | None = None,
    *,
    dataset: str | None = None,
    label: str | None = None,
    normal: str | int | None = None,
    cost_matrix: AnyPath | None = None,
    scenes: int | None = None,
    listener: Listener = DEFAULT_LISTENER,
    **settings: Unpack[ReadSettings],
) -> Evaluation:
    """Measure a model, or a list of them, on paths or frames. The keywords are the command's.

    Without `data`, a model of NSL-KDD is measured on KDDTest+.
    """
    costs = read_cost_matrix(fspath(cost_matrix)) if cost_matrix else None
    given = [model] if isinstance(model, str | PathLike | LoadedModel) else model
    loaded, loading_s = zip(*map(_timed_load, given), strict=True)
    models, paths = [one.model for one in loaded], given_sources(data)
    kind = choice(Dataset, dataset) if dataset else _dataset_of(models)
    kind.require_data(paths)
    request = Request(
        paths,
        False,
        UNUSED_SEED,
        scenes,
        to_read_options(settings),
        label=str(models[0].card.get("label", "") if label is None else label),
        normal=models[0].card.get("normal") if normal is None else str(normal),
        features=[name for one in models for name in one.fits[0].features],
    )
    by_schema = {
        schema: load_examples(kind, replace(request, schema=schema))
        for schema in dict.fromkeys(one.schema for one in models)
    }
    is_fair, runs = fair_rows(models, by_schema[models[0].schema]), []
    by_schema = {schema: examples[is_fair] for schema, examples in by_schema.items()}
    for one, seconds in zip(loaded, loading_s, strict=True):
        examples = by_schema[one.model.schema]
        results = {
            "model": one.name,
            "dataset": kind,
            "files": [source["file"] for source in examples.sources],
            "simulated": bool(examples.card.get("simulated_scenes")),
            "rows_left_out": len(is_fair) - len(examples),
            "loading_seconds": seconds,
        }
        try:
            results |= evaluate_model(one.model, examples, costs)
        except NadscanError as error:
            raise NadscanError(f"{one.name}: {error}") from None
        if costs and results["cost_score"] is None:
            listener.warning(f"{one.name} needs a binary cost matrix, as it lacks these classes")
        runs.append((one.model, examples, results))
    return Evaluation(runs)


def prepare_plots(folder: Path) -> None:
    if not find_spec("matplotlib"):
        raise NadscanError("--plots needs Matplotlib. Install nadscan's `plots` extra")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NadscanError(f"{folder}: cannot create the folder: {error.strerror}") from None


def _dataset_of(models: Sequence[Model]) -> Dataset:
    name, *others = {model.dataset for model in models}
    if others or name not in list(Dataset):
        raise UsageError("cannot tell the data set from these models. Name one with --dataset")
    return Dataset(name)


def _timed_load(model: AnyPath | LoadedModel) -> tuple[LoadedModel, float]:
    began = time.perf_counter()
    return load_model(model), time.perf_counter() - began
