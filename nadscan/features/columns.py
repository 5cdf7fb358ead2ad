"""Flows read column by column. A pass over a field of the records fetches all 96 bytes of each."""

from typing import cast

import numpy as np

from nadscan.flow import Array, Flows, Mask


class _Columns:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._flows)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = np.ascontiguousarray(self._flows[name])
        return self._columns[name]

    def compress(self, which: Mask) -> Flows:
        return self._flows.compress(which)


def by_column(flows: Flows) -> Flows:
    """For functions that only read the flows' columns. Each is copied once, when first read."""
    return cast(Flows, _Columns(flows))
