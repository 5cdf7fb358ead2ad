"""The distinct values seen, and how often each was, in a form that merges cheaply."""

import numpy as np

from nadscan.flow import Array


class Tally:
    def __init__(self, values: Array) -> None:
        self._parts = [np.unique(values, return_counts=True)]

    def absorb(self, other: "Tally") -> None:
        self._parts += other._parts
        # Waiting until the new parts outgrow the merged one keeps the total work near linear.
        if sum(len(values) for values, _ in self._parts[1:]) > len(self._parts[0][0]):
            self._merged()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def values(self) -> Array:
        """In ascending order."""
        return self._merged()[0]

    def commonest(self, count: int) -> Array:
        values, counts = self._merged()
        return values[np.argsort(-counts, kind="stable")[:count]]

    def _merged(self) -> tuple[Array, Array]:
        if len(self._parts) > 1:
            values, counts = (np.concatenate(column) for column in zip(*self._parts, strict=True))
            distinct, places = np.unique(values, return_inverse=True)
            self._parts = [(distinct, np.bincount(places, counts).astype(np.int64))]
        return self._parts[0]
