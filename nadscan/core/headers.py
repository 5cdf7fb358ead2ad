"""Sizes and flags of the IP and transport headers, for both captures and logs."""

import numpy as np

from nadscan.core.addresses import is_ipv4
from nadscan.core.flow import TCP, UDP, Array, Flows, is_icmp

IPV4_BYTES, IPV6_BYTES, TCP_BYTES, UDP_BYTES, ICMP_BYTES = 20, 40, 20, 8, 8

# The most TCP options that a common system puts on a SYN, and what its later packets may have.
MAX_OPTION_BYTES, USUAL_OPTION_BYTES = 24, 12

# A longer leap is not lost data but made-up sequence numbers, as scanners and flooding tools send.
MAX_SEQUENCE_GAP = 1 << 22

# TCP header flags (RFC 9293, 3.1).
FIN, SYN, RST, PSH, ACK, URG = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20

# What one side of a connection has sent so far.
SENT_SYN, SENT_SYN_ACK, SENT_FIN, SENT_RST, SENT_OTHER = 1, 2, 4, 8, 16


def header_bytes(flows: Flows) -> Array:
    """The least that each packet spends on IP and its transport."""
    protocol = flows["protocol"]
    transport = np.select(
        [protocol == TCP, protocol == UDP, is_icmp(flows)], [TCP_BYTES, UDP_BYTES, ICMP_BYTES]
    )
    return np.asarray(np.where(is_ipv4(flows, "src"), IPV4_BYTES, IPV6_BYTES) + transport)
