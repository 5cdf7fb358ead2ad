"""Arrays put aside for later: in memory while they are few, and otherwise in files."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from nadscan.errors import ScratchError
from nadscan.flow import Array

MEMORY_BYTES = 192 << 20  # Of all that one process has put aside.
_FILE_BYTES = 1 << 30  # A file's room is given back once nothing in it is wanted.

_Value = TypeVar("_Value")


class Medium(Protocol):
    def read_into(self, target: Array, offset: int) -> None:
        """Fill these bytes."""


@dataclass(frozen=True, slots=True)
class Stored:
    """A vector, or a stretch of one. Reading gives a copy, so a task can always be run again."""

    medium: Medium
    dtype: np.dtype[Any]
    offset: int  # In bytes.
    size: int

    def __len__(self) -> int:
        return self.size

    def between(self, first: int, end: int) -> "Stored":
        offset = self.offset + first * self.dtype.itemsize
        return Stored(self.medium, self.dtype, offset, end - first)

    def read(self) -> Array:
        return read_joined([self], self.dtype)


def read_joined(parts: Sequence[Stored], dtype: np.dtype[Any]) -> Array:
    whole = np.empty(sum(part.size for part in parts), dtype)
    target, first = whole.view(np.uint8), 0
    for part in parts:
        end = first + part.size * dtype.itemsize
        part.medium.read_into(target[first:end], part.offset)
        first = end
    return whole


@dataclass(frozen=True)
class Kept(Generic[_Value]):
    """Any other value."""

    stored: Stored

    def read(self) -> _Value:
        return cast(_Value, pickle.loads(self.stored.read().data))


class Shelf:
    """This one holds everything in memory. An array must not change once it has been put."""

    def put(self, rows: Array) -> Stored:
        medium, offset = self._place(np.ascontiguousarray(rows).view(np.uint8))
        return Stored(medium, rows.dtype, offset, len(rows))

    def keep(self, value: _Value) -> Kept[_Value]:
        return Kept(self.put(np.frombuffer(pickle.dumps(value, 5), np.uint8)))

    def _place(self, data: Array) -> tuple[Medium, int]:
        return _Memory(data), 0


IN_MEMORY = Shelf()


class SpillingShelf(Shelf):
    """Its files have no name, so nobody else can open them and they go however the process ends."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._own = threading.local()  # Writes to one file would wait for each other.

    def _place(self, data: Array) -> tuple[Medium, int]:
        if not len(data) or _Counted.held_bytes + len(data) <= MEMORY_BYTES:
            return _Counted(data), 0
        with _writing_in(self._folder):
            file = getattr(self._own, "file", lambda: None)()
            if not file or file.size >= _FILE_BYTES:
                self._own.file = weakref.ref(file := _NamelessFile(self._folder))
            return file, file.append(data)


@dataclass(frozen=True)
class SharedShelf(Shelf):
    """In a folder that other machines see as well. Whoever made the folder removes it."""

    folder: Path

    def _place(self, data: Array) -> tuple[Medium, int]:
        if not len(data):
            return _Memory(data), 0
        with _writing_in(self.folder):
            number, path = tempfile.mkstemp(dir=self.folder)
            with os.fdopen(number, "wb") as file:
                file.write(data.data)
        return _NamedFile(path), 0


@contextmanager
def _writing_in(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScratchError(folder or tempfile.gettempdir(), error.strerror) from None


class _Memory:
    def __init__(self, data: Array) -> None:
        self._data = data

    def read_into(self, target: Array, offset: int) -> None:
        target[:] = self._data[offset : offset + len(target)]


class _Counted(_Memory):
    held_bytes, _lock = 0, threading.RLock()

    def __init__(self, data: Array) -> None:
        super().__init__(data)
        self._count(len(data))
        weakref.finalize(self, self._count, -len(data))

    @classmethod
    def _count(cls, size: int) -> None:
        with cls._lock:
            cls.held_bytes += size


class _NamelessFile:
    def __init__(self, folder: Path | None) -> None:
        self._file, self.size = tempfile.TemporaryFile(dir=folder), 0  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.raw.close)  # What a full disk left unwritten is dropped.

    def append(self, data: Array) -> int:
        with self._lock:
            offset = self._file.seek(self.size)
            self._file.write(data.data)
            self._file.flush()
        self.size += len(data)
        return offset

    def read_into(self, target: Array, offset: int) -> None:
        with self._lock:
            _fill(target, self._file, offset)


@dataclass(frozen=True, slots=True)
class _NamedFile:
    path: str

    def read_into(self, target: Array, offset: int) -> None:
        with open(self.path, "rb") as file:  # noqa: PTH123
            _fill(target, file, offset)


def _fill(target: Array, file: BufferedIOBase, offset: int) -> None:
    file.seek(offset)
    if file.readinto(target.data) < len(target):
        raise EOFError("a working file is shorter than what was written to it")
