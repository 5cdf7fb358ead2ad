"""Decode frames into packets, from the innermost IP header and the transport header after it."""

import numpy as np

from nadscan.core.flow import IPV4_PREFIX, NO_PORT, Array
from nadscan.core.icmp import COUNTERPART, NO_COUNTERPART
from nadscan.core.protocols import (
    ICMP,
    ICMP_BYTES,
    ICMPV6,
    IPV4_BYTES,
    IPV6_BYTES,
    SCTP,
    TCP,
    TCP_BYTES,
    UDP,
    UDP_BYTES,
)
from nadscan.engine.jit import Record, inlined, kernel
from nadscan.inputs.capture.links import find_ip, first_header
from nadscan.inputs.capture.octets import be16, be32, be64, u8
from nadscan.inputs.capture.pings import body_digest
from nadscan.inputs.capture.records import (
    BAD_HEADERS,
    DECODED,
    FIRST,
    LAST,
    LATER_FRAGMENT,
    MAX_TUNNELS,
    MIDDLE,
    NO_SEQUENCE,
    TOO_DEEP,
    WHOLE,
)
from nadscan.inputs.capture.tunnels import NO_TUNNEL, is_made_up, overlay_id, tunnel_content

_IPV4_LENGTH_AT, _IPV4_ID_AT, _IPV4_FRAGMENT_AT, _IPV4_PROTOCOL_AT = 2, 4, 6, 9
_IPV4_SRC_AT, _IPV4_DST_AT = 12, 16
_IPV6_LENGTH_AT, _IPV6_NEXT_AT, _IPV6_SRC_AT, _IPV6_DST_AT = 4, 6, 8, 24
_IPV6_OPTION_HEADERS, _IPV6_FRAGMENT, _AUTHENTICATION = (0, 43, 60), 44, 51
# Every fragment but the last is a whole number of these units long (RFC 791, 3.2; RFC 8200, 4.5).
_FRAGMENT_UNIT_BYTES, _IPV4_MORE_FRAGMENTS, _IPV6_MORE_FRAGMENTS = 8, 0x2000, 1
_TCP_SEQUENCE_AT, _TCP_OFFSET_AT, _TCP_FLAGS_AT = 4, 12, 13
_UDP_LENGTH_AT, _PORTS_BYTES = 4, 4


@inlined
def _set_fragment(packet: Record, offset: int, has_more: bool, size: int) -> None:
    if offset:
        packet.part = MIDDLE if has_more else LAST
    else:
        packet.part = FIRST if has_more else WHOLE
    packet.is_wrong_fragment = has_more and size % _FRAGMENT_UNIT_BYTES != 0


@inlined
def _authentication_bytes(ip: Array, at: int) -> int:
    return (u8(ip, at + 1) + 2) * 4  # RFC 4302, 2.2


@inlined
def _ipv4(ip: Array, wire_bytes: int, packet: Record) -> tuple[int, int, int]:
    """Return the header length (0 if malformed), the total length and the fragment offset."""
    header_bytes = (u8(ip, 0) & 0xF) * 4
    # Segmentation offload leaves the length at zero for the network card to fill in.
    total_bytes = be16(ip, _IPV4_LENGTH_AT) or wire_bytes
    fragment = be16(ip, _IPV4_FRAGMENT_AT)
    offset = (fragment & 0x1FFF) * _FRAGMENT_UNIT_BYTES
    _set_fragment(packet, offset, fragment & _IPV4_MORE_FRAGMENTS > 0, total_bytes - header_bytes)
    packet.datagram_id = be16(ip, _IPV4_ID_AT)
    packet.protocol = u8(ip, _IPV4_PROTOCOL_AT)
    packet.src_high = packet.dst_high = 0
    packet.src_low = IPV4_PREFIX | be32(ip, _IPV4_SRC_AT)
    packet.dst_low = IPV4_PREFIX | be32(ip, _IPV4_DST_AT)
    if not IPV4_BYTES <= header_bytes <= total_bytes:
        return 0, 0, 0
    if packet.protocol == _AUTHENTICATION and not offset and header_bytes + 2 <= len(ip):
        packet.protocol = u8(ip, header_bytes)
        header_bytes += _authentication_bytes(ip, header_bytes)
    return header_bytes, total_bytes, offset


@inlined
def _ipv6(ip: Array, wire_bytes: int, packet: Record) -> tuple[int, int, int]:
    """Return the same as `_ipv4`. The header length includes extension headers (RFC 8200, 4)."""
    packet.src_high, packet.src_low = be64(ip, _IPV6_SRC_AT), be64(ip, _IPV6_SRC_AT + 8)
    packet.dst_high, packet.dst_low = be64(ip, _IPV6_DST_AT), be64(ip, _IPV6_DST_AT + 8)
    packet.part, packet.is_wrong_fragment, packet.datagram_id = WHOLE, False, 0
    length = be16(ip, _IPV6_LENGTH_AT)
    next_type, at, offset = u8(ip, _IPV6_NEXT_AT), IPV6_BYTES, 0
    while not offset and (
        next_type in _IPV6_OPTION_HEADERS or next_type in (_IPV6_FRAGMENT, _AUTHENTICATION)
    ):
        if at + 8 > len(ip):
            return 0, 0, 0
        if next_type == _IPV6_FRAGMENT:
            size, offset = 8, be16(ip, at + 2) & 0xFFF8
            _set_fragment(packet, offset, u8(ip, at + 3) & _IPV6_MORE_FRAGMENTS > 0, length)
            packet.datagram_id = be32(ip, at + 4)
        elif next_type == _AUTHENTICATION:
            size = _authentication_bytes(ip, at)
        else:
            size = (u8(ip, at + 1) + 1) * 8
        next_type = u8(ip, at)
        at += size
    packet.protocol = next_type
    return at, IPV6_BYTES + length if length else wire_bytes, offset


