"""The record types that the stages of capture reading pass to one another."""

import numpy as np

# Where a container found a frame in the chunk being read.
FRAME = np.dtype(
    [
        ("time_us", "i8"),
        ("rest_ns", "i8"),  # What the time has beyond whole microseconds.
        ("offset", "i8"),
        ("captured_bytes", "i8"),
        ("wire_bytes", "i8"),  # More than was captured, under a short snap length.
        ("link_type", "i8"),
    ]
)

DAMAGED_LINK = -1  # The link type of a frame whose block or interface is malformed.

# The outcome of decoding a frame. Those on the last line are reported as lost traffic.
OUTCOME_COUNT = 9
DECODED, BAD_HEADERS, NOT_IP, LATER_FRAGMENT = range(4)
UNKNOWN_LINK, DAMAGED, TOO_DEEP, ENCRYPTED_WIFI, AGGREGATED_WIFI = range(4, OUTCOME_COUNT)

MAX_TUNNELS = 8  # The maximum depth of nesting.
NO_SEQUENCE = -1

# Which part of its datagram a packet is. MIDDLE and LAST ones have no ports, and lie from
# `sequence` to `payload_bytes` in the datagram. An ADDITION is one joined to its FIRST.
WHOLE, FIRST, ADDITION, MIDDLE, LAST = range(5)

# The header fields of one IP packet. Addresses and ports are as in the flow record.
PACKET = np.dtype(
    [
        ("time_us", "i8"),
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("payload_bytes", "i8"),  # As the headers state it, however much was captured.
        ("sequence", "i8"),  # TCP's, or a digest of a ping's body.
        ("facts", "i8"),  # As if its payload opened the connection.
        ("src_port", "i4"),
        ("dst_port", "i4"),
        ("datagram_id", "u4"),
        ("tenant", "u4"),
        ("payload_at", "i4"),  # Where the captured payload lies in the chunk being read.
        ("payload_end", "i4"),
        ("part", "u1"),
        ("protocol", "u1"),
        ("header_bytes", "u1"),  # Transport header size. Zero if TCP's flags were not seen.
        ("tcp_flags", "u1"),
        ("is_wrong_fragment", "?"),
    ],
    align=True,
)

# A flow in the table. Its source is, for now, whoever sent the first packet seen.
ENTRY = np.dtype(
    [
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("timeout_us", "i8"),  # The idle time that ends the flow in its present state.
        ("src_port", "i4"),
        ("dst_port", "i4"),
        ("tenant", "u4"),  # That of the first packet. A reply may come by another VLAN.
        ("protocol", "u1"),
        ("urgent_packets", "i1"),
        ("wrong_fragments", "i1"),
        ("replaced", "?"),  # A newer flow has taken over these addresses and ports.
    ],
    align=True,
)

# One direction of an entry.
SIDE = np.dtype(
    [
        ("packets", "i8"),
        ("payload_bytes", "i8"),
        ("facts", "i8"),
        ("message_us", "i8"),  # The time of its last ping, or large TCP segment.
        ("pause_s", "f4"),  # The silence before its last request.
        ("syn_sequence", "u4"),
        ("next_sequence", "u4"),  # Just past the furthest payload byte seen.
        ("requests", "u2"),
        ("steady_requests", "u2"),
        ("new_bodies", "u2"),  # Pings whose body differs from the one before.
        ("has_sequence", "?"),
        ("sent", "u1"),
        ("syn_copies", "u1"),  # Repeats of its SYN that were too quick for a retry, up to two.
    ],
    align=True,
)
