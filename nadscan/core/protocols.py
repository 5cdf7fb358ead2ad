"""IP protocol numbers and names, header sizes and TCP flags, for both captures and logs."""

# IANA protocol numbers.
ICMP, TCP, UDP, ICMPV6, SCTP, NO_PROTOCOL = 1, 6, 17, 58, 132, 255
PROTOCOL_NAMES = {
    ICMP: "icmp",
    2: "igmp",
    4: "ipv4",
    TCP: "tcp",
    UDP: "udp",
    41: "ipv6",
    46: "rsvp",
    47: "gre",
    50: "esp",
    51: "ah",
    ICMPV6: "icmp",  # As in Zeek's logs: the addresses tell the two apart.
    88: "eigrp",
    89: "ospf",
    103: "pim",
    112: "vrrp",
    SCTP: "sctp",
    NO_PROTOCOL: "unknown",
}

IPV4_BYTES, IPV6_BYTES, TCP_BYTES, UDP_BYTES, ICMP_BYTES = 20, 40, 20, 8, 8

# The size of TCP's options on common systems: the maximum on a SYN, and the usual size afterwards.
MAX_OPTION_BYTES, USUAL_OPTION_BYTES = 24, 12

# A larger jump is not lost data: scanners and flooding tools make up their sequence numbers.
MAX_SEQUENCE_GAP = 1 << 22
# A sensor may have lost as much of a connection as it saw, and these few segments more.
MAX_LOST_BYTES = 4 * 1460

# TCP header flags (RFC 9293, 3.1).
FIN, SYN, RST, PSH, ACK, URG = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20

# What one side of a connection has sent so far.
SENT_SYN, SENT_SYN_ACK, SENT_FIN, SENT_RST, SENT_OTHER = 1, 2, 4, 8, 16
SENT_FIN_ACK = 32  # Beside SENT_FIN. The FIN of a scan has no ACK.


def protocol_name(number: int) -> str:
    return PROTOCOL_NAMES.get(number, str(number))
