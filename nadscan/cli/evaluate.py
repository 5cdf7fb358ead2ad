"""`nadscan evaluate`."""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nadscan.cli.datasets import DataOption, DatasetOption, ScenesOption, require_data
from nadscan.cli.inputs import DateOrderOption
from nadscan.cli.progress import progress
from nadscan.cli.scan import Format, load_model
from nadscan.cli.terminal import results_to, say
from nadscan.errors import ModelError, NadscanError
from nadscan.learning.names import Dataset

if TYPE_CHECKING:
    from nadscan.learning.datasets.examples import Examples
    from nadscan.model.model import Model

_UNUSED_SEED = 2**31  # `train` takes only lower ones, so no model has seen these scenes.


def evaluate(
    names: Annotated[
        list[str],
        typer.Option(
            "--model", metavar="NAME|FILE", help="Repeat it to compare several in one table."
        ),
    ],
    dataset: DatasetOption,
    data: DataOption = None,
    form: Annotated[Format, typer.Option("--format", help="json is one object.")] = Format.TABLE,
    cost_matrix: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A CSV of costs: predicted classes in the header, a row for each true class.",
        ),
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw the results, as PNG files here.")
    ] = None,
    scenes: ScenesOption = 100,
    date_order: DateOrderOption = None,
) -> None:
    """Measure models on labelled data: KDDTest+ for nslkdd, unless --data names other rows.

    \b
    Examples:
      nadscan evaluate --model nslkdd --dataset nslkdd
      nadscan evaluate --model nslkdd --model nslkdd-svm.nadscan --dataset nslkdd --plots figures
    """
    require_data(dataset, data or [])
    if plots and not find_spec("matplotlib"):
        raise NadscanError("--plots needs Matplotlib. Install nadscan's `plots` extra")

    from nadscan.inputs.cost_matrix import read_cost_matrix
    from nadscan.learning.datasets.examples import Request
    from nadscan.learning.datasets.load import load_examples
    from nadscan.learning.evaluate import evaluate_model, first_fair_row
    from nadscan.outputs.evaluation import render_json, render_text

    costs = read_cost_matrix(cost_matrix) if cost_matrix else None
    models, loading_s = zip(*map(_timed_load, names), strict=True)
    with progress("Reading", None):
        by_schema = {
            schema: load_examples(
                dataset, Request(data or [], False, _UNUSED_SEED, scenes, date_order, schema, say)
            )
            for schema in dict.fromkeys(model.schema for model in models)
        }
    first = first_fair_row(models, by_schema[models[0].schema])
    tests = [by_schema[model.schema][first:] for model in models]
    each = []
    with progress("Scoring", len(models)) as advance:
        for name, model, examples, seconds in zip(names, models, tests, loading_s, strict=True):
            about = {
                "model": name,
                "dataset": dataset,
                "files": [source["file"] for source in examples.sources],
                "simulated": dataset is Dataset.TRAFFIC,
                "rows_left_out": first,
                "loading_seconds": seconds,
            }
            try:
                each.append(about | evaluate_model(model, examples, costs))
            except ModelError as error:
                raise ModelError(f"{name}: {error}") from None
            advance(1)
    with results_to(None) as file:
        file.write((render_json if form is Format.JSON else render_text)(each).encode())
    if plots:
        _draw(plots, list(zip(models, tests, each, strict=True)))


def _timed_load(name: str) -> tuple["Model", float]:
    began = time.perf_counter()
    return load_model(name), time.perf_counter() - began


def _draw(folder: Path, runs: list[tuple["Model", "Examples", dict[str, Any]]]) -> None:
    from nadscan.outputs.plots import Plotted, write_plots
    from nadscan.table import Table, column_names

    with progress("Drawing", None):
        plotted = [
            Plotted(results, rows.targets > 0, model.fit_for(rows.table).suspicion(rows.table))
            for model, rows, results in runs
        ]
        model, rows, _ = runs[0]
        names = column_names(model.fit_for(rows.table).features)
        paths = write_plots(folder, plotted, Table({n: rows.table.columns[n] for n in names}))
    say(f"drew {', '.join(path.name for path in paths)} in {folder}")
