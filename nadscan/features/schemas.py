"""The feature schemas, by the name that model files and `nadscan flows` use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Protocol

from nadscan.core.flow import Array, Flows
from nadscan.core.table import Table
from nadscan.engine.workers import LOCAL, Workers
from nadscan.features import behaviour, kdd, nctu
from nadscan.features.partitioned import count_by_host
from nadscan.inputs.timeline import Chunk, Timeline, read_chunks

_MAX_EARLIER_CHUNKS = 2  # With more to look back on, counting by host is quicker.
_MIN_CROWDED_CHUNKS = 16


class FeatureTask(Protocol):
    """All that a task needs to get one chunk's features."""

    @property
    def chunk(self) -> Chunk: ...

    def read(self) -> tuple[Flows, Table]: ...


@dataclass(frozen=True)
class Schema:
    # From ordered flows, and which of them are to be scored, to a row for each of those.
    compute: Callable[[Flows, Array | slice], Table]
    # Only of `behaviour`, which `_sliding` is for. The others' windows hold a number of flows, so
    # all are needed at once.
    look_back_us: int | None

    def task_groups(self, timeline: Timeline, workers: Workers) -> Iterator[Iterator[FeatureTask]]:
        """A portion for each chunk, in order. A stretch can be read until the next is taken."""
        if self.look_back_us is not None:
            yield from _sliding(timeline, self.look_back_us, workers)
        elif timeline:
            whole = self.compute(timeline.read(), slice(None))
            yield (_Ready(chunk, whole[chunk.first : chunk.end]) for chunk in timeline.chunks)

    def tables(self, timeline: Timeline, workers: Workers = LOCAL) -> Iterator[tuple[Flows, Table]]:
        for tasks in self.task_groups(timeline, workers):
            yield from workers.map(methodcaller("read"), tasks)


@dataclass(frozen=True)
class _Ready:
    chunk: Chunk
    table: Table

    def read(self) -> tuple[Flows, Table]:
        return self.chunk.flows.read(), self.table


@dataclass(frozen=True)
class _WithLookBack:
    chunk: Chunk
    earlier: Sequence[Chunk]

    def read(self) -> tuple[Flows, Table]:
        flows, own = read_chunks([*self.earlier, self.chunk]), slice(-len(self.chunk), None)
        return flows[own], behaviour.compute(flows, own)


def _sliding(timeline: Timeline, back_us: int, workers: Workers) -> Iterator[Iterator[FeatureTask]]:
    chunks, number, sparse = timeline.chunks, 0, []
    while number < len(chunks):
        oldest = timeline.around(chunks[number], back_us).start
        if number - oldest <= _MAX_EARLIER_CHUNKS:
            sparse.append(_WithLookBack(chunks[number], chunks[oldest:number]))
            number += 1
            continue
        yield iter(sparse)
        # A stretch that grows with its look-back keeps the total work linear.
        own = chunks[number : number + max(_MIN_CROWDED_CHUNKS, 2 * (number - oldest))]
        with workers.temporary_store() as store:
            yield count_by_host(timeline, own, workers, store)
        number, sparse = number + len(own), []
    yield iter(sparse)


SCHEMAS = {
    "behaviour": Schema(behaviour.compute, behaviour.LOOK_BACK_US),
    "kdd": Schema(lambda flows, own: kdd.compute(flows)[own], None),
    "nctu": Schema(lambda flows, own: nctu.compute(flows)[own], None),
}
