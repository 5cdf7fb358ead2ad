"""Community ID, version 1 with seed 0: the name that Zeek, Suricata and Wireshark give a flow."""

import base64
import hashlib
import struct

from nadscan.addresses import is_ipv4, packed_addresses
from nadscan.flow import ICMP, ICMPV6, NO_PORT, NO_PROTOCOL, SCTP, TCP, UDP, Flows
from nadscan.icmp import COUNTERPART, NO_COUNTERPART

_WITH_PORTS = (ICMP, ICMPV6, SCTP, TCP, UDP)


def community_ids(flows: Flows) -> list[str | None]:
    """None for a flow whose protocol or ports the input did not give."""
    sources, targets = (packed_addresses(flows, side).tolist() for side in ("src", "dst"))
    skips = 12 * (is_ipv4(flows, "src") & is_ipv4(flows, "dst"))
    return [
        _community_id(protocol, (source[skip:], src_port), (target[skip:], dst_port))
        for source, target, skip, (protocol, src_port, dst_port) in zip(
            sources,
            targets,
            skips,
            flows[["protocol", "src_port", "dst_port"]].tolist(),
            strict=True,
        )
    ]


def _community_id(
    protocol: int, source: tuple[bytes, int], target: tuple[bytes, int]
) -> str | None:
    has_ports = protocol in _WITH_PORTS
    if protocol == NO_PROTOCOL or (has_ports and NO_PORT in (source[1], target[1])):
        return None
    # An ICMP message that has no reply keeps its direction.
    is_one_way = (
        protocol in (ICMP, ICMPV6)
        and COUNTERPART[int(protocol == ICMPV6), source[1] & 0xFF] == NO_COUNTERPART
    )
    first, second = (source, target) if is_one_way else sorted((source, target))
    ports = struct.pack(">HH", first[1], second[1]) if has_ports else b""
    hashed = bytes(2) + first[0] + second[0] + bytes([protocol, 0]) + ports
    return "1:" + base64.b64encode(hashlib.sha1(hashed, usedforsecurity=False).digest()).decode()
