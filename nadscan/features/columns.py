"""Flows read column by column. A pass over a field of the records fetches all 96 bytes of each."""

from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from nadscan.flow import Array, Flows, Mask

Derived = Mapping[str, Callable[[Flows], Array]]


class _Columns:
    def __init__(self, flows: Flows, derived: Derived) -> None:
        self._flows, self._derived = flows, derived
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._flows)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            derive = self._derived.get(name)
            column = derive(cast(Flows, self)) if derive else self._flows[name]
            self._columns[name] = np.ascontiguousarray(column)
        return self._columns[name]

    def compress(self, which: Mask) -> Flows:
        return self._flows.compress(which)


def by_column(flows: Flows, derived: Derived) -> Flows:
    """For functions that only read columns. Each is copied or derived once, when first read."""
    return cast(Flows, _Columns(flows, derived))
