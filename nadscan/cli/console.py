"""Write messages to standard error and results to standard output, and define exit statuses."""

import io
import os
import select
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import IO, Any

from nadscan.cli.signals import Terminated
from nadscan.core.errors import NadscanError, UsageError
from nadscan.core.formatting import printable
from nadscan.outputs.files import atomic_write
from nadscan.outputs.options import TableOptions


class Status(IntEnum):
    FINISHED = 0
    INCIDENT = 1
    USAGE = 2
    FAILED = 3
    DAMAGED = 4
    INTERRUPTED = 130
    TERMINATED = 143


def say(message: str) -> None:
    sys.stderr.write(f"nadscan: {printable(message)}\n")  # One write, as threads print too.


def report_failure(error: BaseException) -> tuple[Status, str]:
    """Say what went wrong, and return the exit status with that message."""
    if isinstance(error, KeyboardInterrupt):
        status = Status.TERMINATED if isinstance(error, Terminated) else Status.INTERRUPTED
        return status, status.name.lower()
    message = str(error)
    if isinstance(error, MemoryError):
        message = "out of memory. Give it fewer files at a time"
    elif not isinstance(error, NadscanError):
        message = f"internal error ({type(error).__name__}: {error}). NADSCAN_DEBUG=1 shows where"
        if os.environ.get("NADSCAN_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
    for line in error.report.problems if hasattr(error, "report") else [message]:
        say(line)
    return Status.USAGE if isinstance(error, UsageError) else Status.FAILED, message


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Open the file for an atomic write, or standard output if the path is None or "-"."""
    if path and str(path) != "-":
        with atomic_write(path) as file:
            yield file
        return
    with suppress(BrokenPipeError):  # A reader such as `head` has closed the pipe.
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def print_results(text: str, path: Path | None = None) -> bool:
    """Write to the file, or to standard output. Return False if its reader has closed the pipe."""
    with open_output(path) as file:
        file.write(text.encode())
        file.flush()
        return True
    return False  # `open_output` has suppressed the error.


def has_reader() -> bool:
    """Check that standard output is not a closed pipe, as the next write may be a long way off."""
    with suppress(OSError, AttributeError):  # It is not a real file, or the system cannot poll.
        poll = select.poll()
        poll.register(sys.stdout, select.POLLERR)
        return not any(events & select.POLLERR for _, events in poll.poll(0))
    return True


class _ResultsFile(io.FileIO):
    has_failed = False

    def write(self, data: Any, /) -> int:
        """Drop all data after a failure, or Python would fail again when it flushes at exit."""
        try:
            return len(data) if self.has_failed else super().write(data)
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError):  # A reader such as `head` has closed the pipe.
                raise
            raise NadscanError(f"standard output cannot be written: {error.strerror}") from None


class _MessagesFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)  # It returns None if it would block.
        return len(data)


def wrap_standard_streams() -> None:
    """Make a failed write to stdout an ordinary error, and ignore a failed write to stderr."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            # Occupy the descriptor, or a results file would get it. Writes to it still fail.
            os.open(os.devnull, os.O_RDONLY)
    encoding = sys.stdout.encoding if sys.stdout else None
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True)
        for file in (_ResultsFile(1, "w", closefd=False), _MessagesFile(2, "w", closefd=False))
    )


def terminal_options(top: int) -> TableOptions:
    width = shutil.get_terminal_size((TableOptions.width, 0)).columns
    return TableOptions(width, sys.stdout.isatty() and not os.environ.get("NO_COLOR"), top)


def exit_status(problems: Sequence[str]) -> Status:
    return Status.DAMAGED if problems else Status.FINISHED
