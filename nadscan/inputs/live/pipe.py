"""Standard input, or a named pipe."""

import os
import select
import stat
import sys
from contextlib import suppress

from nadscan.inputs.live.arriving import Arriving
from nadscan.inputs.sources import STANDARD_INPUT, Source

_MOST_BYTES = 1 << 16  # As much as a pipe holds.


def is_pipe(source: Source) -> bool:
    if os.name == "posix" and (sys.stdin or source.path != STANDARD_INPUT):
        with suppress(OSError):
            where = sys.stdin.fileno() if source.path == STANDARD_INPUT else source.path
            mode = os.stat(where).st_mode  # noqa: PTH116
            return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


class Pipe(Arriving):
    def __init__(self, source: Source) -> None:
        super().__init__(source.name)
        is_standard = source.path == STANDARD_INPUT
        self._descriptor = os.dup(0) if is_standard else os.open(source.path, os.O_RDONLY)

    def _receive(self, most_bytes: int, wait_s: float) -> bytes | None:
        if not select.select([self._descriptor], [], [], wait_s)[0]:
            return b""
        return os.read(self._descriptor, min(most_bytes, _MOST_BYTES)) or None

    def close(self) -> None:
        os.close(self._descriptor)
