"""A log's rows on their way to being flows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nadscan.core.addresses import is_ipv4
from nadscan.core.flow import (
    NO_TIME,
    Array,
    Flows,
    Mask,
    blank_flows,
    concat_flows,
    concat_rows,
    is_icmp,
)
from nadscan.core.protocols import (
    ICMP_BYTES,
    IPV4_BYTES,
    IPV6_BYTES,
    TCP,
    TCP_BYTES,
    UDP,
    UDP_BYTES,
)
from nadscan.core.table import Table

NO_FLAGS = -1

# Where a log's sizes begin: at the payload, or this many bytes before the IP header.
PAYLOAD, FROM_IP, FROM_ETHERNET = -1, 0, 14

# What a row says that the flow record has no place for.
METADATA = np.dtype(
    [
        ("origin", "u4"),  # Which of the run's logs it is from.
        ("line", "u4"),  # Its line or row there.
        ("session", "u4"),  # A firewall's number for the connection.
        ("vantage", "u4"),  # A number for the interface or the router that saw it.
        ("src_flags", "i1"),  # Every TCP flag that the side sent, or NO_FLAGS.
        ("dst_flags", "i1"),
        ("sizes_from", "i1"),
        ("is_one_way", "?"),  # The log has rows of their own for the replies.
        ("is_piece", "?"),  # Further rows may go on with the same flow.
        ("is_interim", "?"),  # A later row may tell of the whole connection again.
        ("is_interval", "?"),  # Its times are those of the interval in which its packets came.
        ("may_be_egress", "?"),  # What it counts as replies may be its own packets, leaving.
    ],
    align=True,
)


# How much a time says of itself: its zone, only its half of the day, or neither.
ABSOLUTE, LOCAL, BARE = range(3)


@dataclass(frozen=True)
class Records:
    flows: Flows
    metadata: Array

    def __len__(self) -> int:
        return len(self.flows)

    def take(self, rows: Array) -> "Records":
        return Records(self.flows.take(rows), self.metadata.take(rows))

    def filter(self, which: Array) -> "Records":
        return self if which.all() else self.take(np.flatnonzero(which))


def blank_records(count: int) -> Records:
    metadata = np.zeros(count, METADATA)
    metadata["src_flags"] = metadata["dst_flags"] = NO_FLAGS
    metadata["sizes_from"] = PAYLOAD
    return Records(blank_flows(count), metadata)


def concat_records(parts: Sequence[Records]) -> Records:
    metadata = concat_rows([part.metadata for part in parts], METADATA)
    return Records(concat_flows([part.flows for part in parts]), metadata)


def same_as_previous(table: Array, columns: Sequence[str]) -> Array:
    """For each row, whether the one before it is the same in all these columns."""
    same = np.ones(len(table), np.bool_)
    same[:1] = False
    for column in columns:
        same[1:] &= table[column][1:] == table[column][:-1]
    return same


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
class LogBatch:
    records: Records
    starts: Times
    features: Table | None  # The log's own, with a row for each record.
    uids: pa.Array | None  # Zeek's name for each.
    # As its dialect has them.
    lists_packets: bool
    may_be_sampled: bool
    any_epoch: bool

    def filter(self, which: Mask) -> "LogBatch":
        if which.all():
            return self
        times = self.starts
        starts = Times(times.day_first[which], times.month_first[which], times.forms[which])
        features = None if self.features is None else self.features[which]
        uids = None if self.uids is None else self.uids.filter(which)
        records = self.records.filter(which)
        return replace(self, records=records, starts=starts, features=features, uids=uids)


def header_bytes(flows: Flows) -> Array:
    """The least that each packet spends on IP and its transport."""
    protocol = flows["protocol"]
    transport = np.select(
        [protocol == TCP, protocol == UDP, is_icmp(flows)], [TCP_BYTES, UDP_BYTES, ICMP_BYTES]
    )
    return np.asarray(np.where(is_ipv4(flows, "src"), IPV4_BYTES, IPV6_BYTES) + transport)
