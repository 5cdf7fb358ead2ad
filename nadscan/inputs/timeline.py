"""Sort any number of flows into a timeline of chunks, each of which can be read by itself."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows, Mask, concat_flows
from nadscan.engine.partitions import (
    PartitionedRows,
    partition,
    partition_count,
    slices,
    split_into_tasks,
)
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, read_concatenated
from nadscan.engine.workers import Workers

CHUNK_FLOWS = 1 << 16
_SAMPLE_STEP = 256


def sort_flows(flows: Flows) -> Flows:
    return flows.take(argsort_flows(flows))


def argsort_flows(flows: Flows) -> Array:
    """Sort by start, breaking ties by every other column, so that input order does not matter."""
    order = np.argsort(flows["start_us"])
    tied, follows = np.arange(len(order)), _equals_previous(flows["start_us"][order])
    for name in (FLOW.names or ())[1:]:
        is_tied = follows | np.roll(follows, -1)
        tied, follows = tied[is_tied], follows[is_tied]
        if not len(tied):
            break
        values = flows[name][order[tied]]
        if np.any(follows & ~_equals_previous(values)):
            within = np.lexsort([values, np.cumsum(~follows)])
            order[tied], follows = order[tied][within], follows & _equals_previous(values[within])
    return order


def _equals_previous(values: Array) -> Mask:
    """Select the values that equal the previous one. Two NaNs count as equal."""
    repeats = np.zeros(len(values), np.bool_)
    repeats[1:] = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return repeats


@dataclass(frozen=True)
class Chunk:
    """Consecutive flows of a timeline. Flows with the same start are always in the same chunk."""

    flows: StoredArray
    first: int  # The row index of its first flow in the timeline. Row indices identify flows.
    first_us: int
    last_us: int

    def __len__(self) -> int:
        return len(self.flows)

    @property
    def end(self) -> int:
        return self.first + len(self)

    def indices_of(self, rows: Array) -> Array:
        return np.asarray(self.first + rows.astype(np.int64))

    def rows_at(self, indices: Array) -> Array:
        """Convert sorted timeline indices to rows of this chunk, dropping those outside it."""
        return indices[slice(*indices.searchsorted([self.first, self.end]))] - self.first


@dataclass(frozen=True)
class ScatteredChunk(Chunk):
    """A chunk whose row indices are not consecutive, as in a live scan with late flows."""

    indices: Array

    @classmethod
    def of(cls, flows: Flows, indices: Array, store: Store = IN_MEMORY) -> Self:
        first_us, last_us = flows["start_us"][[0, -1]].tolist() if len(flows) else (0, 0)
        return cls(store.put(flows), 0, first_us, last_us, indices)

    def indices_of(self, rows: Array) -> Array:
        return self.indices.take(rows)


def read_chunks(chunks: Iterable[Chunk]) -> Flows:
    return read_concatenated([chunk.flows for chunk in chunks], FLOW)


@dataclass(frozen=True)
class Timeline:
    chunks: Sequence[Chunk] = ()

    @classmethod
    def of(cls, flows: Flows, store: Store = IN_MEMORY) -> "Timeline":
        """Split sorted flows into chunks."""
        if not len(flows):
            return cls()
        times_us, stored = np.ascontiguousarray(flows["start_us"]), store.put(flows)
        steps = np.linspace(0, len(flows), max(round(len(flows) / CHUNK_FLOWS), 1), endpoint=False)
        firsts = np.unique(times_us.searchsorted(times_us[steps.astype(int)])).tolist()
        chunks = [
            Chunk(stored.slice(first, end), first, *times_us[[first, end - 1]].tolist())
            for first, end in pairwise([*firsts, len(flows)])
        ]
        return cls(chunks)

    @classmethod
    def concat(cls, chunks: Iterable[Chunk]) -> "Timeline":
        """Concatenate chunks that are in time order, and renumber their rows."""
        renumbered: list[Chunk] = []
        for chunk in chunks:
            renumbered.append(replace(chunk, first=renumbered[-1].end if renumbered else 0))
        return cls(renumbered)

    def __len__(self) -> int:
        return self.chunks[-1].end if self.chunks else 0

    def read(self) -> Flows:
        return read_chunks(self.chunks)

    def take(self, indices: Array) -> Flows:
        """Return the flows at these row indices, which must be sorted."""
        parts = ((chunk, chunk.rows_at(indices)) for chunk in self.chunks)
        return concat_flows([chunk.flows.read().take(rows) for chunk, rows in parts if len(rows)])

    def where(self, select: Callable[[Flows], Mask]) -> Flows:
        parts = (chunk.flows.view() for chunk in self.chunks)
        return concat_flows([flows.compress(select(flows)) for flows in parts])

    def since(self, time_us: int) -> "Timeline":
        chunks = [chunk for chunk in self.chunks if chunk.last_us >= time_us]
        if chunks and chunks[0].first_us < time_us:
            chunk, times_us = chunks[0], chunks[0].flows.read()["start_us"]
            first = int(times_us.searchsorted(time_us))
            rest = chunk.flows.slice(first, len(chunk))
            chunks[0] = replace(chunk, flows=rest, first_us=int(times_us[first]))
        return Timeline.concat(chunks)

    def around(self, chunk: Chunk, back_us: int, ahead_us: int = 0) -> slice:
        """Return the slice of `chunks` from `back_us` before this chunk to `ahead_us` after it."""
        return slice(
            bisect_left(self.chunks, chunk.first_us - back_us, key=lambda other: other.last_us),
            bisect_right(self.chunks, chunk.last_us + ahead_us, key=lambda other: other.first_us),
        )


def sample_times(flows: Flows) -> Array:
    return flows["start_us"][::_SAMPLE_STEP].copy()


@dataclass(frozen=True)
class TimePartitions:
    starts_us: Array  # The start of each partition except the first.
    store: Store

    @property
    def count(self) -> int:
        return len(self.starts_us) + 1

    def partition(self, flows: Flows) -> PartitionedRows:
        ids = self.starts_us.searchsorted(flows["start_us"], "right")
        return partition(flows, ids, self.count, self.store)


@dataclass
class UnsortedFlows:
    parts: list[StoredArray] = field(default_factory=list)
    samples: list[Array] = field(default_factory=list)

    def add(self, flows: Flows, store: Store) -> None:
        if len(flows):
            self.parts.append(store.put(flows))
            self.samples.append(sample_times(flows))

    def time_partitions(
        self, store: Store, other_samples: Sequence[Array] = (), other_count: int = 0
    ) -> TimePartitions:
        """Choose time partitions of about equal size for these flows and `other_count` more."""
        times_us = np.sort(np.concatenate([np.empty(0, np.int64), *self.samples, *other_samples]))
        count = min(partition_count(sum(map(len, self.parts)) + other_count), len(times_us))
        starts_us = np.unique(times_us[np.arange(1, count) * len(times_us) // count])
        return TimePartitions(starts_us, store)

    def timeline(
        self, partitions: TimePartitions, workers: Workers, others: Sequence[PartitionedRows] = ()
    ) -> Timeline:
        """Sort these flows and `others`, which use the same partitions. This clears `parts`."""
        split = partial(_partition, partitions)
        own = list(workers.map(split, split_into_tasks(self.parts, map(len, self.parts))))
        self.parts.clear()
        sort = partial(_sort, workers.store())
        parts = workers.map(sort, slices([*own, *others], partitions.count))
        return Timeline.concat(chunk for chunks in parts for chunk in chunks)


def _partition(partitions: TimePartitions, parts: list[StoredArray]) -> PartitionedRows:
    return partitions.partition(read_concatenated(parts, FLOW))


def _sort(store: Store, parts: list[StoredArray]) -> Sequence[Chunk]:
    return Timeline.of(sort_flows(read_concatenated(parts, FLOW)), store).chunks
