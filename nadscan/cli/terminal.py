"""Exit statuses, messages on standard error, and results on standard output."""

import os
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import IO

import typer

from nadscan.errors import NadscanError
from nadscan.outputs.files import is_stream, replacing
from nadscan.words import printable


class Status(IntEnum):
    FINISHED = 0
    INCIDENT = 1
    USAGE = 2
    FAILED = 3
    DAMAGED = 4
    INTERRUPTED = 130
    TERMINATED = 143


def say(message: str) -> None:
    sys.stderr.write(f"nadscan: {printable(message)}\n")  # In one piece, as threads may speak too.


def explain(error: Exception) -> str:
    if isinstance(error, NadscanError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Give it fewer files at a time"
    if os.environ.get("NADSCAN_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    return f"internal error ({type(error).__name__}: {error}). NADSCAN_DEBUG=1 shows where"


@contextmanager
def results_to(path: Path | None) -> Iterator[IO[bytes]]:
    """The file, written whole or not at all, or standard output for None and "-"."""
    if path and str(path) != "-":
        with replacing(path) as file:
            yield file
        return
    with suppress(BrokenPipeError):  # A reader such as `head` has seen enough.
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def print_results(text: str) -> bool:
    """At once. False when the reader has left."""
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        return False
    return True


def has_reader() -> bool:
    """False once standard output is a pipe that nobody reads, which no write may show for long."""
    with suppress(OSError, AttributeError):  # It is no real file, or the system cannot poll.
        poll = select.poll()
        poll.register(sys.stdout, select.POLLERR)
        return not any(events & select.POLLERR for _, events in poll.poll(0))
    return True


def refuse_to_overwrite(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    taken = set(map(_identity, inputs))
    for output in outputs:
        if output and str(output) != "-" and not is_stream(output):
            if _identity(output) in taken or _is_standard_input(output):
                say(f"{output}: this command already reads or writes that file")
                raise typer.Exit(Status.USAGE)
            taken.add(_identity(output))


def _identity(path: str | Path) -> object:
    """The same for every name of a file, hard links too."""
    try:
        found = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return found.st_dev, found.st_ino


def _is_standard_input(path: Path) -> bool:
    return bool(sys.stdin) and path.is_file() and os.path.samestat(path.stat(), os.fstat(0))
