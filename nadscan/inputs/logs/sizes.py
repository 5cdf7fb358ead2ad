"""Sizes that count headers, brought down to payload."""

import numpy as np

from nadscan.addresses import is_ipv4
from nadscan.flow import TCP, UDP, Array, Flows, is_icmp
from nadscan.inputs.headers import (
    ICMP_BYTES,
    IPV4_BYTES,
    IPV6_BYTES,
    MOST_OPTION_BYTES,
    PSH,
    TCP_BYTES,
    UDP_BYTES,
)
from nadscan.inputs.logs.records import FROM_ETHERNET, PAYLOAD, Records

_PADDED_FRAME_BYTES = 60
_FEW_BARE_PACKETS_BYTES = 240


def header_bytes(flows: Flows) -> Array:
    """The least that each packet spends on IP and its transport."""
    protocol = flows["protocol"]
    transport = np.select(
        [protocol == TCP, protocol == UDP, is_icmp(flows)], [TCP_BYTES, UDP_BYTES, ICMP_BYTES]
    )
    return np.asarray(np.where(is_ipv4(flows, "src"), IPV4_BYTES, IPV6_BYTES) + transport)


def to_payload(records: Records) -> None:
    """In place. No log counts TCP's options, so a size that they could explain is unknown."""
    rows = np.flatnonzero(records.notes["sizes_from"] != PAYLOAD)
    part = records.take(rows)
    flows, link_bytes = part.flows, part.notes["sizes_from"]
    overhead, is_tcp = link_bytes + header_bytes(flows), flows["protocol"] == TCP
    for side in ("src", "dst"):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        flags = part.notes[f"{side}_flags"]
        rest = size - overhead * packets
        may_be_options = is_tcp & (rest <= MOST_OPTION_BYTES * packets)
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
