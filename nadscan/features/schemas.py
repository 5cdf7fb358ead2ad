"""The feature schemas, by the name that model files and `nadscan flows` use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nadscan.features import behaviour, kdd, nctu
from nadscan.features.traits import service
from nadscan.flow import Flows
from nadscan.table import Table
from nadscan.timeline import SLICE_FLOWS, Slice, slices


@dataclass(frozen=True)
class Schema:
    # From ordered flows, and how many at their start are only look-back, to a row for each other.
    compute: Callable[[Flows, int], Table]
    # None where windows hold a number of flows rather than a time, so that all are needed at once.
    look_back_us: int | None

    def tables(
        self, flows: Flows, least_look_back_us: int = 0, size: int = SLICE_FLOWS
    ) -> Iterator[tuple[Slice, Table]]:
        """Each slice of these ordered flows, with the features of its own flows."""
        whole = self.compute(flows, 0) if self.look_back_us is None and len(flows) else None
        for part in slices(flows, max(self.look_back_us or 0, least_look_back_us), size):
            yield part, whole[part.own] if whole else self.compute(part.flows, part.look_back)


def _behaviour(flows: Flows, look_back: int) -> Table:
    columns = dict(zip(behaviour.NAMES, behaviour.compute(flows, look_back).T, strict=True))
    return Table(columns | {behaviour.PORT: service(flows[look_back:]).astype(np.float32)})


SCHEMAS = {
    "behaviour": Schema(_behaviour, behaviour.LOOK_BACK_US),
    "kdd": Schema(lambda flows, look_back: kdd.compute(flows)[look_back:], None),
    "nctu": Schema(lambda flows, look_back: nctu.compute(flows)[look_back:], None),
}
