"""Sort any number of flows into a timeline of chunks, each of which can be read by itself."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows, Mask, concat_flows
from nadscan.engine.partitions import (
    PartitionedRows,
    partition,
    partition_count,
    pieces,
    split_into_tasks,
)
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, read_concatenated
from nadscan.engine.workers import Workers

CHUNK_FLOWS = 1 << 16


_SAMPLE_STEP = 256


def sort_flows(flows: Flows) -> Flows:
    return flows.take(argsort_flows(flows))


def argsort_flows(flows: Flows) -> Array:
    """By start, and among equal starts by every other column: input order leaves no mark."""
    order = np.argsort(flows["start_us"])
    tied, follows = np.arange(len(order)), _repeats(flows["start_us"][order])
    for name in (FLOW.names or ())[1:]:
        is_tied = follows | np.roll(follows, -1)
        tied, follows = tied[is_tied], follows[is_tied]
        if not len(tied):
            break
        values = flows[name][order[tied]]
        if np.any(follows & ~_repeats(values)):
            within = np.lexsort([values, np.cumsum(~follows)])
            order[tied], follows = order[tied][within], follows & _repeats(values[within])
    return order


def _repeats(values: Array) -> Mask:
    """Those that equal the one before, or like it are unknown."""
    repeats = np.zeros(len(values), np.bool_)
    repeats[1:] = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return repeats


@dataclass(frozen=True)
class Chunk:
    """Flows with the same start are never in two."""

    flows: StoredArray
    first: int  # Its first flow's place among all flows, by which a flow is known.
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
        """Its rows that are at any of these ordered places."""
        return indices[slice(*indices.searchsorted([self.first, self.end]))] - self.first


def read_chunks(chunks: Iterable[Chunk]) -> Flows:
    return read_concatenated([chunk.flows for chunk in chunks], FLOW)


@dataclass(frozen=True)
class Timeline:
    chunks: Sequence[Chunk] = ()

    @classmethod
    def of(cls, flows: Flows, store: Store = IN_MEMORY) -> "Timeline":
        """From flows that are in order."""
        if not len(flows):
            return cls()
        times_us, stored = np.ascontiguousarray(flows["start_us"]), store.put(flows)
        steps = np.linspace(0, len(flows), max(round(len(flows) / CHUNK_FLOWS), 1), endpoint=False)
        firsts = np.unique(times_us.searchsorted(times_us[steps.astype(int)])).tolist()
        return cls(
            [
                Chunk(stored.slice(first, end), first, *times_us[[first, end - 1]].tolist())
                for first, end in pairwise([*firsts, len(flows)])
            ]
        )

    @classmethod
    def joined(cls, chunks: Iterable[Chunk]) -> "Timeline":
        """From chunks that are in order, whatever places they had."""
        placed: list[Chunk] = []
        for chunk in chunks:
            placed.append(replace(chunk, first=placed[-1].end if placed else 0))
        return cls(placed)

    def __len__(self) -> int:
        return self.chunks[-1].end if self.chunks else 0

    def read(self) -> Flows:
        return read_chunks(self.chunks)

    def take(self, indices: Array) -> Flows:
        """`indices` are in order."""
        parts = ((chunk, chunk.rows_at(indices)) for chunk in self.chunks)
        return concat_flows([chunk.flows.read().take(rows) for chunk, rows in parts if len(rows)])

    def since(self, time_us: int) -> "Timeline":
        chunks = [chunk for chunk in self.chunks if chunk.last_us >= time_us]
        if chunks and chunks[0].first_us < time_us:
            chunk, times_us = chunks[0], chunks[0].flows.read()["start_us"]
            first = int(times_us.searchsorted(time_us))
            rest = chunk.flows.slice(first, len(chunk))
            chunks[0] = replace(chunk, flows=rest, first_us=int(times_us[first]))
        return Timeline.joined(chunks)

    def around(self, chunk: Chunk, back_us: int, on_us: int = 0) -> slice:
        """Where in `chunks` the flows are that begin this near to the chunk's."""
        return slice(
            bisect_left(self.chunks, chunk.first_us - back_us, key=lambda one: one.last_us),
            bisect_right(self.chunks, chunk.last_us + on_us, key=lambda one: one.first_us),
        )


def sample_times(flows: Flows) -> Array:
    return flows["start_us"][::_SAMPLE_STEP].copy()


@dataclass(frozen=True)
class TimePartitions:
    starts_us: Array  # Of all but the first.
    store: Store

    @property
    def count(self) -> int:
        return len(self.starts_us) + 1

    def partition(self, flows: Flows) -> PartitionedRows:
        bins = self.starts_us.searchsorted(flows["start_us"], "right")
        return partition(flows, bins, self.count, self.store)


@dataclass
class UnsortedFlows:
    parts: list[StoredArray] = field(default_factory=list)
    samples: list[Array] = field(default_factory=list)

    def add(self, flows: Flows, store: Store) -> None:
        if len(flows):
            self.parts.append(store.put(flows))
            self.samples.append(sample_times(flows))

    def bins(
        self, store: Store, other_samples: Sequence[Array] = (), others: int = 0
    ) -> TimePartitions:
        """Of about one size, for these flows and so many others."""
        times_us = np.sort(np.concatenate([np.empty(0, np.int64), *self.samples, *other_samples]))
        count = min(partition_count(sum(map(len, self.parts)) + others), len(times_us))
        return TimePartitions(
            np.unique(times_us[np.arange(1, count) * len(times_us) // count]), store
        )

    def timeline(
        self, bins: TimePartitions, workers: Workers, others: Sequence[PartitionedRows] = ()
    ) -> Timeline:
        """Lets go of the parts. The others have been dealt into the same bins."""
        runs = list(
            workers.map(partial(_deal, bins), split_into_tasks(self.parts, map(len, self.parts)))
        )
        self.parts.clear()
        parts = workers.map(partial(_sort, workers.store()), pieces([*runs, *others], bins.count))
        return Timeline.joined(chunk for chunks in parts for chunk in chunks)


def _deal(bins: TimePartitions, parts: list[StoredArray]) -> PartitionedRows:
    return bins.partition(read_concatenated(parts, FLOW))


def _sort(store: Store, parts: list[StoredArray]) -> Sequence[Chunk]:
    return Timeline.of(sort_flows(read_concatenated(parts, FLOW)), store).chunks
