"""Define the base class of live inputs, whose reads wait for the writer, and read pipes."""

import os
import select
import stat
import sys
import time
from contextlib import suppress
from typing import Any

from nadscan.core.errors import Stopped
from nadscan.inputs.live.rotation import Fingerprint
from nadscan.inputs.sources import STANDARD_INPUT, Source

_POLL_S = 0.2
_GATHER_S = 0.1  # Bytes that arrive within this time are returned together, not packet by packet.
_DRAIN_S = 1.0  # Ctrl-C reaches the writer too, which then flushes its last packets.
_MAX_BYTES = 1 << 16  # The capacity of a pipe.


class LiveStream:
    """An input that may still grow. A subclass supplies its bytes in `_receive`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_behind = False  # More data was waiting than the reads could take.
        self.is_stopped = False
        self.problems: set[str] = set()  # Warnings of lost rows. Reading continues after them.
        self._unread = b""
        self._is_over = False
        self._stop_at: float | None = None

    def _receive(self, max_bytes: int, wait_s: float) -> bytes | None:
        """Return the next bytes, which are empty after a timeout, or None at the end."""
        raise NotImplementedError

    def close(self) -> None:
        pass

    @property
    def generation(self) -> Fingerprint:
        """Identifies the file that is being read, if this is one that may be rotated."""
        return Fingerprint()

    def dropped_packets(self) -> int | None:
        """Return how many packets were dropped since the last call, or None if that is unknown."""
        return None

    def stop(self) -> None:
        """Make reads raise Stopped once the pending bytes are read. Safe in a signal handler."""
        self.is_stopped = True

    def peek(self, size: int) -> bytes:
        while len(self._unread) < size and not self._is_over:
            self._unread += self._next(size, _POLL_S)
        return self._unread[:size]

    def readinto1(self, buffer: Any, /) -> int:
        """Wait for the first bytes, but only briefly for more."""
        while not (self._unread or self._is_over):
            was_stopped = self.is_stopped
            self._unread = self._next(len(buffer), _POLL_S)
            if was_stopped and not (self._unread or self._is_over):
                raise Stopped
        parts, size = [self._unread], len(self._unread)
        deadline = time.monotonic() + _GATHER_S
        while size < len(buffer) and not self._is_over and time.monotonic() < deadline:
            parts.append(self._next(len(buffer) - size, max(deadline - time.monotonic(), 0)))
            size += len(parts[-1])
        data, size = b"".join(parts), min(size, len(buffer))
        buffer[:size], self._unread = data[:size], data[size:]
        self.is_behind |= size == len(buffer) and not self._is_over
        return size

    @property
    def is_overdue(self) -> bool:
        """Whether it was stopped, and the time for reading its pending bytes is over."""
        if self.is_stopped:
            self._stop_at = self._stop_at or time.monotonic() + _DRAIN_S
        return self._stop_at is not None and time.monotonic() > self._stop_at

    def _next(self, max_bytes: int, wait_s: float) -> bytes:
        if self.is_overdue:
            return b""
        part = self._receive(max_bytes, wait_s)
        self._is_over = part is None
        self.is_behind &= bool(part)
        return part or b""


def is_pipe(source: Source) -> bool:
    if os.name == "posix" and (sys.stdin or source.path != STANDARD_INPUT):
        with suppress(OSError):
            where = sys.stdin.fileno() if source.path == STANDARD_INPUT else source.path
            mode = os.stat(where).st_mode  # noqa: PTH116
            return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


class Pipe(LiveStream):
    def __init__(self, source: Source) -> None:
        super().__init__(source.name)
        is_stdin = source.path == STANDARD_INPUT
        self._descriptor = os.dup(0) if is_stdin else os.open(source.path, os.O_RDONLY)

    def _receive(self, max_bytes: int, wait_s: float) -> bytes | None:
        if not select.select([self._descriptor], [], [], wait_s)[0]:
            return b""
        return os.read(self._descriptor, min(max_bytes, _MAX_BYTES)) or None

    def close(self) -> None:
        os.close(self._descriptor)
