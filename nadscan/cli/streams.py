"""Make closed or full standard streams harmless, before anything is written to them."""

import io
import os
import sys
from contextlib import suppress
from typing import Any

from nadscan.errors import NadscanError


class _ResultsFile(io.FileIO):
    has_failed = False

    def write(self, data: Any, /) -> int:
        """After one failure the rest is dropped, as Python would fail on it again when it exits."""
        try:
            return len(data) if self.has_failed else super().write(data)
        except OSError as error:
            self.has_failed = True
            if isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough.
                raise
            raise NadscanError(f"standard output cannot be written: {error.strerror}") from None


class _MessagesFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)  # None if the write would have to wait.
        return len(data)


def guard_standard_streams() -> None:
    """A message that cannot be written is dropped. Results that cannot be are an ordinary error."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            # Takes that number, which a results file would otherwise get. Writes to it still fail.
            os.open(os.devnull, os.O_RDONLY)
    encoding = sys.stdout.encoding if sys.stdout else None
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(file), encoding, "backslashreplace", line_buffering=True)
        for file in (_ResultsFile(1, "w", closefd=False), _MessagesFile(2, "w", closefd=False))
    )
