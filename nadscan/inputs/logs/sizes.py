"""Sizes that count headers, brought down to payload."""

import numpy as np

from nadscan.addresses import is_ipv4
from nadscan.flow import ICMP, ICMPV6, TCP, UDP, Array, Flows
from nadscan.inputs.capture.records import IPV4_BYTES, IPV6_BYTES, PSH
from nadscan.inputs.logs.records import FROM_ETHERNET, PAYLOAD, Records

_TCP_BYTES, _UDP_OR_ICMP_BYTES = 20, 8
_MOST_OPTION_BYTES = 24  # The most that a common system puts on a SYN. Later packets have 0 or 12.
_PADDED_FRAME_BYTES = 60
_FEW_BARE_PACKETS_BYTES = 240


def header_bytes(flows: Flows) -> Array:
    """The least that each packet spends on IP and its transport."""
    protocol = flows["protocol"]
    transport = np.select(
        [protocol == TCP, np.isin(protocol, (UDP, ICMP, ICMPV6))], [_TCP_BYTES, _UDP_OR_ICMP_BYTES]
    )
    return np.asarray(np.where(is_ipv4(flows, "src"), IPV4_BYTES, IPV6_BYTES) + transport)


def to_payload(records: Records) -> None:
    """In place. No log counts TCP's options, so a size that they could half explain is unknown."""
    rows = np.flatnonzero(records.notes["sizes_from"] != PAYLOAD)
    part = records.take(rows)
    flows, link_bytes = part.flows, part.notes["sizes_from"]
    overhead, is_tcp = link_bytes + header_bytes(flows), flows["protocol"] == TCP
    for side in ("src", "dst"):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        flags = part.notes[f"{side}_flags"]
        rest = size - overhead * packets
        may_be_options = is_tcp & (rest <= _MOST_OPTION_BYTES * packets)
        never_pushed = is_tcp & (flags > 0) & (flags & PSH == 0)
        is_attempt = (packets == 1) | (flows["dst_packets"] == 0) | never_pushed
        is_padded = (link_bytes == FROM_ETHERNET) & (size == _PADDED_FRAME_BYTES * packets)
        first_that_holds = [
            ((size == 0) | (rest == 0), 0),
            (rest < 0, np.nan),
            (may_be_options & is_attempt & ((flags < 0) | (flags & PSH == 0)), 0),
            (np.isnan(packets) & never_pushed & (size <= _FEW_BARE_PACKETS_BYTES), 0),
            (may_be_options | is_padded, np.nan),
        ]
        conditions, sizes = zip(*first_that_holds, strict=True)
        records.flows[f"{side}_bytes"][rows] = np.select(conditions, sizes, rest)
