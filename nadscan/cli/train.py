"""Train a model and write it to a file: `nadscan train`."""

import shlex
import textwrap
import time
from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.console import exiting_on_errors, open_output
from nadscan.cli.options import (
    DATASETS,
    ClockOption,
    ColumnOption,
    DataOption,
    DateOrderOption,
    LabelOption,
    NormalOption,
    SchedulerOption,
    TimezoneOption,
    read_settings,
)
from nadscan.cli.output_checks import check_extension, refuse_to_overwrite
from nadscan.cli.progress import TerminalListener, show_steps
from nadscan.core.errors import UsageError
from nadscan.core.formatting import format_duration, printable
from nadscan.inputs.sources import find_sources
from nadscan.learning.names import (
    DEFAULT_FALSE_ALARMS,
    DEFAULT_SAMPLE_ROWS,
    DEFAULT_SCENES,
    DEFAULT_SITE_FALSE_ALARMS,
    MIN_SCENES,
    Algorithm,
    Dataset,
)
from nadscan.model.bundled import SUFFIX, bundled_models
from nadscan.outputs.files import check_writable

_ALGORITHMS = textwrap.fill(", ".join(Algorithm), 44, break_on_hyphens=False)


def train(
    dataset: Annotated[Dataset, typer.Option(help=DATASETS)],
    data: DataOption = None,
    label: LabelOption = None,
    normal: NormalOption = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="For table: never leave this column out. Repeatable."),
    ] = None,
    algorithm: Annotated[
        Algorithm | None,
        typer.Option(
            metavar="NAME",
            case_sensitive=False,
            help="greedy and greedy-published name the attack, and hybrid also flags novel rows. "
            "The others only tell "
            "attack from normal. "
            f"[default: hybrid for nslkdd, otherwise greedy]\n\n\b\n{_ALGORITHMS}",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="[default: DATASET-ALGORITHM.nadscan]"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="The random seed.")
    ] = 0,
    tune: Annotated[
        bool, typer.Option("--tune", help="Choose parameters by cross-validated grid search.")
    ] = False,
    scheduler: SchedulerOption = None,
    sample: Annotated[
        int,
        typer.Option(
            min=1000,
            metavar="ROWS",
            help="Learn from at most this many rows. Rare classes stay whole.",
        ),
    ] = DEFAULT_SAMPLE_ROWS,
    false_alarms: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=0.5,
            metavar="SHARE",
            help="For hybrid: the share of harmless flows or rows that it may flag. "
            f"[default: {DEFAULT_SITE_FALSE_ALARMS} for traffic, otherwise {DEFAULT_FALSE_ALARMS}]",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="For greedy and hybrid: fit no further member for a class after this long.",
        ),
    ] = None,
    scenes: Annotated[
        int | None,
        typer.Option(
            min=MIN_SCENES,
            metavar="N",
            help="For traffic: how many stretches of traffic to simulate attacks in. "
            f"[default: {DEFAULT_SCENES}]",
        ),
    ] = None,
    keep_flagged: Annotated[
        bool,
        typer.Option(
            "--keep-flagged",
            help="For traffic: also learn as harmless what the bundled model reports.",
        ),
    ] = False,
    learn_labels: Annotated[
        bool,
        typer.Option("--learn-labels", help="For traffic: learn the labels of attacks as classes."),
    ] = False,
    networks: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="For traffic from several networks: which files are whose, as TOML.",
        ),
    ] = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
) -> None:
    """Train a model file. This never changes the model that scan uses by default.

    \b
    Examples:
      nadscan train --dataset nslkdd
      nadscan train --dataset nslkdd --algorithm ensemble
      nadscan train --dataset table --data flows.csv --label Label
      nadscan train --dataset traffic --data quiet-week/ --output site.nadscan
      nadscan train --dataset traffic --data quiet-week/ --algorithm hybrid --false-alarms 0.0005
    """
    algorithm, paths = algorithm or dataset.default_algorithm, data or []
    output = output or Path(f"{dataset}-{algorithm}{SUFFIX}")
    settings = read_settings(columns, zone, date_order, clock)

    import nadscan
    from nadscan.api.models import refuse_bundled
    from nadscan.outputs.models.card import render_card

    with exiting_on_errors():
        check_extension("--output", output, [SUFFIX])
    refuse_bundled(output)
    if output.is_file() and not force:
        raise UsageError(
            f"{output}: the file exists. Replace it with --force, or choose another --output"
        )
    refuse_to_overwrite([output], [networks or "", *(one.path for one in find_sources(paths))])
    check_writable(output)
    began = time.monotonic()
    with show_steps(print_if_redirected=True):
        model = nadscan.train(
            dataset,
            paths,
            label=label or None,
            normal=normal,
            keep=keep or (),
            algorithm=algorithm,
            seed=seed,
            tune=tune,
            scheduler=scheduler,
            sample=sample,
            false_alarms=false_alarms,
            time_limit=time_limit,
            scenes=scenes,
            keep_flagged=keep_flagged,
            learn_labels=learn_labels,
            networks=networks,
            listener=TerminalListener(),
            **settings,
        )
    model.save(output)
    elapsed = format_duration(time.monotonic() - began)
    with open_output(None) as file:
        file.write(render_card(str(output), model.model).encode())
        file.write(f"\nTraining took {elapsed}. Next:\n{_hints(dataset, paths, output)}".encode())


def _hints(dataset: Dataset, paths: list[str], output: Path) -> str:
    # A bundled model takes precedence over a file of the same name.
    model = ["--model", f"./{output}" if str(output) in bundled_models() else str(output)]
    if dataset is Dataset.NSLKDD:  # A folder also holds the test file. A file is for training.
        paths = [path if Path(path).is_dir() else _test_file_beside(path) for path in paths]
    else:  # The training data would be no fair test.
        paths = ["TEST_FILE"]
    data = [arg for path in dict.fromkeys(paths) for arg in ("--data", path)]
    commands = (["evaluate", *model, *data], ["scan", *model, "INPUT"])
    return "".join(f"  nadscan {printable(shlex.join(command))}\n" for command in commands)


def _test_file_beside(path: str) -> str:
    from nadscan.learning.datasets.nslkdd import TEST_FILE

    beside = Path(path).with_name(TEST_FILE)
    return str(beside) if beside.is_file() else "TEST_FILE"
