"""Define records: flows as a log states them, with the metadata that is needed to pair them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nadscan.core import protocols
from nadscan.core.addresses import is_ipv4
from nadscan.core.flow import FLOW, NO_TIME, Array, Flows, blank_flows, concat_flows, concat_rows
from nadscan.core.ports import is_service_port
from nadscan.core.table import Table
from nadscan.inputs.logs.fields.number_parsing import DecimalMarks

NO_FLAGS = -1

# A log counts bytes from the payload, or from this many bytes before the IP header.
PAYLOAD, FROM_IP, FROM_ETHERNET = -1, 0, 14

# A time has a zone (ABSOLUTE), or only AM or PM (LOCAL), or neither (BARE). SECOND_PASS is a time
# without a zone in the second of the two equal hours when the clocks go back.
ABSOLUTE, LOCAL, BARE, SECOND_PASS = range(4)

_TRANSPORT_BYTES = np.zeros(256, int)  # By protocol.
_TRANSPORT_BYTES[[protocols.TCP, protocols.UDP]] = protocols.TCP_BYTES, protocols.UDP_BYTES
_TRANSPORT_BYTES[[protocols.ICMP, protocols.ICMPV6]] = protocols.ICMP_BYTES

# These are the details of a row for which the flow record has no field.
METADATA = np.dtype(
    [
        ("origin", "u4"),  # The index of the row's log among all logs.
        ("line", "u4"),  # The line or row number in that log.
        ("session", "u4"),  # A firewall's id for the connection.
        ("vantage", "u4"),  # A hash of the interface or the router that saw the flow.
        ("src_flags", "i1"),  # Every TCP flag that the side sent, or NO_FLAGS.
        ("dst_flags", "i1"),
        ("sizes_from", "i1"),
        ("is_one_way", "?"),  # The log gives replies in separate rows.
        ("is_packet", "?"),  # The row is one packet, and the log may leave out those after it.
        ("is_partial", "?"),  # Later rows may continue the same flow.
        ("is_interim", "?"),  # A later row may report the whole connection again.
        ("is_increment", "?"),  # The counts are those since the session's previous row.
        ("is_directed", "?"),  # A firewall says that the source began it, or denied it.
        ("is_undirected", "?"),  # Only the session's first row says which side began it.
        ("is_timed_by_end", "?"),  # The start is the row's time less its duration.
        ("duration_mark", "u1"),  # The "." or "," of a duration such as 1.500, read as decimal.
        ("is_interval", "?"),  # The times are those of an aggregation interval, not of packets.
        ("may_be_egress", "?"),  # The replies may be the same packets, counted again on egress.
    ],
    align=True,
)


@dataclass(frozen=True)
class Records:
    flows: Flows
    metadata: Array

    def __len__(self) -> int:
        return len(self.flows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling the two record types would take longer than a small log's rows."""
        columns = self.flows, self.metadata
        return _from_bytes, tuple(np.ascontiguousarray(rows).view(np.uint8) for rows in columns)

    def take(self, rows: Array) -> "Records":
        return Records(self.flows.take(rows), self.metadata.take(rows))

    def filter(self, which: Array) -> "Records":
        return self if which.all() else self.take(np.flatnonzero(which))


def _from_bytes(flows: Array, metadata: Array) -> Records:
    return Records(flows.view(FLOW), metadata.view(METADATA))


def blank_records(count: int) -> Records:
    metadata = np.zeros(count, METADATA)
    metadata["src_flags"] = metadata["dst_flags"] = NO_FLAGS
    metadata["sizes_from"] = PAYLOAD
    return Records(blank_flows(count), metadata)


def concat_records(parts: Sequence[Records]) -> Records:
    metadata = concat_rows([part.metadata for part in parts], METADATA)
    return Records(concat_flows([part.flows for part in parts]), metadata)


def same_as_previous(table: Array, columns: Sequence[str]) -> Array:
    """Flag each row that equals the previous row in all these columns."""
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
    forms: Array  # ABSOLUTE, LOCAL, BARE or SECOND_PASS.

    @property
    def readings(self) -> tuple[Array, Array]:
        return self.day_first, self.month_first

    @property
    def known(self) -> Array:
        return np.asarray((self.day_first != NO_TIME) | (self.month_first != NO_TIME))


@dataclass(frozen=True)
class LogBatch:
    records: Records
    starts: Times
    features: Table | None  # Features that the log itself gives, with one row per record.
    uids: pa.Array | None  # Zeek's uid of each record.
    marks: DecimalMarks
    # These are copied from the log's dialect.
    lists_packets: bool
    may_be_sampled: bool
    any_epoch: bool

    def take(self, rows: Array) -> "LogBatch":
        """The rows must be distinct and in order."""
        if len(rows) == len(self.records):
            return self
        starts = Times(*(column[rows] for column in vars(self.starts).values()))
        features = None if self.features is None else self.features[rows]
        uids = None if self.uids is None else self.uids.take(rows)
        records = self.records.take(rows)
        return replace(self, records=records, starts=starts, features=features, uids=uids)


def distinguishing_tenants(flows: Flows) -> Array:
    """Return the tenant of flows between two service ports, such as NTP's, and 0 for the rest.

    With a random client port, the same endpoints in two networks are one routed connection.
    """
    if not flows["tenant"].any():
        return flows["tenant"].copy()
    has_fixed_ports = is_service_port(flows["src_port"]) & is_service_port(flows["dst_port"])
    return np.asarray(flows["tenant"] * has_fixed_ports)


def header_bytes(flows: Flows) -> Array:
    """Return the minimum size of the IP and transport headers in each packet of each flow."""
    ip_bytes = np.where(is_ipv4(flows, "src"), protocols.IPV4_BYTES, protocols.IPV6_BYTES)
    return np.asarray(ip_bytes + _TRANSPORT_BYTES.take(flows["protocol"]))
