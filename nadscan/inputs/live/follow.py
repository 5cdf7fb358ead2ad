"""Follow a file as it grows and is rotated, and read its generations as one endless stream."""

import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO

from nadscan.core.errors import InputError
from nadscan.core.formatting import format_bytes
from nadscan.inputs.capture.reader import container_for
from nadscan.inputs.compression import DECOMPRESSORS
from nadscan.inputs.live.rotation import (
    HEAD_BYTES,
    Checkpoint,
    Fingerprint,
    Progress,
    RotatedFiles,
    head_of,
    reopened,
    size_of,
)
from nadscan.inputs.live.streams import LiveStream

RETRY_FOR_S = 10  # A rotation may create a file first and set its permissions afterwards.

_TAIL_BYTES = 1024
_NO_COPY = "and no copy was found in the folders nearby, so rows may have been missed"


class FollowedFile(LiveStream):
    def __init__(self, path: str, checkpoint: Checkpoint | None = None) -> None:
        """With a checkpoint, the rotated files that have changed since then are read first."""
        super().__init__(path)
        self._path = Path(path)
        self._file: IO[bytes] = self._path.open("rb", buffering=0)
        self._later: deque[IO[bytes]] = deque()  # Held open, so that no rotation can lose them.
        # For this generation: the offset, the largest size seen, and the first and last bytes read.
        self._position = self._size = 0
        self._first_read = self._last_read = b""
        self._unreadable: dict[Path, float] = {}  # When each file first failed to open.
        if self._read_at(0, 8).startswith(tuple(DECOMPRESSORS)):
            self.close()
            raise InputError("a compressed file cannot be followed. Scan it without --follow")
        self._rotated = RotatedFiles(self._path, checkpoint.read_until_ns if checkpoint else None)
        if checkpoint:
            self._catch_up(checkpoint.generation)

    @property
    def generation(self) -> Fingerprint:
        return Fingerprint.of(self._first_read)

    def _catch_up(self, generation: Fingerprint) -> None:
        if not (generation.matches(head_of(self._file)) or self._rotated.find_copy(generation)):
            self.problems.add(f"it was rotated since the last scan, {_NO_COPY}")
        if missed := self._rotated.open_unread([self._file]):
            self._later += [*missed, self._file]
            self._file = self._later.popleft()

    def _receive(self, max_bytes: int, wait_s: float) -> bytes:
        # A truncated file may have grown past the old offset again, so compare bytes, not sizes.
        known = len(self._last_read)
        data = self._read_at(self._position - known, known + max_bytes)
        is_truncated = not data.startswith(self._last_read)
        # Decide before looking for later files, as a writer may add rows just before it switches.
        is_done = bool(self._later) and (is_truncated or len(data) == known)
        self._look_for_later(is_truncated and not self._later)
        # If this file is also last in the queue, it holds a newer generation than the others.
        if is_done or (self._later and _is_same(self._file, self._later[-1])):
            return self._next_file() or self._receive(max_bytes, wait_s)
        if len(data) > known and not is_truncated:
            return self._consume(data[known:])
        if self._later:
            return self._receive(max_bytes, wait_s)
        time.sleep(wait_s)
        return b""

    def _consume(self, fresh: bytes) -> bytes:
        self._position += len(fresh)
        self._size = max(self._size, size_of(self._file))
        if not self._last_read:
            # Truncation under a writer that keeps its offset leaves a hole before the next line.
            fresh = fresh.lstrip(b"\0")
        self._first_read += fresh[: HEAD_BYTES - len(self._first_read)]
        self._last_read = (self._last_read + fresh[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return fresh

    def _look_for_later(self, is_truncated: bool) -> None:
        try:
            self._later += self._open_later(is_truncated)
            self._unreadable = {}
        except OSError as error:
            path = Path(error.filename or self._path)
            since = self._unreadable.setdefault(path, time.monotonic())
            if self.is_stopped or time.monotonic() >= since + RETRY_FOR_S:
                self.problems.add(f"{path.name} was unreadable after a rotation: {error.strerror}")
                self._rotated.give_up(path)

    def _open_later(self, is_truncated: bool) -> list[IO[bytes]]:
        held = [self._file, *self._later]
        is_in_place = has_content = False
        with suppress(FileNotFoundError):
            named = self._path.stat()
            is_in_place = os.path.samestat(named, os.fstat(held[-1].fileno()))
            has_content = bool(named.st_size)
        # The bytes read reveal a truncation only if they are more than just a header.
        would_show = len(self._first_read) == HEAD_BYTES and not self._later
        if is_in_place and would_show and not is_truncated:
            return []
        if is_in_place:
            if is_truncated and not self._rotated.find_copy(self.generation):
                self.problems.add(f"it was truncated, {_NO_COPY}")
            missed = self._rotated.open_unread(held)
            return [*missed, reopened(held[-1])] if missed or is_truncated else []
        self._rotated.find_renamed(held[-1])
        if not has_content:  # A writer keeps using the renamed file until it is signalled.
            return self._rotated.open_unread(held)
        with self._path.open("rb", buffering=0) as newest:
            return [*self._rotated.open_unread([*held, newest]), reopened(newest)]

    def _next_file(self) -> bytes:
        """Switch to the next file, and skip what has already been read of it under any name.

        Return a line feed if this generation ends inside a line.
        """
        previous = Progress(self._first_read, self._position)
        self._rotated.remember(previous)
        while True:
            self._file.close()
            self._file = self._later.popleft()
            size, head = size_of(self._file), head_of(self._file)
            progress = self._rotated.progress_in(head)
            if size >= progress.position or not self._later:
                break
        if size < progress.position:  # A copy from before our last read, or only a header so far.
            progress = Progress(head[:size], size)
        is_continued = progress == previous
        if self._size > self._position and not is_continued:
            unread = format_bytes(self._size - self._position)
            self.problems.add(f"it was truncated with at least {unread} unread")
        is_mid_line = not (container_for(self._first_read) or self._last_read[-1:] in b"\n\0")
        self._first_read, self._position = progress
        known = min(self._position, _TAIL_BYTES)
        self._last_read, self._size = self._read_at(self._position - known, known), self._position
        return b"\n" * (is_mid_line and not is_continued)

    def _read_at(self, position: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, position)

    def close(self) -> None:
        for file in (self._file, *self._later):
            file.close()


def _is_same(first: IO[bytes], second: IO[bytes]) -> bool:
    return os.path.sameopenfile(first.fileno(), second.fileno())
