"""Any number of flows, put in order by dealing them into bins of time that are each sorted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows
from nadscan.engine.partitions import (
    PartitionedRows,
    partition,
    partition_count,
    pieces,
    split_into_tasks,
)
from nadscan.engine.store import Store, StoredArray, read_concatenated
from nadscan.engine.workers import Workers
from nadscan.inputs.timeline import Chunk, Timeline, sort_flows

_SAMPLE_STEP = 256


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
