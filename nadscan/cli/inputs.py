"""The arguments and the reading that the commands share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.progress import progress
from nadscan.cli.terminal import Status, say
from nadscan.inputs.options import ReadOptions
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


def read(sources: Sequence[Source], options: ReadOptions) -> "Reading":
    from nadscan.inputs.reading import read_sources

    is_terminal = sys.stdin and sys.stdin.isatty()
    if is_terminal and any(source.path == STANDARD_INPUT for source in sources):
        say("standard input is a terminal. Pipe a capture or a log into it, or name a file")
        raise typer.Exit(Status.USAGE)
    sizes = [source.size_bytes for source in sources]
    with progress("Reading", None if None in sizes else sum(filter(None, sizes))) as advance:
        reading = read_sources(sources, options, advance)
    if options.columns:
        _require_columns(reading, options)
    return reading


def _require_columns(reading: "Reading", options: ReadOptions) -> None:
    """A misspelt name must not leave its column unread in silence."""
    from nadscan.inputs.logs.dialect import plain_name
    from nadscan.inputs.report import listed

    found = {name: None for report in reading.reports for name in report.columns}
    for role, name in options.columns.items():
        if found and plain_name(name) not in map(plain_name, found):
            say(f"--column {role}={name}: no input has that column. {listed(found)}")
            raise typer.Exit(Status.USAGE)


def tell_problems(reading: "Reading") -> None:
    if not reading.size:
        reading.explain_emptiness()
    elif passed_over := reading.passed_over:
        say(f"passed over {passed_over}")
    for problem in reading.problems:
        say(problem)


def status_of(reading: "Reading") -> Status:
    if not reading.size:
        return Status.FAILED
    return Status.DAMAGED if reading.problems else Status.FINISHED
