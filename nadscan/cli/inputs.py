"""The inputs that the commands share, and what the user hears while they are read."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import typer

from nadscan.cli.progress import progress
from nadscan.cli.terminal import Status, say
from nadscan.errors import UsageError
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.listener import Listener

if TYPE_CHECKING:
    from nadscan.inputs.reading import Reading

# Each command's text explains it, as Typer's own line would show its Python type.
INPUTS = typer.Argument(metavar="INPUT", hidden=True)


class Terminal(Listener):
    def __init__(self, is_quiet: bool = False) -> None:
        self.is_quiet = is_quiet

    def progress(
        self, doing: str, total: int | None
    ) -> AbstractContextManager[Callable[[int], None]]:
        return super().progress(doing, total) if self.is_quiet else progress(doing, total)

    def note(self, text: str) -> None:
        if not self.is_quiet:
            say(text)

    def warning(self, text: str) -> None:
        say(text)

    def problem(self, text: str) -> None:
        say(text)


def refuse_a_terminal(sources: Sequence[Source]) -> None:
    if sys.stdin and sys.stdin.isatty() and any(one.path == STANDARD_INPUT for one in sources):
        raise UsageError(
            "standard input is a terminal. Pipe a capture or a log into it, or name a file"
        )


def status_of(reading: "Reading") -> Status:
    return Status.DAMAGED if reading.problems else Status.FINISHED
