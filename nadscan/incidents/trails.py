"""The little that a search for a flagged flow's companions needs to know of each flow."""

from typing import Protocol

import numpy as np

from nadscan.features.keys import Key, key_hashes
from nadscan.flow import Array, Flows, Mask

STEP = np.dtype([("start_us", "i8"), ("place", "i8"), ("key", "i8"), ("is_marked", "?")], True)


class Search(Protocol):
    @property
    def key(self) -> Key:
        """What a flagged flow and its companions share."""

    @property
    def reach_us(self) -> int:
        """How far from a companion the flows that make it one can be."""

    @property
    def looks_on(self) -> bool:
        """Its companions follow the flagged flows, rather than lead up to them."""

    def kept_and_marked(self, flows: Flows, is_flagged: Mask) -> tuple[Mask, Mask]: ...

    def companions(self, trail: Array) -> Array:
        """Their places. A part of a trail gives none that the whole would not."""


def trail_of(search: Search, flows: Flows, places: Array, is_flagged: Mask, keys: Array) -> Array:
    """Of those among these ordered flows that have one of the keys."""
    hashes = key_hashes(flows, search.key)
    rows = np.flatnonzero(np.isin(hashes, keys))
    is_kept, is_marked = search.kept_and_marked(flows.take(rows), is_flagged[rows])
    rows = rows[is_kept]
    trail = np.empty(len(rows), STEP)
    trail["start_us"], trail["place"] = flows["start_us"][rows], places[rows]
    trail["key"], trail["is_marked"] = hashes[rows], is_marked[is_kept]
    return trail
