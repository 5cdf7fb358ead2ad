"""Make closed or full standard streams harmless, before anything is written to them."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class _BestEffortFile(io.FileIO):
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
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_BestEffortFile(2, "w", closefd=False)),
        sys.stdout.encoding,
        "backslashreplace",
        line_buffering=True,
    )
