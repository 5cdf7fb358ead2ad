"""A file that grows and is rotated, as one endless stream of its generations."""

import os
import time
from contextlib import suppress
from pathlib import Path

from nadscan.errors import InputError
from nadscan.inputs.capture.frames import container_for
from nadscan.inputs.compression import DECOMPRESSORS
from nadscan.inputs.live.arriving import Arriving

_REMEMBERED_BYTES = 1024


class GrowingFile(Arriving):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path, self._file = Path(path), Path(path).open("rb", buffering=0)  # noqa: SIM115
        self._position, self._last_read = 0, b""
        self._is_text = True
        if self._at(0, 8).startswith(tuple(DECOMPRESSORS)):
            self.close()
            raise InputError("a compressed file cannot be followed. Scan it without --follow")

    def _receive(self, most_bytes: int, wait_s: float) -> bytes:
        # A file that was truncated may have grown past the old place again, so sizes do not tell.
        known = len(self._last_read)
        data = self._at(self._position - known, known + most_bytes)
        if not data.startswith(self._last_read):
            is_open = self._is_text and not self._last_read.endswith((b"\n", b"\0"))
            self._position, self._last_read = 0, b""
            return b"\n" * is_open
        if not (fresh := data[known:]):
            if not self._take_successor():
                time.sleep(wait_s)
            return b""
        is_start = not known
        self._position += len(fresh)
        if is_start:
            # Truncation under a writer that keeps its place leaves a hole before the next line.
            fresh = data = fresh.lstrip(b"\0")
            self._is_text = not container_for(fresh)
        self._last_read = data[-_REMEMBERED_BYTES:]
        return fresh

    def _take_successor(self) -> bool:
        """Only once it has content: until it is told, a writer goes on with the renamed file."""
        with suppress(FileNotFoundError):
            named, held = self._path.stat(), os.fstat(self._file.fileno())
            if named.st_size and not os.path.samestat(named, held):
                if not self._at(self._position, 1):
                    successor = self._path.open("rb", buffering=0)
                    self._file.close()
                    self._file = successor
                return True
        return False

    def _at(self, position: int, size: int) -> bytes:
        self._file.seek(position)
        return self._file.read(size)

    def close(self) -> None:
        self._file.close()
