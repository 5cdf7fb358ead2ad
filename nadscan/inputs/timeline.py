"""Flows in one fixed order, in chunks that can be read apart from each other."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows, Mask, concat_flows
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, read_concatenated

CHUNK_FLOWS = 1 << 16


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
