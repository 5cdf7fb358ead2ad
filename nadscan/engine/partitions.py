"""Rows dealt into bins, so that rows which belong together can be read without all the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.store import Store, StoredArray

TASK_ROWS = 1 << 17
MAX_BINS = 2048  # Each run has a piece for each bin. With more rows than these hold, bins grow.

_Item = TypeVar("_Item")
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class PartitionedRows:
    """One task's rows, bin after bin."""

    rows: StoredArray
    bounds: Array  # Where each bin begins, and where the last ends.


def partition_count(rows: int) -> int:
    return min(max(-(-rows // TASK_ROWS), 1), MAX_BINS)


def hash_partitions(numbers: Array, count: int) -> Array:
    mixed = numbers.view(np.uint64) * _GOLDEN_RATIO
    return np.asarray((mixed >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))


def partition(rows: Array, bins: Array, count: int, store: Store) -> PartitionedRows:
    """Within a bin, the rows keep their order."""
    bins = bins.astype(np.uint16)  # NumPy sorts these by counting.
    bounds = np.append(0, np.bincount(bins, minlength=count).cumsum())
    return PartitionedRows(store.put(rows.take(bins.argsort(kind="stable"))), bounds)


def pieces(runs: Sequence[PartitionedRows], count: int) -> Iterator[list[StoredArray]]:
    """For each bin, its piece of each run."""
    for number in range(count):
        spans = (run.bounds[number : number + 2].tolist() for run in runs)
        yield [run.rows.slice(a, b) for run, (a, b) in zip(runs, spans, strict=True) if a < b]


def split_into_tasks(items: Sequence[_Item], sizes: Iterable[int]) -> list[list[_Item]]:
    """Neighbours together, in about as many groups as their rows would have bins."""
    bounds = np.cumsum([0, *sizes])
    groups = (bounds[:-1] * partition_count(int(bounds[-1])) // max(bounds[-1], 1)).tolist()
    pairs = groupby(zip(groups, items, strict=True), lambda pair: pair[0])
    return [[item for _, item in group] for _, group in pairs]
