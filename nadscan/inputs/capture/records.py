"""What the stages of capture reading hand to one another."""

import numpy as np

# Where a container found a frame in the chunk being read.
FRAME = np.dtype(
    [
        ("time_us", "i8"),
        ("offset", "i8"),
        ("captured_bytes", "i8"),
        ("wire_bytes", "i8"),  # More than was captured, under a short snap length.
        ("link_type", "i8"),
    ]
)

# The header fields of one IP packet. Addresses and ports are as in the flow record.
PACKET = np.dtype(
    [
        ("time_us", "i8"),
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("payload_bytes", "i8"),  # As the headers state it, however much was captured.
        ("sequence", "i8"),
        ("src_port", "i4"),
        ("dst_port", "i4"),
        ("protocol", "u1"),
        ("tcp_flags", "u1"),
        ("is_wrong_fragment", "?"),
    ],
    align=True,
)

# TCP header flags (RFC 9293, 3.1).
FIN, SYN, RST, ACK, URG = 0x01, 0x02, 0x04, 0x10, 0x20

# What one side of a connection has sent so far.
SENT_SYN, SENT_SYN_ACK, SENT_FIN, SENT_RST, SENT_OTHER = 1, 2, 4, 8, 16

# A flow in the table. Its source is, for now, whoever sent the first packet seen.
ENTRY = np.dtype(
    [
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("timeout_us", "i8"),  # The silence that ends the flow in its present state.
        ("src_port", "i4"),
        ("dst_port", "i4"),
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
        ("syn_sequence", "u4"),
        ("next_sequence", "u4"),  # Just past the furthest payload byte seen.
        ("has_sequence", "?"),
        ("sent", "u1"),
    ],
    align=True,
)
