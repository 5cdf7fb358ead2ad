"""The feature schemas, by the name that model files and `nadscan flows` use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import as_records, by_column, rows_from
from nadscan.core.errors import ModelError
from nadscan.core.flow import Array, Flows
from nadscan.core.table import Table
from nadscan.engine.workers import LOCAL, Workers
from nadscan.features import behaviour, kdd, nctu
from nadscan.features.partitioned import count_by_host
from nadscan.inputs.timeline import Chunk, Timeline, read_chunks
from nadscan.model.model import TABLE_SCHEMA

_MAX_EARLIER_CHUNKS = 2  # With a longer look-back, partitioning by host is quicker.
_MIN_CROWDED_CHUNKS = 16


class FeatureTask(NamedTuple):
    chunk: Chunk
    read: Callable[[], tuple[Flows, Table]]  # Returns its flows, by column, and their features.


@dataclass(frozen=True)
class Schema:
    # Takes ordered flows and a selection of them, and returns a row for each selected flow.
    compute: Callable[[Flows, Array | slice], Table]
    # Only `behaviour` has this, and `_sliding` assumes that schema. The other schemas have windows
    # of a number of flows, so they need all flows at once.
    look_back_us: int | None

    def task_groups(self, timeline: Timeline, workers: Workers) -> Iterator[Iterator[FeatureTask]]:
        """Yield a task per chunk, in ordered groups. A group is valid until the next one."""
        if self.look_back_us is not None:
            yield from _sliding(timeline, self.look_back_us, workers)
        elif timeline:
            whole = self.compute(timeline.read(), slice(None))
            reads = (partial(_ready, one, whole[one.first : one.end]) for one in timeline.chunks)
            yield map(FeatureTask, timeline.chunks, reads)

    def tables(self, timeline: Timeline, workers: Workers = LOCAL) -> Iterator[tuple[Flows, Table]]:
        for tasks in self.task_groups(timeline, workers):
            yield from workers.map(_records_and_features, tasks)


def _records_and_features(task: FeatureTask) -> tuple[Flows, Table]:
    flows, features = task.read()
    return as_records(flows), features


def _ready(chunk: Chunk, features: Table) -> tuple[Flows, Table]:
    return by_column(chunk.flows.view()), features


def _with_look_back(chunks: Sequence[Chunk]) -> tuple[Flows, Table]:
    """Compute the last chunk's features. The others fill its windows."""
    flows = by_column(read_chunks(chunks))
    first = len(flows) - len(chunks[-1])
    counts, own = behaviour.count(flows, np.arange(first, len(flows))), rows_from(flows, first)
    return own, behaviour.feature_table(own, counts)


def _sliding(timeline: Timeline, back_us: int, workers: Workers) -> Iterator[Iterator[FeatureTask]]:
    chunks, index, sparse = timeline.chunks, 0, []
    while index < len(chunks):
        oldest = timeline.around(chunks[index], back_us).start
        if index - oldest <= _MAX_EARLIER_CHUNKS:
            read = partial(_with_look_back, chunks[oldest : index + 1])
            sparse.append(FeatureTask(chunks[index], read))
            index += 1
            continue
        yield iter(sparse)
        # A group that grows with its look-back keeps the total work linear.
        crowded = chunks[index : index + max(_MIN_CROWDED_CHUNKS, 2 * (index - oldest))]
        with workers.temporary_store() as store:
            yield map(FeatureTask, crowded, count_by_host(timeline, crowded, workers, store))
        index, sparse = index + len(crowded), []
    yield iter(sparse)


def _needs_table(flows: Flows, rows: Array | slice) -> Table:
    raise ModelError("this model reads only tables like the one that it learnt from")


SCHEMAS = {
    TABLE_SCHEMA: Schema(_needs_table, None),
    "behaviour": Schema(behaviour.compute, behaviour.LOOK_BACK_US),
    "kdd": Schema(lambda flows, rows: kdd.compute(flows)[rows], None),
    "nctu": Schema(lambda flows, rows: nctu.compute(flows)[rows], None),
}
