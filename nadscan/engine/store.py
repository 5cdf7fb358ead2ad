"""Store arrays for later tasks: in memory, in a spill file, or in a cluster's shared folder."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from nadscan.core.errors import ScratchError
from nadscan.core.flow import Array
from nadscan.engine import memory

_Value = TypeVar("_Value")

_BLOCK_BYTES = 1 << 18


class Buffer(Protocol):
    def read_into(self, target: Array, first: int) -> None:
        """Fill `target` with the bytes from offset `first` on."""


@dataclass(frozen=True, slots=True)
class StoredArray:
    """A stored vector, or a slice of one. Reading makes a copy, so a task can always be rerun."""

    buffer: Buffer
    dtype: np.dtype[Any]
    offset: int  # In bytes.
    size: int

    def __len__(self) -> int:
        return self.size

    def slice(self, first: int, end: int) -> "StoredArray":
        offset = self.offset + first * self.dtype.itemsize
        return StoredArray(self.buffer, self.dtype, offset, end - first)

    def read(self) -> Array:
        return read_concatenated([self], self.dtype)

    def view(self) -> Array:
        """Read the array, without a copy if it is in memory. The result must not be changed."""
        if not isinstance(self.buffer, MemoryBuffer):
            return self.read()
        return self.buffer.data[self.offset :][: self.size * self.dtype.itemsize].view(self.dtype)


def read_concatenated(parts: Sequence[StoredArray], dtype: np.dtype[Any]) -> Array:
    whole = np.empty(sum(part.size for part in parts), dtype)
    target, first = whole.view(np.uint8), 0
    for part in parts:
        end = first + part.size * dtype.itemsize
        part.buffer.read_into(target[first:end], part.offset)
        first = end
    return whole


def view_concatenated(parts: Sequence[StoredArray], dtype: np.dtype[Any]) -> Array:
    """The result must not be changed."""
    return parts[0].view() if len(parts) == 1 else read_concatenated(parts, dtype)


@dataclass(frozen=True)
class StoredObject(Generic[_Value]):
    parts: list[StoredArray]  # A pickle, and the buffers that it refers to.

    def read(self) -> _Value:
        pickled, *buffers = (part.read().data for part in self.parts)
        return cast(_Value, pickle.loads(pickled, buffers=buffers))


class Store:
    """The base store keeps everything in memory. An array must not change once it is stored."""

    def put(self, rows: Array) -> StoredArray:
        data = np.ascontiguousarray(rows).view(np.uint8)
        return StoredArray(self.allocate(data), rows.dtype, 0, len(rows))

    def put_object(self, value: _Value) -> StoredObject[_Value]:
        buffers: list[pickle.PickleBuffer] = []  # These are copied once, and without the GIL.
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
        arrays = [np.frombuffer(part, np.uint8) for part in parts]
        whole, bounds = self.put(np.concatenate(arrays)), np.cumsum([0, *map(len, arrays)])
        return StoredObject([whole.slice(*span) for span in pairwise(bounds.tolist())])

    def allocate(self, data: Array) -> Buffer:
        return MemoryBuffer(data)


IN_MEMORY = Store()


@dataclass(frozen=True)
class SharedStore(Store):
    """Stores arrays in a folder shared with other machines. The folder's creator removes it."""

    folder: Path

    def allocate(self, data: Array) -> Buffer:
        if not len(data):
            return MemoryBuffer(data)
        with scratch_errors(self.folder):
            fd, path = tempfile.mkstemp(dir=self.folder)
            with os.fdopen(fd, "wb") as file:
                file.write(data.data)
        return _NamedFile(path)


@contextmanager
def scratch_errors(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScratchError(folder or tempfile.gettempdir(), error.strerror) from None


class MemoryBuffer:
    def __init__(self, data: Array) -> None:
        self.data = data

    def read_into(self, target: Array, first: int) -> None:
        target[:] = self.data[first : first + len(target)]


@dataclass(frozen=True, slots=True)
class _NamedFile:
    path: str

    def read_into(self, target: Array, first: int) -> None:
        with open(self.path, "rb") as file:  # noqa: PTH123
            file.seek(first)
            if file.readinto(target.data) < len(target):
                raise EOFError(f"{self.path} is shorter than what was written to it")


class SpillStore(Store):
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._file: weakref.ref[_SpillFile] | None = None  # Closed once nothing is left in it.
        self._users = 0  # While there are any, `_kept` holds the file open.
        self._kept: _SpillFile | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SpillStore, (self._folder,)

    @contextmanager
    def reusing_file(self) -> Iterator[None]:
        """Keep the file open meanwhile, even when it is empty."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._kept = self._kept if self._users else None

    def _has_room(self, total_bytes: int) -> bool:
        """The total is that of all spill stores in the process."""
        return total_bytes <= memory.MIN_STORED_BYTES or total_bytes <= self._room_bytes

    @cached_property
    def _room_bytes(self) -> int:
        return memory.bytes_to_store()

    def allocate(self, data: Array) -> Buffer:
        if not len(data) or self._has_room(_CountedBuffer.held_bytes + len(data)):
            return _CountedBuffer(data)
        with scratch_errors(self._folder):
            with self._lock:
                if not (file := self._file and self._file()):
                    self._file = weakref.ref(file := _SpillFile(self._folder))
                self._kept = file if self._users else None
            return _SpilledBuffer(file, data)


class _CountedBuffer(MemoryBuffer):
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


class _SpillFile:
    """An unnamed file, which nobody else can open and which disappears however the process ends.

    Freed blocks are reused, as overwriting a page is many times faster than adding one.
    """

    def __init__(self, folder: Path | None) -> None:
        file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self.fd, self.free, self._unused = file.fileno(), list[int](), count(0, _BLOCK_BYTES)
        weakref.finalize(self, file.close)

    def take_block(self) -> int:
        """Return the offset of a free block."""
        try:
            return self.free.pop()
        except IndexError:
            return next(self._unused)


class _SpilledBuffer:
    def __init__(self, file: _SpillFile, data: Array) -> None:
        self._file, self._size = file, len(data)
        self._offsets = sorted(file.take_block() for _ in range(0, len(data), _BLOCK_BYTES))
        weakref.finalize(self, file.free.extend, self._offsets)
        done = 0
        while done < len(data):
            offset, size = self._span(done)
            done += os.pwrite(file.fd, data[done : done + size].data, offset)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the bytes themselves, because another process cannot share the file."""
        self.read_into(data := np.empty(self._size, np.uint8), 0)
        return MemoryBuffer, (data,)

    def read_into(self, target: Array, first: int) -> None:
        done = 0
        while done < len(target):
            offset, size = self._span(first + done)
            size = os.preadv(self._file.fd, [target[done : done + size].data], offset)
            if not size:
                raise EOFError("the working file is shorter than what was written to it")
            done += size

    def _span(self, at: int) -> tuple[int, int]:
        """Return a byte's offset in the file, and how much of its block is left from there."""
        block, within = divmod(at, _BLOCK_BYTES)
        return self._offsets[block] + within, _BLOCK_BYTES - within
