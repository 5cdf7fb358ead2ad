"""A file that grows and is rotated, as one endless stream of its generations."""

import os
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from nadscan.errors import InputError
from nadscan.inputs.capture.frames import container_for
from nadscan.inputs.compression import DECOMPRESSORS
from nadscan.inputs.live.arriving import Arriving
from nadscan.inputs.live.rotated import HEAD_BYTES, RotatedFiles, head_of
from nadscan.words import amount_of_data

PATIENCE_S = 10  # A rotation may create a file first and set its permissions afterwards.

_REMEMBERED_BYTES = 1024


class GrowingFile(Arriving):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = Path(path)
        self._file: IO[bytes] = self._path.open("rb", buffering=0)
        self._later: deque[IO[bytes]] = deque()  # Held open, so that no rotation can take them.
        # Of this generation: how far it is read, how large it was seen to be, and its bytes so far.
        self._position = self._size = 0
        self._first_read = self._last_read = b""
        self._unreadable: tuple[OSError, float] | None = None  # With the time since which.
        if self._at(0, 8).startswith(tuple(DECOMPRESSORS)):
            self.close()
            raise InputError("a compressed file cannot be followed. Scan it without --follow")
        self._rotated = RotatedFiles(self._path)

    def _receive(self, most_bytes: int, wait_s: float) -> bytes:
        # A file that was truncated may have grown past the old place again, so sizes do not tell.
        known = len(self._last_read)
        data = self._at(self._position - known, known + most_bytes)
        is_truncated = not data.startswith(self._last_read)
        fresh = b"" if is_truncated else data[known:]
        # Decided before the look, as a writer may add its last rows here just before it moves on.
        has_later = bool(self._later)
        self._look_for_later(is_truncated)
        if fresh:
            return self._taken(fresh)
        if has_later:
            return self._move_on(is_truncated) or self._receive(most_bytes, wait_s)
        if self._later:
            return self._receive(most_bytes, wait_s)
        time.sleep(wait_s)
        return b""

    def _taken(self, fresh: bytes) -> bytes:
        self._position += len(fresh)
        self._size = max(self._size, os.fstat(self._file.fileno()).st_size)
        if not self._last_read:
            # Truncation under a writer that keeps its place leaves a hole before the next line.
            fresh = fresh.lstrip(b"\0")
        self._first_read += fresh[: HEAD_BYTES - len(self._first_read)]
        self._last_read = (self._last_read + fresh[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
        return fresh

    def _look_for_later(self, is_truncated: bool) -> None:
        try:
            self._later += self._open_later(is_truncated and not self._later)
            self._unreadable = None
        except OSError as error:
            since = self._unreadable[1] if self._unreadable else time.monotonic()
            self._unreadable = error, since
            if self.is_stopped or time.monotonic() >= since + PATIENCE_S:
                path = Path(error.filename or self._path)
                self.problems.add(f"{path.name} was unreadable after a rotation: {error.strerror}")
                self._rotated.give_up(path)

    def _open_later(self, is_truncated: bool) -> list[IO[bytes]]:
        held = [self._file, *self._later]
        with ExitStack() as undo:
            newest: list[IO[bytes]] = []
            with suppress(FileNotFoundError):
                named = self._path.stat()
                if os.path.samestat(named, os.fstat(held[-1].fileno())) and not is_truncated:
                    return []
                # Only once it has content: until it is told, a writer keeps to the renamed file.
                if named.st_size or is_truncated:
                    newest.append(undo.enter_context(self._path.open("rb", buffering=0)))
            missed = self._rotated.open_unread(held + newest)
            undo.pop_all()
        return missed + newest

    def _move_on(self, is_truncated: bool) -> bytes:
        """To the next file. If that is a copy of this generation, to the same place in it.

        Returns a line feed if this one ends inside a line.
        """
        if not is_truncated:
            self._rotated.mark_read(self._file)
        self._file.close()
        self._file = self._later.popleft()
        known = len(self._last_read)
        if known and self._at(self._position - known, known) == self._last_read:
            return b""
        if self._later and self._is_shorter_copy():
            self._rotated.mark_read(self._file)
            return self._move_on(is_truncated)
        if self._size > self._position:
            unread = amount_of_data(self._size - self._position)
            self.problems.add(f"it was truncated with at least {unread} unread")
        is_open = not (container_for(self._first_read) or self._last_read[-1:] in b"\n\0")
        self._position = self._size = 0
        self._first_read = self._last_read = b""
        return b"\n" * is_open

    def _is_shorter_copy(self) -> bool:
        """Rows that were written between the copy and the truncation may have been read already."""
        is_shorter = os.fstat(self._file.fileno()).st_size < self._position
        return is_shorter and self._first_read.startswith(head_of(self._file))

    def _at(self, position: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, position)

    def close(self) -> None:
        for file in (self._file, *self._later):
            file.close()
