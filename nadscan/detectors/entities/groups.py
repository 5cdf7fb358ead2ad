"""Group flows into entities, and give each flow its entity's statistics."""

from functools import cached_property

import numpy as np

from nadscan.core.flow import Array, Flows, Mask, Zone
from nadscan.features.keys import Key, Keys


class Groups:
    """Each method works like pandas' `groupby(key).transform`, on the flows in `among`."""

    def __init__(self, keys: Keys, key: Key, among: Mask) -> None:
        self._keys, self._key, self._among = keys, key, among
        self.ids = keys[key]

    def where(self, mask: Mask) -> "Groups":
        return Groups(self._keys, self._key, self._among & mask)

    def sum(self, values: Array) -> Array:
        return np.bincount(self.ids, np.where(self._among, values, 0))[self.ids]

    def count(self) -> Array:
        return self.sum(np.ones(len(self.ids)))

    def share(self, mask: Mask) -> Array:
        return np.asarray(self.sum(mask) / np.maximum(self.count(), 1))

    def distinct(self, *parts: str) -> Array:
        rows = np.flatnonzero(self._among)
        firsts = rows[np.unique(self._keys[(*self._key, *parts)][rows], return_index=True)[1]]
        return np.bincount(self.ids[firsts], minlength=len(self.ids))[self.ids]

    def is_first(self) -> Mask:
        found = np.zeros(len(self.ids), np.bool_)
        found[np.unique(self.ids, return_index=True)[1]] = True
        return found

    def min(self, values: Array) -> Array:
        """Infinity for an entity without such flows."""
        found = np.full(len(self.ids), np.inf)
        np.minimum.at(found, self.ids[self._among], values[self._among])
        return found[self.ids]

    def max(self, values: Array) -> Array:
        return -self.min(-values)

    def mean_gap(self, times: Array) -> Array:
        span = np.nan_to_num(self.max(times) - self.min(times), neginf=0)
        return np.asarray(span / np.maximum(self.count() - 1, 1))

    def diff(self, values: Array, periods: int = 1) -> Array:
        """Each value less that of an earlier flow of the entity, or zero. It ignores `among`."""
        later, earlier, found = self._order[periods:], self._order[:-periods], np.zeros(len(values))
        found[later] = (values[later] - values[earlier]) * (self.ids[later] == self.ids[earlier])
        return found

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.ids, kind="stable")

    def spread(self, values: Array) -> Array:
        """The standard deviation."""
        count = np.maximum(self.count(), 1)
        variance = self.sum(values**2) / count - (self.sum(values) / count) ** 2
        return np.asarray(np.sqrt(variance.clip(0)))


def is_from(flows: Flows, zone: Zone) -> Mask:
    return np.asarray(flows["src_zone"] == zone)
