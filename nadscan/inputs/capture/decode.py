"""Frames to packets: the link, IP and transport headers."""

from typing import Any

import numpy as np

from nadscan.compiled import inlined, kernel
from nadscan.flow import ICMP, ICMPV6, IPV4_PREFIX, NO_PORT, SCTP, TCP, UDP, Array
from nadscan.icmp import COUNTERPART, NO_COUNTERPART
from nadscan.inputs.capture.octets import be16, be32, be64, u8

# Why a frame gives no packet. Each is an index into the counts that `decode` keeps.
OUTCOME_COUNT = 5
DECODED, NOT_IP, BAD_HEADERS, LATER_FRAGMENT, UNKNOWN_LINK = range(OUTCOME_COUNT)
SKIP_REASONS = {
    NOT_IP: "not IP",
    BAD_HEADERS: "headers cut short or malformed",
    LATER_FRAGMENT: "later IP fragment",
}

# Link types (draft-ietf-opsawg-pcaplinktype). Some systems wrote raw IP as 12 or 14.
_ETHERNET, _COOKED, _COOKED_V2 = 1, 113, 276
_LOOPBACK = (0, 108)
_RAW_IP = (12, 14, 101, 228, 229)
LINK_TYPES = (_ETHERNET, _COOKED, _COOKED_V2, *_LOOPBACK, *_RAW_IP)

_ETHERTYPE_IP = (0x0800, 0x86DD)
_ETHERTYPE_VLAN = (0x8100, 0x88A8, 0x9100)
_ETHERTYPE_MPLS = (0x8847, 0x8848)
_ETHERTYPE_PPPOE = 0x8864
_PPP_IP = (0x0021, 0x0057)
_TAG_BYTES, _PPPOE_BYTES, _LOOPBACK_BYTES = 4, 8, 4

_IPV4_BYTES, _IPV4_LENGTH_AT, _IPV4_FRAGMENT_AT, _IPV4_PROTOCOL_AT = 20, 2, 6, 9
_IPV4_SRC_AT, _IPV4_DST_AT = 12, 16
_IPV6_BYTES, _IPV6_LENGTH_AT, _IPV6_NEXT_AT, _IPV6_SRC_AT, _IPV6_DST_AT = 40, 4, 6, 8, 24
_IPV6_OPTION_HEADERS, _IPV6_FRAGMENT, _IPV6_AUTHENTICATION = (0, 43, 60), 44, 51
# Every fragment but the last is a whole number of these units long (RFC 791, 3.2; RFC 8200, 4.5).
_FRAGMENT_UNIT_BYTES, _IPV4_MORE_FRAGMENTS, _IPV6_MORE_FRAGMENTS = 8, 0x2000, 1
_TCP_BYTES, _TCP_SEQUENCE_AT, _TCP_OFFSET_AT, _TCP_FLAGS_AT = 20, 4, 12, 13
_UDP_BYTES, _UDP_LENGTH_AT, _ICMP_BYTES, _PORTS_BYTES = 8, 4, 8, 4

# One element of a record array, whose fields compiled code reads as attributes.
Record = Any


@inlined
def _past_tags(frame: Array, type_at: int, at: int) -> tuple[int, int]:
    """The outcome, and where IP starts behind any VLAN, MPLS and PPPoE headers."""
    if at > len(frame):
        return BAD_HEADERS, 0
    ethertype = be16(frame, type_at)
    while ethertype in _ETHERTYPE_VLAN and at + _TAG_BYTES <= len(frame):
        ethertype = be16(frame, at + 2)
        at += _TAG_BYTES
    if ethertype in _ETHERTYPE_MPLS:
        while at + _TAG_BYTES < len(frame):
            at += _TAG_BYTES
            if u8(frame, at - 2) & 1:  # The bottom of the label stack (RFC 3032, 2.1).
                return (DECODED if u8(frame, at) >> 4 in (4, 6) else NOT_IP), at
    if ethertype == _ETHERTYPE_PPPOE and at + _PPPOE_BYTES <= len(frame):
        at += _PPPOE_BYTES
        return (DECODED if be16(frame, at - 2) in _PPP_IP else NOT_IP), at
    return (DECODED if ethertype in _ETHERTYPE_IP else NOT_IP), at


@inlined
def _link(frame: Array, link_type: int) -> tuple[int, int]:
    if link_type in _RAW_IP:
        return DECODED, 0
    if link_type in _LOOPBACK:
        return DECODED, _LOOPBACK_BYTES
    if link_type == _ETHERNET:
        type_at, header_bytes = 12, 14
    elif link_type == _COOKED:
        type_at, header_bytes = 14, 16
    elif link_type == _COOKED_V2:
        type_at, header_bytes = 0, 20
    else:
        return UNKNOWN_LINK, 0
    return _past_tags(frame, type_at, header_bytes)


@inlined
def _ipv4(ip: Array, wire_bytes: int, packet: Record) -> tuple[int, int, int]:
    """The outcome, the length of the header, and that of the whole packet."""
    header_bytes = (u8(ip, 0) & 0xF) * 4
    # Segmentation offload leaves the length at zero for the network card to fill in.
    total_bytes = be16(ip, _IPV4_LENGTH_AT) or wire_bytes
    if not _IPV4_BYTES <= header_bytes <= total_bytes:
        return BAD_HEADERS, 0, 0
    if be16(ip, _IPV4_FRAGMENT_AT) & 0x1FFF:
        return LATER_FRAGMENT, 0, 0
    if be16(ip, _IPV4_FRAGMENT_AT) & _IPV4_MORE_FRAGMENTS:
        packet.is_wrong_fragment = (total_bytes - header_bytes) % _FRAGMENT_UNIT_BYTES != 0
    packet.protocol = u8(ip, _IPV4_PROTOCOL_AT)
    packet.src_high = packet.dst_high = 0
    packet.src_low = IPV4_PREFIX | be32(ip, _IPV4_SRC_AT)
    packet.dst_low = IPV4_PREFIX | be32(ip, _IPV4_DST_AT)
    return DECODED, header_bytes, total_bytes


