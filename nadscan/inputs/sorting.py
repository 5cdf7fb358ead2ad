"""Any number of flows, put in order by dealing them into bins of time that are each sorted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows
from nadscan.engine.partitions import Run, bin_count, deal, in_tasks, pieces
from nadscan.engine.store import Shelf, Stored, read_joined
from nadscan.engine.workers import Workers
from nadscan.inputs.timeline import Chunk, Timeline, in_order

_SAMPLE_STEP = 256


def sample_times(flows: Flows) -> Array:
    return flows["start_us"][::_SAMPLE_STEP].copy()


@dataclass(frozen=True)
class TimeBins:
    starts_us: Array  # Of all but the first.
    shelf: Shelf

    @property
    def count(self) -> int:
        return len(self.starts_us) + 1

    def deal(self, flows: Flows) -> Run:
        bins = self.starts_us.searchsorted(flows["start_us"], "right")
        return deal(flows, bins, self.count, self.shelf)


@dataclass
class Unordered:
    parts: list[Stored] = field(default_factory=list)
    samples: list[Array] = field(default_factory=list)

    def add(self, flows: Flows, shelf: Shelf) -> None:
        if len(flows):
            self.parts.append(shelf.put(flows))
            self.samples.append(sample_times(flows))

    def bins(self, shelf: Shelf, other_samples: Sequence[Array] = (), others: int = 0) -> TimeBins:
        """Of about one size, for these flows and so many others."""
        times_us = np.sort(np.concatenate([np.empty(0, np.int64), *self.samples, *other_samples]))
        count = min(bin_count(sum(map(len, self.parts)) + others), len(times_us))
        return TimeBins(np.unique(times_us[np.arange(1, count) * len(times_us) // count]), shelf)

    def timeline(self, bins: TimeBins, workers: Workers, others: Sequence[Run] = ()) -> Timeline:
        """Lets go of the parts. The others have been dealt into the same bins."""
        runs = list(workers.map(partial(_deal, bins), in_tasks(self.parts, map(len, self.parts))))
        self.parts.clear()
        parts = workers.map(partial(_sort, workers.shelf()), pieces([*runs, *others], bins.count))
        return Timeline.joined(chunk for chunks in parts for chunk in chunks)


def _deal(bins: TimeBins, parts: list[Stored]) -> Run:
    return bins.deal(read_joined(parts, FLOW))


def _sort(shelf: Shelf, parts: list[Stored]) -> Sequence[Chunk]:
    return Timeline.of(in_order(read_joined(parts, FLOW)), shelf).chunks
