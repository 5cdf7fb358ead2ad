"""Measure models on labelled data: `nadscan evaluate`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nadscan.cli.console import Status, open_output, say
from nadscan.cli.options import (
    DATASETS,
    ClockOption,
    ColumnOption,
    DataOption,
    DateOrderOption,
    LabelOption,
    NormalOption,
    TimezoneOption,
    read_settings,
    require_data,
)
from nadscan.cli.progress import progress, show_steps
from nadscan.core.errors import NadscanError
from nadscan.learning.names import DEFAULT_TEST_SCENES, MIN_SCENES, Dataset

if TYPE_CHECKING:
    from nadscan.learning.datasets.examples import Examples
    from nadscan.model.model import Model

_UNUSED_SEED = 2**31  # `train` takes only lower seeds, so no model has seen these scenes.


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def evaluate(
    names: Annotated[
        list[str],
        typer.Option(
            "--model", metavar="NAME|FILE", help="Repeat it to compare several in one table."
        ),
    ],
    dataset: Annotated[
        Dataset | None, typer.Option(help=f"{DATASETS} [default: the model's]")
    ] = None,
    data: DataOption = None,
    label: LabelOption = None,
    normal: NormalOption = None,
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
    scenes: Annotated[
        int | None,
        typer.Option(
            min=MIN_SCENES,
            metavar="N",
            help="For traffic: simulate attacks, in this many scenes. "
            f"[default: none if --data has labelled attacks, otherwise {DEFAULT_TEST_SCENES}]",
        ),
    ] = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
) -> None:
    """Measure models on labelled data.

    A model of nslkdd is measured on KDDTest+, unless --data names other rows.

    \b
    Examples:
      nadscan evaluate --model nslkdd
      nadscan evaluate --model table-greedy.nadscan --data later-flows.csv
      nadscan evaluate --model nslkdd --model nslkdd-svm.nadscan --plots figures
    """
    settings = read_settings(columns, zone, date_order, clock)
    if plots:
        _prepare_plots(plots)

    from nadscan.learning.cost import read_cost_matrix
    from nadscan.learning.datasets import load_examples
    from nadscan.learning.datasets.examples import Request
    from nadscan.learning.evaluate import evaluate_model, fair_rows
    from nadscan.outputs.models.evaluation import render_json, render_text
    from nadscan.pipeline.settings import to_read_options

    costs = read_cost_matrix(cost_matrix) if cost_matrix else None
    models, loading_s = zip(*map(_timed_load, names), strict=True)
    dataset = dataset or _dataset_of(models)
    require_data(dataset, data or [])
    request = Request(
        data or [],
        False,
        _UNUSED_SEED,
        scenes,
        to_read_options(settings),
        label=label or str(models[0].card.get("label", "")),
        normal=models[0].card.get("normal") if normal is None else normal,
        features=[name for model in models for name in model.fits[0].features],
    )
    with show_steps(print_if_redirected=False):
        by_schema = {
            schema: load_examples(dataset, replace(request, schema=schema))
            for schema in dict.fromkeys(model.schema for model in models)
        }
    is_fair = fair_rows(models, by_schema[models[0].schema])
    by_schema = {schema: examples[is_fair] for schema, examples in by_schema.items()}
    test_sets = [by_schema[model.schema] for model in models]
    evaluations = []
    with progress("Scoring", len(models)) as advance:
        for name, model, examples, seconds in zip(names, models, test_sets, loading_s, strict=True):
            metadata = {
                "model": name,
                "dataset": dataset,
                "files": [source["file"] for source in examples.sources],
                "simulated": bool(examples.card.get("simulated_scenes")),
                "rows_left_out": len(is_fair) - len(examples),
                "loading_seconds": seconds,
            }
            try:
                evaluations.append(metadata | evaluate_model(model, examples, costs))
            except NadscanError as error:
                raise NadscanError(f"{name}: {error}") from None
            if costs and evaluations[-1]["cost_score"] is None:
                say(f"{name} names none of these attacks, so only a binary matrix could score it")
            advance(1)
    with open_output(None) as file:
        file.write((render_json if form is Format.JSON else render_text)(evaluations).encode())
    if plots:
        _draw(plots, list(zip(models, test_sets, evaluations, strict=True)))


def _dataset_of(models: Sequence["Model"]) -> Dataset:
    name, *others = {model.dataset for model in models}
    if others or name not in list(Dataset):
        say("these models have no data set in common. Name one with --dataset")
        raise typer.Exit(Status.USAGE)
    return Dataset(name)


def _timed_load(name: str) -> tuple["Model", float]:
    from nadscan.pipeline.settings import load_model

    began = time.perf_counter()
    return load_model(name).model, time.perf_counter() - began


def _prepare_plots(folder: Path) -> None:
    if not find_spec("matplotlib"):
        raise NadscanError("--plots needs Matplotlib. Install nadscan's `plots` extra")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NadscanError(f"{folder}: cannot be made a folder: {error.strerror}") from None


def _draw(folder: Path, runs: list[tuple["Model", "Examples", dict[str, Any]]]) -> None:
    from nadscan.core.table import Table, column_names
    from nadscan.outputs.models.plots import Plotted, write_plots

    with progress("Drawing", None):
        plotted = [
            Plotted(results, rows.targets > 0, model.fit_for(rows.table).attack_scores(rows.table))
            for model, rows, results in runs
        ]
        model, rows, _ = runs[0]
        names = column_names(model.fit_for(rows.table).features)
        paths = write_plots(folder, plotted, Table({n: rows.table.columns[n] for n in names}))
    say(f"drew {', '.join(path.name for path in paths)} in {folder}")
    if folder / "roc.png" not in paths:
        say("the curves were left out, as they need both normal rows and attacks")
