"""Measure models on labelled data: `nadscan evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.console import open_output, say
from nadscan.cli.examine import ViewFormat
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
)
from nadscan.cli.progress import TerminalListener, progress, show_steps
from nadscan.core.errors import UsageError
from nadscan.learning.names import DEFAULT_TEST_SCENES, MIN_SCENES, Dataset
from nadscan.model.bundled import DEFAULT_MODEL, DEFAULT_ROW_MODEL, SUFFIX


def evaluate(
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME|FILE",
            help="Repeat it to compare several in one table. "
            "[default: the only model file in this folder, or else nslkdd]",
        ),
    ] = None,
    dataset: Annotated[
        Dataset | None, typer.Option(help=f"{DATASETS} [default: the model's]")
    ] = None,
    data: DataOption = None,
    label: LabelOption = None,
    normal: NormalOption = None,
    form: Annotated[
        ViewFormat, typer.Option("--format", help="json is one object.")
    ] = ViewFormat.TABLE,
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
      nadscan evaluate
      nadscan evaluate --model table-greedy.nadscan --data later-flows.csv
      nadscan evaluate --model nslkdd --model nslkdd-svm.nadscan --plots figures
    """
    import nadscan
    from nadscan.api.evaluation import prepare_plots

    settings = read_settings(columns, zone, date_order, clock)
    if plots:
        prepare_plots(plots)
    names = names or [_model_here(dataset)]
    with show_steps(print_if_redirected=False):
        results = nadscan.evaluate(
            names,
            data,
            dataset=dataset,
            label=label or None,
            normal=normal,
            cost_matrix=cost_matrix,
            scenes=scenes,
            listener=TerminalListener(),
            **settings,
        )
    with open_output(None) as file:
        file.write(
            (json.dumps(dict(results)) + "\n" if form is ViewFormat.JSON else str(results)).encode()
        )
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
