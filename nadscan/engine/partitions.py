"""Partition rows by key so that each task reads only its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.store import Store, StoredArray

TASK_ROWS = 1 << 17
MAX_PARTITIONS = 2048  # Every task writes a slice per partition. More rows make larger ones.

_Item = TypeVar("_Item")
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class PartitionedRows:
    """One task's rows, sorted by partition."""

    rows: StoredArray
    bounds: Array  # Where each partition begins, and where the last ends.


def partition_count(rows: int) -> int:
    return min(max(-(-rows // TASK_ROWS), 1), MAX_PARTITIONS)


def hash_partitions(hashes: Array, count: int) -> Array:
    mixed = hashes.view(np.uint64) * _GOLDEN_RATIO
    return np.asarray((mixed >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))


def partition(rows: Array, ids: Array, count: int, store: Store) -> PartitionedRows:
    """Store the rows sorted by their partition ids. Within a partition they keep their order."""
    ids = ids.astype(np.uint16)  # NumPy uses radix sort for 16-bit integers.
    bounds = np.append(0, np.bincount(ids, minlength=count).cumsum())
    return PartitionedRows(store.put(rows.take(ids.argsort(kind="stable"))), bounds)


def slices(outputs: Sequence[PartitionedRows], count: int) -> Iterator[list[StoredArray]]:
    """For each partition, yield its non-empty slices of the tasks' outputs."""
    for index in range(count):
        spans = (part.bounds[index : index + 2].tolist() for part in outputs)
        yield [part.rows.slice(a, b) for part, (a, b) in zip(outputs, spans, strict=True) if a < b]


def split_into_tasks(items: Sequence[_Item], sizes: Iterable[int]) -> list[list[_Item]]:
    """Group consecutive items into about as many tasks as their rows would have partitions."""
    bounds = np.cumsum([0, *sizes])
    groups = (bounds[:-1] * partition_count(int(bounds[-1])) // max(bounds[-1], 1)).tolist()
    pairs = groupby(zip(groups, items, strict=True), lambda pair: pair[0])
    return [[item for _, item in group] for _, group in pairs]
