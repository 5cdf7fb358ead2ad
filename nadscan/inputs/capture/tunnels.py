"""Parse tunnel headers in compiled code, to get the content's EtherType and the header's size."""

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.protocols import UDP, UDP_BYTES
from nadscan.engine.jit import Record, inlined, scramble
from nadscan.inputs.capture.links import ETHERNET, IPV4, IPV6, MPLS
from nadscan.inputs.capture.octets import be16, be32, peek8, u8

NO_TUNNEL = -1

# What the last tunnelled packet to some host held, and how long such packets have looked made up.
_STREAK = np.dtype([(name, "i8") for name in ("src_network", "dst_network", "size", "length")])
_STREAK_SLOTS, _MAX_STREAK, _STREAK_SETBACK = 1 << 10, 256, 8

_IP_IN_IP, _GRE = (4, 41), 47
_ERSPAN, _ERSPAN_III = 0x88BE, 0x22EB
_GRE_CHECKSUM, _GRE_KEY, _GRE_SEQUENCE, _GRE_ROUTING_OR_VERSION = 0x8000, 0x2000, 0x1000, 0x4007
_VXLAN_PORTS, _GENEVE_PORT, _GTP_PORT = (4789, 8472), 6081, 2152  # Linux's default is 8472.
_HEADER_BYTES = 8
_VXLAN_HAS_ID, _VXLAN_GROUP_POLICY = 0x08, 0x80
_GTP_VERSION_1, _GTP_USER_DATA, _GTP_ANY_OPTION, _GTP_EXTENDED = 0x30, 0xFF, 0x07, 0x04


@inlined
def _gre(header: Array) -> tuple[int, int]:
    """Parse GRE and ERSPAN: RFC 2784 and 2890, and draft-foschiano-erspan."""
    flags, kind, size = be16(header, 0), be16(header, 2), 4
    for option in (_GRE_CHECKSUM, _GRE_KEY, _GRE_SEQUENCE):
        size += 4 if flags & option else 0
    if flags & _GRE_ROUTING_OR_VERSION:
        return NO_TUNNEL, 0
    if kind == _ERSPAN:  # Type I has neither a sequence number nor a header.
        return ETHERNET, size + (8 if flags & _GRE_SEQUENCE else 0)
    if kind == _ERSPAN_III:
        return ETHERNET, size + (20 if peek8(header, size + 11) & 1 else 12)
    return (kind if kind in (IPV4, IPV6, ETHERNET, MPLS) else NO_TUNNEL), size


@inlined
def _gtp(header: Array) -> tuple[int, int]:
    """Parse GTP (3GPP TS 29.281, 5). An extension gives its size first and the next type last."""
    flags = u8(header, 0)
    if flags & 0xF0 != _GTP_VERSION_1 or u8(header, 1) != _GTP_USER_DATA:
        return NO_TUNNEL, 0
    size = _HEADER_BYTES + (4 if flags & _GTP_ANY_OPTION else 0)
    while flags & _GTP_EXTENDED and peek8(header, size - 1) > 0:
        if peek8(header, size) <= 0:
            return NO_TUNNEL, 0
        size += 4 * u8(header, size)
    return IPV4, size


@inlined
def _over_udp(port: int, header: Array) -> tuple[int, int]:
    """Any program may use these ports, so the header must be valid as well."""
    first, kind = u8(header, 0), be16(header, 2)
    if port in _VXLAN_PORTS and first & ~_VXLAN_GROUP_POLICY == _VXLAN_HAS_ID:  # RFC 7348, 5
        return (NO_TUNNEL if u8(header, 7) else ETHERNET), _HEADER_BYTES
    if port == _GENEVE_PORT and first >> 6 == 0 and kind in (IPV4, IPV6, ETHERNET):  # RFC 8926, 3.4
        return kind, _HEADER_BYTES + 4 * first
    return _gtp(header) if port == _GTP_PORT else (NO_TUNNEL, 0)


@inlined
def tunnel_content(segment: Array, protocol: int) -> tuple[int, int]:
    """Return the type and offset of an IP payload's tunnelled content, or NO_TUNNEL if none."""
    if len(segment) < UDP_BYTES + _HEADER_BYTES:
        return NO_TUNNEL, 0
    if protocol == UDP:
        kind, size = _over_udp(be16(segment, 2), segment[UDP_BYTES:])
        return kind, UDP_BYTES + size
    if protocol == _GRE:
        return _gre(segment)
    return (IPV4 if protocol in _IP_IN_IP else NO_TUNNEL), 0


@inlined
def overlay_id(segment: Array, protocol: int) -> int:
    """Return the network id of VXLAN, Geneve or NVGRE, or 0. The segment must hold a tunnel."""
    if protocol == UDP and be16(segment, 2) != _GTP_PORT:
        return be32(segment, UDP_BYTES + 4) >> 8
    is_nvgre = protocol == _GRE and be16(segment, 0) == _GRE_KEY and be16(segment, 2) == ETHERNET
    return be32(segment, 4) >> 8 if is_nvgre else 0


def new_streaks() -> Array:
    return np.zeros(_STREAK_SLOTS, _STREAK)


@inlined
def is_made_up(inner: Record, size: int, receiver: int, streaks: Array) -> bool:
    """Recognise a flood at the outer `receiver`, as Mirai sends by GRE, from its inner packets.

    They have one size and random addresses, whereas one side of a real tunnel is a few networks.
    """
    streak = streaks[scramble(receiver) & (len(streaks) - 1)]
    src, dst = inner.src_high ^ inner.src_low >> 16, inner.dst_high ^ inner.dst_low >> 16
    last = (streak.src_network, streak.dst_network)
    is_random = size == streak.size and src not in last and dst not in last
    length = streak.length + (1 if is_random else -_STREAK_SETBACK)
    streak.length = min(max(length, 0), 2 * _MAX_STREAK)
    streak.src_network, streak.dst_network, streak.size = src, dst, size
    return bool(streak.length > _MAX_STREAK)
