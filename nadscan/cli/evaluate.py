"""Measure models on labelled data: `nadscan evaluate`."""

import json
from pathlib import Path
from typing import Any

import typer

import nadscan
from nadscan.cli.console import print_results, say
from nadscan.cli.options import (
    DATA,
    DATASETS,
    VIEW_FORMAT,
    LabelOptions,
    ViewFormat,
    option,
    with_options,
)
from nadscan.cli.progress import TerminalListener, progress, show_steps
from nadscan.core.errors import UsageError
from nadscan.learning.names import DEFAULT_TEST_SCENES, MIN_SCENES, Dataset
from nadscan.model.bundled import DEFAULT_MODEL, DEFAULT_ROW_MODEL, SUFFIX


@with_options(LabelOptions)
def evaluate(
    context: typer.Context,
    names: list[str] | None = option(
        "--model",
        "NAME|FILE",
        "Repeat it to compare several. [default: the only model file here, or else nslkdd]",
    ),
    dataset: Dataset | None = option("--dataset", None, f"{DATASETS} [default: the model's]"),
    data: list[str] | None = DATA,
    form: ViewFormat = VIEW_FORMAT,
    cost_matrix: str | None = option(
        "--cost-matrix", "FILE", "A CSV of costs, with a row for each true class."
    ),
    plots: Path | None = option("--plots", "DIR", "Also draw the results, as PNG files here."),
    scenes: int | None = option(
        "--scenes",
        "N",
        "For traffic: simulate attacks in this many samples of it. "
        f"[default: none if --data has labelled attacks, otherwise {DEFAULT_TEST_SCENES}]",
        min=MIN_SCENES,
    ),
    **settings: Any,
) -> None:
    """Measure models on labelled data.

    A model of nslkdd is measured on KDDTest+, unless --data names other rows.

    \b
    Examples:
      nadscan evaluate
      nadscan evaluate --model table-greedy.nadscan --data later-flows.csv
      nadscan evaluate --model nslkdd --model nslkdd-svm.nadscan --plots figures
    """
    from nadscan.api.evaluation import prepare_plots

    if plots:
        prepare_plots(plots)
    names = names or [_model_here(dataset)]
    settings |= {"dataset": dataset, "cost_matrix": cost_matrix, "scenes": scenes}
    with show_steps(print_if_redirected=False):
        results = nadscan.evaluate(names, data, listener=TerminalListener(), **settings)
    print_results(json.dumps(dict(results)) + "\n" if form is ViewFormat.JSON else str(results))
    if plots:
        with progress("Drawing", None):
            paths = results.plot(plots)
        say(f"drew {', '.join(path.name for path in paths)} in {plots}")
        if plots / "roc.png" not in paths:
            say("the curves were left out, as they need both normal rows and attacks")


def _model_here(dataset: Dataset | None) -> str:
    files = sorted(path.name for path in Path().glob(f"*{SUFFIX}") if path.is_file())
    if files[1:]:
        raise UsageError(
            f"this folder has several models: {', '.join(files)}. "
            "Name one with --model, or repeat that to compare them"
        )
    if files:
        say(f"taking {files[0]}, the only model in this folder")
        return files[0]
    name = DEFAULT_MODEL if dataset is Dataset.TRAFFIC else DEFAULT_ROW_MODEL
    say(f"taking the bundled {name}, as this folder has no model")
    return name
