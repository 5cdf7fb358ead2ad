"""Train a model and write it to a file: `nadscan train`."""

import shlex
import textwrap
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
    SchedulerOption,
    TimezoneOption,
    read_settings,
    require_data,
)
from nadscan.cli.output_checks import extension_error, refuse_to_overwrite
from nadscan.cli.progress import show_steps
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
    is_fixed_recipe,
)
from nadscan.model.bundled import SUFFIX, bundled_models
from nadscan.outputs.files import atomic_write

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
            help="greedy names the attack, and hybrid also flags novel rows. The others only tell "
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
            help="For greedy and hybrid: try no further sub-model for a class after this long.",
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
    log_settings = read_settings(columns, zone, date_order, clock)
    algorithm = algorithm or (Algorithm.HYBRID if dataset is Dataset.NSLKDD else Algorithm.GREEDY)
    output, paths = output or Path(f"{dataset}-{algorithm}{SUFFIX}"), data or []
    require_data(dataset, paths)
    is_fixed = is_fixed_recipe(dataset, algorithm)
    inapplicable = {
        "--false-alarms": false_alarms is not None and algorithm is not Algorithm.HYBRID,
        "--time-limit": time_limit is not None and (is_fixed or not algorithm.names_classes),
        "--tune": tune and is_fixed,
        "--sample": sample != DEFAULT_SAMPLE_ROWS and is_fixed,
    }
    if dataset is not Dataset.TABLE:
        inapplicable |= {
            "--label": bool(label),
            "--normal": normal is not None,
            "--keep": bool(keep),
        }
    if dataset is not Dataset.TRAFFIC:
        inapplicable |= {"--keep-flagged": keep_flagged, "--learn-labels": learn_labels}
        inapplicable |= {"--networks": bool(networks), "--scenes": bool(scenes)}
    refusals = (
        f"{o} does not apply to {algorithm} on {dataset}" for o in inapplicable if inapplicable[o]
    )
    scheduler_error = "--scheduler needs --tune" if scheduler is not None and not tune else None
    if refusal := next(refusals, scheduler_error) or _output_error(output, force):
        say(refusal)
        raise typer.Exit(Status.USAGE)
    in_use = [networks or "", *(source.path for source in find_sources(paths))]
    refuse_to_overwrite([output], in_use)

    from nadscan.engine.cluster import connected
    from nadscan.learning import train as learning
    from nadscan.learning.algorithms import Settings
    from nadscan.learning.datasets.examples import Request
    from nadscan.model.file import write_model
    from nadscan.outputs.models.card import render_card
    from nadscan.pipeline.settings import to_read_options

    began = time.monotonic()
    options = to_read_options(log_settings)
    request = Request(
        paths, True, seed, scenes, options, None, networks, keep_flagged, learn_labels, label
    )
    request = replace(request, normal=normal, keep=keep or ())
    default = DEFAULT_SITE_FALSE_ALARMS if dataset is Dataset.TRAFFIC else DEFAULT_FALSE_ALARMS
    budget = default if false_alarms is None else false_alarms
    settings = Settings(seed, tune, time_limit, budget, sample)
    settings = settings if scheduler is None else replace(settings, search_backend="dask")
    cluster = nullcontext() if scheduler is None else connected(scheduler, say, as_default=True)
    # The libraries warn of such things as constant columns, which the user can do nothing about.
    # Their threads also reset the filters, so warnings that get through are recorded and dropped.
    with atomic_write(output) as file, warnings.catch_warnings(action="ignore", record=True):
        with cluster, show_steps(print_if_redirected=True):
            model = learning.train(dataset, algorithm, request, settings)
        write_model(model, file)
    elapsed = format_duration(time.monotonic() - began)
    with open_output(None) as file:
        file.write(render_card(str(output), model).encode())
        file.write(f"\nTraining took {elapsed}. Next:\n{_hints(dataset, paths, output)}".encode())


def _output_error(output: Path, force: bool) -> str | None:
    if refusal := extension_error("--output", output, [SUFFIX]):
        return refusal
    if output.resolve() in (path.resolve() for path in bundled_models().values()):
        return f"{output}: a bundled model is never overwritten. Choose another --output"
    if output.is_file() and not force:
        return f"{output}: the file exists. Replace it with --force, or choose another --output"
    return None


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
