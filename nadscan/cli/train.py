"""Train a model and write it to a file: `nadscan train`."""

import shlex
import textwrap
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

import nadscan
from nadscan.cli.console import print_results
from nadscan.cli.options import DATA, DATASETS, SCHEDULER, LabelOptions, option, with_options
from nadscan.cli.output_checks import check_output, refuse_to_overwrite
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

_ALGORITHMS = (
    "greedy and greedy-published name the attack, and hybrid also flags novel rows. The others "
    "only tell attack from normal. [default: hybrid for nslkdd, otherwise greedy]\n\n\b\n"
) + textwrap.fill(", ".join(Algorithm), 44, break_on_hyphens=False)


class _TrainingOptions:
    keep: list[str] | None = option(
        "--keep", "COLUMN", "For table: never leave this column out. Repeatable."
    )
    seed: int = option("--seed", "N", "The random seed.", 0, min=0, max=2**31 - 1)
    tune: bool = option("--tune", None, "Choose parameters by cross-validated grid search.", False)
    scheduler: str | None = SCHEDULER
    sample: int = option(
        "--sample", "ROWS", "Learn from at most this many rows.", DEFAULT_SAMPLE_ROWS, min=1000
    )
    false_alarms: float | None = option(
        "--false-alarms",
        "SHARE",
        "For hybrid: the share of harmless flows or rows that it may flag. "
        f"[default: {DEFAULT_SITE_FALSE_ALARMS} for traffic, otherwise {DEFAULT_FALSE_ALARMS}]",
        min=0,
        max=0.5,
    )
    time_limit: float | None = option(
        "--time-limit", "SECONDS", "For greedy and hybrid: stop adding to a class by then.", min=0
    )
    scenes: int | None = option(
        "--scenes",
        "N",
        f"For traffic: simulate attacks in this many samples of it. [default: {DEFAULT_SCENES}]",
        min=MIN_SCENES,
    )
    keep_flagged: bool = option(
        "--keep-flagged", None, "For traffic: learn even reported incidents as harmless.", False
    )
    learn_labels: bool = option(
        "--learn-labels", None, "For traffic: learn the labels of attacks as classes.", False
    )
    networks: str | None = option(
        "--networks", "FILE", "For traffic: which files come from which network, as TOML."
    )


@with_options(LabelOptions, _TrainingOptions)
def train(
    context: typer.Context,
    dataset: Dataset = option("--dataset", None, DATASETS, ...),
    data: list[str] | None = DATA,
    algorithm: Algorithm | None = option("--algorithm", "NAME", _ALGORITHMS),
    output: Path | None = option("--output -o", "FILE", "[default: DATASET-ALGORITHM.nadscan]"),
    force: bool = option("--force", None, "Replace an existing file.", False),
    **settings: Any,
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
    from nadscan.api.models import refuse_bundled

    algorithm, paths = algorithm or dataset.default_algorithm, data or []
    output = output or Path(f"{dataset}-{algorithm}{SUFFIX}")
    check_output("--output", output, [SUFFIX])
    refuse_bundled(output)
    if output.is_file() and not force:
        raise UsageError(f"{output}: the file exists. Replace it with --force, or name another")
    refuse_to_overwrite(
        [output], [settings["networks"], *(one.path for one in find_sources(paths))]
    )
    check_writable(output)
    began, listener = time.monotonic(), TerminalListener()
    with show_steps(print_if_redirected=True):
        model = nadscan.train(dataset, paths, algorithm=algorithm, listener=listener, **settings)
    model.save(output)
    elapsed, hints = format_duration(time.monotonic() - began), _hints(dataset, paths, output)
    print_results(f"{replace(model, name=str(output))}\nTraining took {elapsed}. Next:\n{hints}")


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
