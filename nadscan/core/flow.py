"""The flow record, which every input is turned into and every later stage reads."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL

Array: TypeAlias = NDArray[Any]
Flows: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]

SECOND_US = 1_000_000
NO_TIME = -(2**62)
LAST_TIME_US = 253_370_764_800 * SECOND_US  # The year 9999 begins; later times cannot be printed.
END_OF_TIME_US = 2 * LAST_TIME_US  # A clock value that is later than every flow.
_FIRST_DATE_US = 315_532_800 * SECOND_US  # The year 1980 begins.
NO_PORT = -1
MAX_ODD_PACKETS = 127

# IPv4 addresses are held as IPv4-mapped IPv6 (RFC 4291, 2.5.5.2): this, plus the 32 bits.
IPV4_PREFIX = 0xFFFF << 32

SIDED_COLUMNS = ("high", "low", "port", "packets", "bytes", "zone")


class State(IntEnum):
    """How far a connection got, as in Zeek's conn_state."""

    UNKNOWN = 0
    S0 = 1  # An attempt, and no reply.
    S1 = 2  # Established, and not closed.
    SF = 3  # Established and closed. For UDP: packets both ways.
    REJ = 4  # An attempt, refused.
    S2 = 5  # Established; only the source closed.
    S3 = 6  # Established; only the destination closed.
    RSTO = 7  # Reset by the source.
    RSTR = 8  # Reset by the destination.
    RSTOS0 = 9  # The source sent SYN and then a reset; no reply.
    RSTRH = 10  # Reset by the destination, with no SYN seen from the source.
    SH = 11  # The source closed; no handshake seen from the destination.
    SHR = 12  # SH with the sides swapped. For UDP: only the reply was seen.
    OTH = 13  # Anything else: mid-stream TCP, ICMP, other protocols.


class Label(IntEnum):
    """A row's label in a labelled file. Only training and evaluation read this."""

    NONE = 0  # The file has no labels.
    HARMLESS = 1
    UNSURE = 2
    FIRST_ATTACK = 3  # This and higher values refer to `LoadedInputs.attack_labels`.


class Zone(IntEnum):
    """Which side of the network a host is on, according to the sensor."""

    UNKNOWN = 0
    INSIDE = 1
    OUTSIDE = 2


FLOW = np.dtype(
    [
        # First packet, in microseconds since 1970 UTC, or NO_TIME.
        ("start_us", "i8"),
        # First to last packet. NaN, here and in the counts, is unknown and never means zero.
        ("duration_s", "f8"),
        # The source is the side that began the exchange. Addresses are two signed 64-bit halves.
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        # Packets sent by each side. A source count of zero means that only replies were seen.
        ("src_packets", "f8"),
        ("dst_packets", "f8"),
        # Payload bytes. A log in an unknown dialect may count headers too.
        ("src_bytes", "f8"),
        ("dst_bytes", "f8"),
        # The id of the server's name or, in DNS, of a name that was asked for. Zero if unknown.
        ("name", "i8"),
        ("facts", "i8"),  # What its opening messages showed. core/facts.py names the bits.
        # In DNS: the size and number of the subdomains asked for under that name's domain.
        # Reverse look-ups and the like are left out.
        ("question_bytes", "u4"),
        ("questions", "u2"),
        # Those questions whose type can return any data, or pings whose body differs from the last.
        ("data_messages", "u2"),
        # NO_PORT where there is none. ICMP follows Zeek: the source port is the message type, and
        # the destination port is the type of its reply or, if it has none, the code.
        ("src_port", "i4"),
        ("dst_port", "i4"),
        # Only captures show these: how often a TCP source sent data again after a pause, and how
        # many of those pauses were within a factor of two of the one before.
        ("requests", "u2"),
        ("steady_requests", "u2"),
        # The VLAN, overlay or cloud network in which the source was seen, or 0. Two of them may
        # use the same private addresses.
        ("tenant", "u4"),
        # N if only one packet in N was recorded. The counts are then estimates of the whole.
        ("sampling", "u4"),
        ("protocol", "u1"),
        ("state", "u1"),
        ("name_length", "u1"),  # Only in a resolver's log, and not for a reverse look-up.
        ("label", "u1"),
        ("src_zone", "u1"),
        ("dst_zone", "u1"),
        # Packets with TCP's URG flag, and first fragments of a size that IP forbids. Only captures
        # show these: -1 is unknown, and counting stops at MAX_ODD_PACKETS.
        ("urgent_packets", "i1"),
        ("wrong_fragments", "i1"),
        # The source sent no SYN, but a reset or a FIN with an ACK: a connection's last packets.
        ("is_teardown", "?"),
        # A log's TCP flags show that the server answered a SYN and then sent data.
        ("is_served", "?"),
        # An earlier DNS answer in the input gave the destination's address.
        ("is_resolved", "?"),
        # Only in a live scan: this continues a long flow whose first part is already counted.
        ("is_continuation", "?"),
    ],
    align=True,
)

