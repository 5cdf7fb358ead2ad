"""The arguments and the reading that the commands share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.progress import progress
from nadscan.cli.terminal import Status, say
from nadscan.inputs.options import DateOrder
from nadscan.inputs.sources import STANDARD_INPUT, Source

if TYPE_CHECKING:
    from nadscan.inputs.reading import Reading

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="Captures or flow logs, compressed or not: files, folders, or - for standard input.",
        show_default=False,
    ),
]
DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option(help="How to read a date such as 03/04/2025, where the log does not show it."),
]


def read(sources: Sequence[Source], date_order: DateOrder | None) -> "Reading":
    from nadscan.inputs.reading import read_sources

    if any(source.path == STANDARD_INPUT for source in sources) and sys.stdin.isatty():
        say("standard input is a terminal. Pipe a capture or a log into it, or name a file")
        raise typer.Exit(Status.USAGE)
    sizes = [source.size_bytes for source in sources]
    with progress("Reading", None if None in sizes else sum(filter(None, sizes))) as advance:
        return read_sources(sources, date_order, advance)


def tell_problems(reading: "Reading") -> None:
    if not reading.size:
        reading.explain_emptiness()
    for problem in reading.problems:
        say(problem)


def status_of(reading: "Reading") -> Status:
    if not reading.size:
        return Status.FAILED
    return Status.DAMAGED if reading.problems else Status.FINISHED