@inlined
def _ipv6(ip: Array, wire_bytes: int, packet: Record) -> tuple[int, int, int]:
    """As `_ipv4`, with the extension headers (RFC 8200, 4) counted as header."""
    packet.src_high, packet.src_low = be64(ip, _IPV6_SRC_AT), be64(ip, _IPV6_SRC_AT + 8)
    packet.dst_high, packet.dst_low = be64(ip, _IPV6_DST_AT), be64(ip, _IPV6_DST_AT + 8)
    length = be16(ip, _IPV6_LENGTH_AT)
    following, at = u8(ip, _IPV6_NEXT_AT), _IPV6_BYTES
    while following in _IPV6_OPTION_HEADERS or following in (_IPV6_FRAGMENT, _IPV6_AUTHENTICATION):
        if at + 8 > len(ip):
            return BAD_HEADERS, 0, 0
        if following == _IPV6_FRAGMENT:
            if be16(ip, at + 2) & 0xFFF8:
                return LATER_FRAGMENT, 0, 0
            size = 8
            if u8(ip, at + 3) & _IPV6_MORE_FRAGMENTS:
                packet.is_wrong_fragment = length % _FRAGMENT_UNIT_BYTES != 0
        elif following == _IPV6_AUTHENTICATION:
            size = (u8(ip, at + 1) + 2) * 4  # RFC 4302, 2.2
        else:
            size = (u8(ip, at + 1) + 1) * 8
        following = u8(ip, at)
        at += size
    packet.protocol = following
    return DECODED, at, _IPV6_BYTES + length if length else wire_bytes


@inlined
def _transport(segment: Array, stated_bytes: int, packet: Record) -> int:
    protocol, header_bytes = packet.protocol, 0
    packet.src_port = packet.dst_port = NO_PORT
    packet.sequence = packet.tcp_flags = 0
    if protocol in (TCP, UDP, SCTP):
        if len(segment) < _PORTS_BYTES:
            return BAD_HEADERS
        packet.src_port, packet.dst_port = be16(segment, 0), be16(segment, 2)
    if protocol == TCP:
        header_bytes = _TCP_BYTES
        if len(segment) > _TCP_FLAGS_AT:  # The tiny fragments of `nmap -f` end before the flags.
            packet.sequence = be32(segment, _TCP_SEQUENCE_AT)
            packet.tcp_flags = u8(segment, _TCP_FLAGS_AT)
            header_bytes = max((u8(segment, _TCP_OFFSET_AT) >> 4) * 4, _TCP_BYTES)
    elif protocol == UDP:
        header_bytes = _UDP_BYTES
        if len(segment) >= _UDP_BYTES:  # UDP's own length also covers the later fragments.
            stated_bytes = be16(segment, _UDP_LENGTH_AT) or stated_bytes
    elif protocol in (ICMP, ICMPV6):
        if len(segment) < 2:
            return BAD_HEADERS
        header_bytes = _ICMP_BYTES
        counterpart = COUNTERPART[np.int64(protocol == ICMPV6), u8(segment, 0)]
        packet.src_port = u8(segment, 0)
        packet.dst_port = u8(segment, 1) if counterpart == NO_COUNTERPART else counterpart
    packet.payload_bytes = max(stated_bytes - header_bytes, 0)
    return DECODED


@inlined
def _decode_frame(frame: Array, link_type: int, wire_bytes: int, packet: Record) -> int:
    outcome, ip_at = _link(frame, link_type)
    if outcome != DECODED:
        return outcome
    ip = frame[ip_at:]
    packet.is_wrong_fragment = False
    if len(ip) >= _IPV4_BYTES and u8(ip, 0) >> 4 == 4:
        outcome, header_bytes, total_bytes = _ipv4(ip, wire_bytes - ip_at, packet)
    elif len(ip) >= _IPV6_BYTES and u8(ip, 0) >> 4 == 6:
        outcome, header_bytes, total_bytes = _ipv6(ip, wire_bytes - ip_at, packet)
    else:
        return BAD_HEADERS
    if outcome != DECODED:
        return outcome
    # Ending the slice at the stated length leaves Ethernet's padding out.
    return _transport(ip[header_bytes:total_bytes], total_bytes - header_bytes, packet)


@kernel
def decode(data: Array, frames: Array, packets: Array, outcomes: Array) -> int:
    """Fill `packets`, count each frame's outcome, and return the number of packets."""
    count = 0
    for number in range(len(frames)):
        frame, packet = frames[number], packets[count]
        captured = data[frame.offset : frame.offset + frame.captured_bytes]
        wire_bytes = max(frame.wire_bytes, frame.captured_bytes)
        outcome = _decode_frame(captured, frame.link_type, wire_bytes, packet)
        outcomes[outcome] += 1
        if outcome == DECODED:
            packet.time_us = frame.time_us
            count += 1
    return count
