"""The options that `train` and `evaluate` share."""

from collections.abc import Sequence
from typing import Annotated

import typer

from nadscan.cli.terminal import Status, say
from nadscan.learning.names import Dataset

DatasetOption = Annotated[
    Dataset,
    typer.Option(
        help="nslkdd: downloaded if need be. nctu: your own labelled files in that layout. "
        "traffic: your own flows, with simulated attacks mixed in."
    ),
]
DataOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="A file or a folder. May be repeated. [default: the data set's folder under "
        "NADSCAN_DATA_DIR]",
    ),
]


def require_data(dataset: Dataset, paths: Sequence[str]) -> None:
    if dataset is Dataset.NCTU and not paths:
        say("name the NCTU files with --data. Their licence does not let nadscan download them")
        raise typer.Exit(Status.USAGE)
