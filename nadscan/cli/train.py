"""`nadscan train`."""

import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.inputs import DateOrderOption
from nadscan.cli.progress import progress
from nadscan.cli.terminal import Status, refuse_to_overwrite, say
from nadscan.inputs.sources import find_sources
from nadscan.model.bundled import SUFFIX, bundled_models
from nadscan.outputs.files import replacing
from nadscan.words import printable


class Dataset(StrEnum):
    TRAFFIC = "traffic"


class Algorithm(StrEnum):
    GREEDY = "greedy"


def train(
    dataset: Annotated[
        Dataset, typer.Option(help="traffic: your harmless flows, with simulated attacks mixed in.")
    ],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="A capture, a flow log or a folder of them. May be repeated. "
            "[default: traffic/train under NADSCAN_DATA_DIR]",
        ),
    ] = None,
    algorithm: Annotated[Algorithm, typer.Option(help="The method.")] = Algorithm.GREEDY,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: DATASET-ALGORITHM.nadscan]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="For all that is random.")
    ] = 0,
    scenes: Annotated[
        int, typer.Option(min=20, metavar="N", help="Simulated scenes; fewer train faster.")
    ] = 400,
    date_order: DateOrderOption = None,
) -> None:
    """Train a model file. This never changes the model that scan uses by default.

    \b
    Example:
      nadscan train --dataset traffic --data quiet-week/ --output site.nadscan
    """
    output = output or Path(f"{dataset}-{algorithm}{SUFFIX}")
    data_folder = os.environ.get("NADSCAN_DATA_DIR")
    paths = data or ([str(Path(data_folder, "traffic", "train"))] if data_folder else [])
    if refusal := _refusal(paths, output, force):
        say(refusal)
        raise typer.Exit(Status.USAGE)
    refuse_to_overwrite([output], [source.path for source in find_sources(paths)])

    from nadscan.learning.traffic import read_recordings, training_rows
    from nadscan.learning.train import train_traffic
    from nadscan.model.file import write_model
    from nadscan.outputs.card import render_card

    with replacing(output) as file:
        with progress("Reading", None):
            recordings = read_recordings(paths, date_order)
        with progress("Simulating", scenes) as advance:
            rows = training_rows(recordings, scenes, seed, advance)
        with progress("Fitting", None):
            model = train_traffic(recordings, rows, seed)
        write_model(model, file)
    print(render_card(str(output), model))
    print(printable(f"Use it with: nadscan scan --model {shlex.quote(str(output))} INPUT"))


def _refusal(paths: list[str], output: Path, force: bool) -> str | None:
    if not paths:
        return "name the traffic to learn from with --data"
    if output.resolve() in (path.resolve() for path in bundled_models().values()):
        return f"{output}: a bundled model is never overwritten. Choose another --output"
    if output.is_file() and not force:
        return f"{output}: the file exists. Replace it with --force, or choose another --output"
    return None