@inlined
def _tcp_flags(part: Array, offset: int, packet: Record) -> None:
    """Read TCP's flags if this fragment has them. With `nmap -f`, the second fragment does."""
    packet.tcp_flags = packet.header_bytes = 0
    if packet.protocol == TCP and offset <= _TCP_OFFSET_AT and len(part) > _TCP_FLAGS_AT - offset:
        packet.tcp_flags = u8(part, _TCP_FLAGS_AT - offset)
        packet.header_bytes = max((u8(part, _TCP_OFFSET_AT - offset) >> 4) * 4, TCP_BYTES)


@inlined
def _icmp(message: Array, stated_bytes: int, packet: Record) -> None:
    counterpart = COUNTERPART[np.int64(packet.protocol == ICMPV6), u8(message, 0)]
    packet.header_bytes, packet.src_port = ICMP_BYTES, u8(message, 0)
    packet.dst_port = u8(message, 1) if counterpart == NO_COUNTERPART else counterpart
    if counterpart != NO_COUNTERPART:
        packet.sequence = body_digest(message, stated_bytes)


@inlined
def _transport(segment: Array, stated_bytes: int, packet: Record) -> int:
    protocol = packet.protocol
    packet.src_port = packet.dst_port = NO_PORT
    packet.sequence = NO_SEQUENCE
    if protocol in (TCP, UDP, SCTP):
        if len(segment) < _PORTS_BYTES:
            return BAD_HEADERS
        packet.src_port, packet.dst_port = be16(segment, 0), be16(segment, 2)
    if protocol == TCP:
        if packet.part == WHOLE and not packet.header_bytes and len(segment) < stated_bytes:
            return BAD_HEADERS  # A SYN that is cut off before its flags would look mid-stream.
        if len(segment) >= _TCP_SEQUENCE_AT + 4:
            packet.sequence = be32(segment, _TCP_SEQUENCE_AT)
        stated_bytes -= 0 if packet.header_bytes else TCP_BYTES
    elif protocol == UDP:
        packet.header_bytes = UDP_BYTES
        if len(segment) >= UDP_BYTES:  # UDP's own length also covers the later fragments.
            stated_bytes = be16(segment, _UDP_LENGTH_AT) or stated_bytes
    elif protocol in (ICMP, ICMPV6):
        if len(segment) < 2:
            return BAD_HEADERS
        _icmp(segment, stated_bytes, packet)
    packet.payload_bytes = max(stated_bytes - np.int64(packet.header_bytes), 0)
    return DECODED


@inlined
def _decode_frame(
    frame: Array, link_type: int, frame_bytes: int, packet: Record, streaks: Array
) -> int:
    kind, at = first_header(frame, link_type)
    segment, wire_bytes, stated_bytes, offset, tunnels = frame, frame_bytes, 0, 0, -1
    receiver, opens_tunnels, packet.tenant, segment_at = 0, True, 0, 0
    while True:
        outcome, at = find_ip(segment, kind, at, packet)
        if outcome == BAD_HEADERS and tunnels >= 0:
            break  # A false or truncated tunnel counts as the outer flow.
        tunnels += 1
        if outcome != DECODED or tunnels > MAX_TUNNELS:
            return TOO_DEEP if outcome == DECODED else outcome
        ip, wire_bytes = segment[at:], wire_bytes - at
        if u8(ip, 0) >> 4 == 4:
            header_bytes, total_bytes, offset = _ipv4(ip, wire_bytes, packet)
        else:
            header_bytes, total_bytes, offset = _ipv6(ip, wire_bytes, packet)
        if not header_bytes:
            return BAD_HEADERS
        if tunnels == 1 and is_made_up(packet, total_bytes, receiver, streaks):
            kind, at = first_header(frame, link_type)
            segment, wire_bytes, tunnels, opens_tunnels = frame, frame_bytes, -1, False
            packet.tenant = segment_at = 0
            continue
        receiver = packet.dst_high ^ packet.dst_low
        # Ending the slice at the stated length leaves Ethernet's padding out.
        segment, segment_at = ip[header_bytes:total_bytes], segment_at + at + header_bytes
        wire_bytes = stated_bytes = total_bytes - header_bytes
        kind, at = tunnel_content(segment, packet.protocol)
        if kind == NO_TUNNEL or offset or not opens_tunnels:
            break
        packet.tenant = overlay_id(segment, packet.protocol)  # This replaces the outer VLAN.
    _tcp_flags(segment, offset, packet)
    if offset:
        packet.sequence, packet.payload_bytes = offset, offset + stated_bytes
        return LATER_FRAGMENT
    outcome = _transport(segment, stated_bytes, packet)
    packet.payload_at = segment_at + np.int64(packet.header_bytes)
    packet.payload_end = segment_at + len(segment)
    return outcome


@kernel
def decode(data: Array, frames: Array, packets: Array, outcomes: Array, streaks: Array) -> int:
    """Fill `packets`, record each frame's outcome, and return the number of packets."""
    count = 0
    for row in range(len(frames)):
        frame, packet = frames[row], packets[count]
        captured = data[frame.offset : frame.offset + frame.captured_bytes]
        wire_bytes = max(frame.wire_bytes, frame.captured_bytes)
        outcome = outcomes[row] = _decode_frame(
            captured, frame.link_type, wire_bytes, packet, streaks
        )
        if outcome in (DECODED, LATER_FRAGMENT):
            packet.time_us = frame.time_us
            packet.payload_at += frame.offset
            packet.payload_end += frame.offset
            count += 1
    return count
