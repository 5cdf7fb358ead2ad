"""Arrays put aside for later: in memory, or wherever a kind of shelf has room."""

import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from nadscan.core.errors import ScratchError
from nadscan.core.flow import Array

_Value = TypeVar("_Value")


class Buffer(Protocol):
    def read_into(self, target: Array, first: int) -> None:
        """Fill these bytes."""


@dataclass(frozen=True, slots=True)
class StoredArray:
    """A vector, or a stretch of one. Reading gives a copy, so a task can always be run again."""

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
        """As `read`, but with no copy if it is in memory, so the result must not be changed."""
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


@dataclass(frozen=True)
class StoredObject(Generic[_Value]):
    """Any other value."""

    parts: list[StoredArray]  # A pickle, and the buffers that it refers to.

    def read(self) -> _Value:
        pickled, *buffers = (part.read().data for part in self.parts)
        return cast(_Value, pickle.loads(pickled, buffers=buffers))


class Store:
    """This one holds everything in memory. An array must not change once it has been put."""

    def put(self, rows: Array) -> StoredArray:
        data = np.ascontiguousarray(rows).view(np.uint8)
        return StoredArray(self.allocate(data), rows.dtype, 0, len(rows))

    def put_object(self, value: _Value) -> StoredObject[_Value]:
        buffers: list[pickle.PickleBuffer] = []  # These are copied once, and without the GIL.
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        arrays = [
            np.frombuffer(part, np.uint8)
            for part in (memoryview(pickled), *(b.raw() for b in buffers))
        ]
        whole, bounds = self.put(np.concatenate(arrays)), np.cumsum([0, *map(len, arrays)])
        return StoredObject([whole.slice(*span) for span in pairwise(bounds.tolist())])

    def allocate(self, data: Array) -> Buffer:
        return MemoryBuffer(data)


IN_MEMORY = Store()


@dataclass(frozen=True)
class SharedStore(Store):
    """In a folder that other machines see as well. Whoever made the folder removes it."""

    folder: Path

    def allocate(self, data: Array) -> Buffer:
        if not len(data):
            return MemoryBuffer(data)
        with scratch_errors(self.folder):
            number, path = tempfile.mkstemp(dir=self.folder)
            with os.fdopen(number, "wb") as file:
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
