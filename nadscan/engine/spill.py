"""The shelf of a single process: its memory while there is little on it, and then one file."""

import os
import tempfile
import threading
import weakref
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.store import Buffer, MemoryBuffer, Store, scratch_errors

MEMORY_BYTES = 128 << 20  # Of all that the process has put aside.
_BLOCK_BYTES = 1 << 18


class SpillStore(Store):
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._file: weakref.ref[_File] | None = None  # It is closed when nothing is left in it.

    def __reduce__(self) -> tuple[Any, ...]:
        return SpillStore, (self._folder,)

    def allocate(self, data: Array) -> Buffer:
        if not len(data) or _Counted.held_bytes + len(data) <= MEMORY_BYTES:
            return _Counted(data)
        with scratch_errors(self._folder):
            with self._lock:
                if not (file := self._file and self._file()):
                    self._file = weakref.ref(file := _File(self._folder))
            return _Blocks(file, data)


class _Counted(MemoryBuffer):
    held_bytes, _lock = 0, threading.RLock()

    def __init__(self, data: Array) -> None:
        super().__init__(data)
        self._count(len(data))
        weakref.finalize(self, self._count, -len(data))

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryBuffer, (self.data,)

    @classmethod
    def _count(cls, size: int) -> None:
        with cls._lock:
            cls.held_bytes += size


class _File:
    """It has no name, so nobody else can open it, and it goes however the process ends.

    Its blocks are used again, as writing over a page is many times faster than adding one.
    """

    def __init__(self, folder: Path | None) -> None:
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self.number, self.free, self._unused = file.fileno(), list[int](), count(0, _BLOCK_BYTES)
        weakref.finalize(self, file.close)

    def take_block(self) -> int:
        """Its offset."""
        try:
            return self.free.pop()
        except IndexError:
            return next(self._unused)


class _Blocks:
    def __init__(self, file: _File, data: Array) -> None:
        self._file, self._size = file, len(data)
        self._offsets = sorted(file.take_block() for _ in range(0, len(data), _BLOCK_BYTES))
        weakref.finalize(self, file.free.extend, self._offsets)
        done = 0
        while done < len(data):
            offset, size = self._span(done)
            done += os.pwrite(file.number, data[done : done + size].data, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a result, perhaps in another process, cannot share the file."""
        self.read_into(data := np.empty(self._size, np.uint8), 0)
        return MemoryBuffer, (data,)

    def read_into(self, target: Array, first: int) -> None:
        done = 0
        while done < len(target):
            offset, size = self._span(first + done)
            if not (
                size := os.preadv(self._file.number, [target[done : done + size].data], offset)
            ):
                raise EOFError("the working file is shorter than what was written to it")
            done += size

    def _span(self, at: int) -> tuple[int, int]:
        """Where a byte is in the file, and how much of its block is left from there."""
        block, within = divmod(at, _BLOCK_BYTES)
        return self._offsets[block] + within, _BLOCK_BYTES - within
