"""The feature schemas, by the name that model files and `nadscan flows` use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nadscan.features import behaviour, kdd, nctu
from nadscan.features.traits import service
from nadscan.flow import Array, Flows
from nadscan.table import Table
from nadscan.timeline import SLICE_FLOWS, Slice, slices


@dataclass(frozen=True)
class Schema:
    # From ordered flows, and which of them are to be scored, to a row for each of those.
    compute: Callable[[Flows, Array | slice], Table]
    # None where windows hold a number of flows rather than a time, so that all are needed at once.
    look_back_us: int | None

    def tables(
        self, flows: Flows, least_look_back_us: int = 0, size: int = SLICE_FLOWS
    ) -> Iterator[tuple[Slice, Table]]:
        """Each slice of these ordered flows, with the features of its own flows."""
        needs_all = self.look_back_us is None and len(flows)
        whole = self.compute(flows, slice(None)) if needs_all else None
        for part in slices(flows, max(self.look_back_us or 0, least_look_back_us), size):
            own = part.own
            yield part, whole[part.places[own]] if whole else self.compute(part.flows, own)


def _behaviour(flows: Flows, own: Array | slice) -> Table:
    columns = dict(zip(behaviour.NAMES, behaviour.compute(flows, own).T, strict=True))
    return Table(columns | {behaviour.PORT: service(flows[own]).astype(np.float32)})


SCHEMAS = {
    "behaviour": Schema(_behaviour, behaviour.LOOK_BACK_US),
    "kdd": Schema(lambda flows, own: kdd.compute(flows)[own], None),
    "nctu": Schema(lambda flows, own: nctu.compute(flows)[own], None),
}
