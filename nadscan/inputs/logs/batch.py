"""A block of a log, converted, but with times that may still be read in more than one way."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nadscan.flow import NO_TIME, Array, Mask
from nadscan.inputs.logs.records import Records
from nadscan.table import Table

# How much a time says of itself: its zone, only its half of the day, or neither.
ABSOLUTE, LOCAL, BARE = range(3)


@dataclass(frozen=True)
class Times:
    """Microseconds since 1970, or NO_TIME. The two differ only for dates such as 03/04/2025."""

    day_first: Array
    month_first: Array
    forms: Array

    @property
    def known(self) -> Array:
        return np.asarray((self.day_first != NO_TIME) | (self.month_first != NO_TIME))


@dataclass(frozen=True)
class Batch:
    records: Records
    starts: Times
    features: Table | None  # The log's own, with a row for each record.
    uids: pa.Array | None  # Zeek's name for each.
    # As its dialect has them.
    lists_packets: bool
    may_be_sampled: bool
    any_epoch: bool

    def only(self, which: Mask) -> "Batch":
        if which.all():
            return self
        times = self.starts
        starts = Times(times.day_first[which], times.month_first[which], times.forms[which])
        features = None if self.features is None else self.features[which]
        uids = None if self.uids is None else self.uids.filter(which)
        records = self.records.only(which)
        return replace(self, records=records, starts=starts, features=features, uids=uids)
