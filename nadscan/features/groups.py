"""Group flows into entities, and give each flow its entity's statistics."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import by_column
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, ends_us
from nadscan.engine.grouping import group_ids, medians_by_group
from nadscan.features.keys import Keys


class Sample:
    """A selection of rows that each hold a flow, in order of time. `places` has their indices."""

    def __init__(self, rows: Array, places: Array, flows: Flows) -> None:
        self._rows, self.places, self.flows = rows, places, flows

    @classmethod
    def of(cls, rows: Array) -> "Sample":
        return cls(rows, np.arange(len(rows)), by_column(rows["flow"]))

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.flows)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, column: str) -> Array:
        return self._rows[column][self.places]

    def where(self, mask: Mask) -> "Sample":
        if mask.all():
            return self
        return Sample(self._rows, self.places[mask], self.flows.compress(mask))

    def by(self, *key: str) -> "Groups":
        return Groups(self, self.keys[key], np.ones(len(self.places), np.bool_), {})


class Groups(NamedTuple):
    """Each method works like pandas' `groupby(key).transform`, on the flows in `among`."""

    sample: Sample
    ids: Array
    among: Mask
    subgroups: dict[tuple[str, ...], Array]  # The ids that `firsts` has worked out.

    def where(self, mask: Mask) -> "Groups":
        return self._replace(among=self.among & mask)

    def split(self, values: Array) -> "Groups":
        return self._replace(ids=group_ids(self.ids, values), subgroups={})

    def sum(self, values: Array) -> Array:
        return np.bincount(self.ids, np.where(self.among, values, 0))[self.ids]

    def any(self, mask: Mask) -> Mask:
        return np.asarray(self.sum(mask) > 0)

    def size(self) -> Array:
        return np.bincount(self.ids, self.among)[self.ids]

    def mean(self, values: Array) -> Array:
        """Unknown values are left out. It is NaN if all are."""
        known = self.where(~np.isnan(values))
        return ratio(known.sum(values), known.size())

    def median(self, values: Array) -> Array:
        known = self.among & ~np.isnan(values)
        return np.asarray(medians_by_group(values[known], self.ids[known], len(self.ids))[self.ids])

    def min(self, values: Array) -> Array:
        """It is NaN for an entity without such flows."""
        found = np.full(self.ids.max(initial=0) + 1, np.nan)
        np.fmin.at(found, self.ids[self.among], values[self.among].astype(float))
        return found[self.ids]

    def max(self, values: Array) -> Array:
        return -self.min(-values.astype(float))

    def firsts(self, *parts: str) -> Mask:
        """Mark each entity's first flow, or its first with each value of these parts of a key."""
        if parts and parts not in self.subgroups:
            self.subgroups[parts] = group_ids(self.ids, self.sample.keys[parts])
        ids = self.subgroups.get(parts, self.ids)
        rows, firsts = np.flatnonzero(self.among)[::-1], np.full(len(ids), len(ids))
        firsts[ids[rows]] = rows
        return np.asarray(firsts[ids] == np.arange(len(ids)))

    def distinct(self, *parts: str) -> Array:
        return np.asarray(np.bincount(self.ids, self.firsts(*parts))[self.ids])

    def gaps(self, values: Array) -> Array:
        """Return each value minus that of the entity's previous flow, or NaN for its first."""
        rows, found = np.flatnonzero(self.among), np.full(len(values), np.nan)
        rows = rows[self.ids[rows].argsort(stable=True)]
        found[rows[1:]] = np.where(np.diff(self.ids[rows]) == 0, np.diff(values[rows]), np.nan)
        return found

    def runs(self, max_pause_s: float) -> "Groups":
        """Split each entity wherever it pauses for more than `max_pause_s`."""
        order, numbers = self.ids.argsort(stable=True), np.empty(len(self.ids), np.int64)
        is_pause = self.gaps(self.sample.flows["start_us"]) > max_pause_s * SECOND_US
        numbers[order] = is_pause[order].cumsum()
        return self.split(numbers)

    def active_s(self, max_pause_s: float) -> Array:
        """The time from an entity's first flow to its last, with long pauses cut short."""
        starts_us, durations_s = (self.sample.flows[c] for c in ("start_us", "duration_s"))
        gaps_s = np.nan_to_num(self.gaps(starts_us) / SECOND_US).clip(max=max_pause_s)
        span_s = (self.max(ends_us(self.sample.flows)) - self.min(starts_us)) / SECOND_US
        return np.asarray(np.minimum(span_s, self.sum(np.nan_to_num(durations_s) + gaps_s)))


def ratio(part: Array, whole: Array) -> Array:
    return np.asarray(np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0))