KEY_COLUMNS = ("src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol")
COUNT_COLUMNS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
REQUEST_COLUMNS = ("requests", "steady_requests")
MESSAGE_COLUMNS = ("question_bytes", "questions", "data_messages")
ODD_PACKET_COLUMNS = ("urgent_packets", "wrong_fragments")


def blank_flows(count: int) -> Flows:
    """Return flows in which every field is unknown."""
    flows = np.zeros(1, FLOW)
    flows["start_us"] = NO_TIME
    flows["protocol"] = NO_PROTOCOL
    flows["src_port"] = flows["dst_port"] = NO_PORT
    for column in ("duration_s", *COUNT_COLUMNS):
        flows[column] = np.nan
    for column in ODD_PACKET_COLUMNS:
        flows[column] = -1
    return flows.repeat(count)


def opaque(rows: Array) -> Array:
    """View records as plain bytes. NumPy copies those many times faster than field by field."""
    return rows.view(np.dtype((np.void, rows.itemsize)))


def concat_rows(parts: Sequence[Array], dtype: np.dtype[np.void]) -> Array:
    return np.concatenate([opaque(part) for part in (np.empty(0, dtype), *parts)]).view(dtype)


def concat_flows(batches: Sequence[Flows]) -> Flows:
    return concat_rows(batches, FLOW)


def copy_flows(flows: Flows) -> Flows:
    return concat_flows([flows])


def is_dated(time_us: int) -> bool:
    """Earlier times count from the start of a recording, or from a device's last restart."""
    return time_us >= _FIRST_DATE_US


def if_unknown(values: Array, default: float = 0) -> Array:
    """Replace NaN. `np.nan_to_num` takes five times as long."""
    return np.where(np.isnan(values), default, values)


def ends_us(flows: Flows) -> Array:
    durations_us = np.rint(if_unknown(flows["duration_s"]) * SECOND_US)
    room_us = LAST_TIME_US - flows["start_us"]
    return np.asarray(flows["start_us"] + np.minimum(durations_us, room_us).astype(np.int64))


def is_among(values: Array, choices: Iterable[int]) -> Mask:
    """Do the same as `np.isin`, but many times faster when there are only a few choices."""
    values = np.asarray(values, order="C")  # A column of flows is slow to read again and again.
    return np.asarray(reduce(np.logical_or, (values == int(choice) for choice in choices)))


def is_icmp(flows: Flows) -> Mask:
    return is_among(flows["protocol"], (ICMP, ICMPV6))


def is_sampled(flows: Flows) -> Mask:
    return np.asarray(flows["sampling"] > 1)


def has_reply(flows: Flows) -> Mask:
    return np.asarray((flows["dst_packets"] > 0) | (flows["dst_bytes"] > 0))


def packets_sent(flows: Flows) -> Array:
    """Where a log does not count the source's packets, there was at least one."""
    return if_unknown(flows["src_packets"], 1)


def swap_sides(flows: Flows, which: Mask, columns: tuple[str, ...] = SIDED_COLUMNS) -> None:
    """Swap the two sides of some flows, in place. Their states are left to the caller."""
    rows = np.flatnonzero(which)
    for column in columns:
        source, target = flows[f"src_{column}"], flows[f"dst_{column}"]
        source[rows], target[rows] = target[rows], source[rows]
