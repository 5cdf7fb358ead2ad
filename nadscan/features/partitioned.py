"""The counters of flows whose look-back is too long to read along with them.

For each family of counters, the flows are dealt into bins by its host. A bin needs no other, and
its counters are stored in order of time, so that a chunk's lie in one piece of each bin.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.core.hashes import host_hashes
from nadscan.core.table import Table
from nadscan.engine.partitions import (
    PartitionedRows,
    hash_partitions,
    partition,
    partition_count,
    pieces,
    split_into_tasks,
)
from nadscan.engine.store import Store, StoredArray, read_concatenated
from nadscan.engine.workers import Workers
from nadscan.features import behaviour
from nadscan.features.counters import DERIVED, FAMILIES, Family
from nadscan.features.keys import by_column
from nadscan.inputs.timeline import Chunk, Timeline, read_chunks

_MAX_SHEET_VALUES = 1 << 24


@dataclass(frozen=True)
class _Counted:
    """Some flows of one bin: their rows in their chunks, and sheets of their counters."""

    rows: StoredArray
    # By the features' names. Chunk after chunk, a line for each. A large bin needs several.
    sheets: dict[tuple[str, ...], StoredArray]

    def slice(self, first: int, end: int) -> "_Counted":
        sheets = {
            names: sheet.slice(first * len(names), end * len(names))
            for names, sheet in self.sheets.items()
        }
        return _Counted(self.rows.slice(first, end), sheets)


@dataclass(frozen=True)
class Gathered:
    """A chunk, and for each family its piece of each bin."""

    chunk: Chunk
    families: list[list[_Counted]]

    def read(self) -> tuple[Flows, Table]:
        flows, counted = self.chunk.flows.read(), dict[str, Array]()
        for parts in self.families:
            counted |= _in_order(parts)
        return flows, behaviour.completed(flows, counted)


def count_by_host(
    timeline: Timeline, own: Sequence[Chunk], workers: Workers, store: Store
) -> Iterator[Gathered]:
    """`own` are neighbours."""
    bounds = np.array([*(chunk.first for chunk in own), own[-1].end])
    families = []
    for family in FAMILIES:
        earlier = timeline.chunks[timeline.around(own[0], family.reach_us)][:-1]
        chunks, oldest_us = [*earlier, *own], own[0].first_us - family.reach_us
        count = partition_count(sum(map(len, chunks)))
        with workers.temporary_store() as passing:
            dealing = partial(_deal, family, oldest_us, count, passing)
            runs = list(workers.map(dealing, split_into_tasks(chunks, map(len, chunks))))
            counting = partial(_count, family, bounds, store)
            families.append(list(workers.map(counting, filter(None, pieces(runs, count)))))
    for number, chunk in enumerate(own):
        yield Gathered(chunk, [list(_pieces_of(number, bins)) for bins in families])


def _pieces_of(chunk_number: int, bins: list[tuple[_Counted, Array]]) -> Iterator[_Counted]:
    for counted, at in bins:
        first, end = at[chunk_number : chunk_number + 2].tolist()
        if first < end:
            yield counted.slice(first, end)


def _deal(
    family: Family, oldest_us: int, count: int, store: Store, chunks: list[Chunk]
) -> PartitionedRows:
    flows = read_chunks(chunks)
    flows = flows[np.searchsorted(flows["start_us"], oldest_us) :]
    columns = by_column(flows, DERIVED)
    named = {name: columns[name] for name in family.columns}
    named["index"] = np.arange(chunks[-1].end - len(flows), chunks[-1].end)
    names = sorted(named, key=lambda name: -named[name].itemsize)  # So that none needs padding.
    rows = np.empty(len(flows), np.dtype([(name, named[name].dtype) for name in names], True))
    for name, column in named.items():
        rows[name] = column
    return partition(rows, hash_partitions(host_hashes(columns, family.host), count), count, store)


def _count(
    family: Family, bounds: Array, store: Store, parts: list[StoredArray]
) -> tuple[_Counted, Array]:
    """A bin's counters, and where in them each chunk begins."""
    rows = read_concatenated(parts, parts[0].dtype)
    first = bisect_left(rows["index"], bounds[0])
    windows, indices = family.windows(rows, first), rows["index"][first:].copy()
    del rows
    at = indices.searchsorted(bounds)
    own_rows = store.put((indices - np.repeat(bounds[:-1], np.diff(at))).astype(np.int32))
    sheets, waiting = {}, dict[str, Array]()
    for names, lines in windows if len(indices) else ():
        waiting |= zip(names, lines(), strict=True)
        if len(waiting) * len(indices) > _MAX_SHEET_VALUES:
            sheets[tuple(waiting)], waiting = store.put(_sheet(waiting, at)), {}
    if waiting:
        sheets[tuple(waiting)] = store.put(_sheet(waiting, at))
    return _Counted(own_rows, sheets), at


def _sheet(lines: dict[str, Array], at: Array) -> Array:
    matrix = np.array(list(lines.values()))
    return np.concatenate([matrix[:, a:b] for a, b in pairwise(at.tolist())], axis=None)


def _in_order(parts: list[_Counted]) -> dict[str, Array]:
    rows = read_concatenated([part.rows for part in parts], np.dtype(np.int32))
    names = [name for some in parts[0].sheets for name in some]
    lines, first = np.empty((len(names), len(rows)), np.float32), 0
    for part in parts:
        values = read_concatenated(list(part.sheets.values()), lines.dtype)
        lines[:, first : first + len(part.rows)] = values.reshape(len(names), -1)
        first += len(part.rows)
    order = np.empty(len(rows), np.intp)
    order[rows] = np.arange(len(rows))
    for line in lines:
        line[:] = line.take(order)
    return dict(zip(names, lines, strict=True))
