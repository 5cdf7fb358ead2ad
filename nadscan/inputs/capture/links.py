"""Skip a frame's link-layer headers to find its IP header, in compiled code.

Each step names the header that comes next by its EtherType. A negative type is minus the outcome
that ends the search, so that reading past the end of a frame (-1) means BAD_HEADERS.
"""

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.protocols import IPV4_BYTES, IPV6_BYTES
from nadscan.engine.jit import Record, inlined
from nadscan.inputs.capture.octets import be16, be32, peek8, peek16, u8, u16, u32
from nadscan.inputs.capture.records import (
    AGGREGATED_WIFI,
    BAD_HEADERS,
    DAMAGED,
    DAMAGED_LINK,
    DECODED,
    ENCRYPTED_WIFI,
    NOT_IP,
    UNKNOWN_LINK,
)

IPV4, IPV6, ETHERNET, MPLS = 0x0800, 0x86DD, 0x6558, 0x8847
_MULTICAST_MPLS, _PPP, _PPPOE = 0x8848, 0x880B, 0x8864
VLAN = (0x8100, 0x88A8, 0x9100, 0x9200)
_VLAN_ID = 0xFFF
_LLC = 1500  # This and anything lower is not a type but the length of an IEEE 802.3 frame.
ETHERNET_BYTES, TAG_BYTES, _PPPOE_BYTES, _SNAP_BYTES = 14, 4, 6, 8
_PPP_IP = (0x21, 0x57)

# Link types (draft-ietf-opsawg-pcaplinktype). Some systems wrote raw IP as 12 or 14.
LINK_ETHERNET, _LINK_COOKED, _LINK_COOKED_V2, _LINK_NFLOG, _LINK_PFLOG = 1, 113, 276, 239, 117
_LINK_PPPOE, _LINK_PPP_WITH_DIRECTION, _LINK_WIFI, _LINK_RADIOTAP = 51, 204, 105, 127
_LINK_PPI, _LINK_PKTAP = 192, (149, 258)
_LINK_PPP_OR_CISCO = (9, 50, 104)
_LINK_LOOPBACK = (0, 108)
_LINK_RAW_IP = (12, 14, 101, 228, 229)
_CISCO_ADDRESSES = (0x0F00, 0x8F00)
_NFLOG_PAYLOAD = 9
_COOKED_BYTES, _COOKED_V2_BYTES, _COOKED_RADIOTAP = 16, 20, 803
_PKTAP_FLAGS_AT, _PKTAP_V2 = 36, 0x80000

# IEEE 802.11, 9.2.4.1: the two bytes of the frame control field.
_WIFI_TYPE_AND_NO_BODY, _WIFI_DATA, _WIFI_QOS = 0x4C, 0x08, 0x80
_WIFI_FOUR_ADDRESSES, _WIFI_PROTECTED, _WIFI_HT_CONTROL = 0x03, 0x40, 0x80
_WIFI_BYTES, _WIFI_AGGREGATE, _MAX_MESH_BYTES = 24, 0x80, 18


@inlined
def _is_snap(frame: Array, at: int) -> bool:
    return at + _SNAP_BYTES <= len(frame) and be32(frame, at) == 0xAAAA0300


@inlined
def _wifi(frame: Array, at: int) -> tuple[int, int]:
    kind, flags = peek8(frame, at), peek8(frame, at + 1)
    if kind & _WIFI_TYPE_AND_NO_BODY != _WIFI_DATA:
        return -NOT_IP, 0
    at += _WIFI_BYTES + (6 if flags & _WIFI_FOUR_ADDRESSES == _WIFI_FOUR_ADDRESSES else 0)
    is_aggregate = False
    if kind & _WIFI_QOS:
        is_aggregate = peek8(frame, at) >= _WIFI_AGGREGATE
        at += 6 if flags & _WIFI_HT_CONTROL else 2
    # A driver may leave padding, a mesh header or the header of a cipher that it has decrypted.
    for extra in range(0, 12 if is_aggregate else _MAX_MESH_BYTES + 4, 2):
        if _is_snap(frame, at + extra):
            return _LLC, at + extra
    if flags & _WIFI_PROTECTED:
        return -ENCRYPTED_WIFI, 0
    return -(AGGREGATED_WIFI if is_aggregate else NOT_IP), 0


@inlined
def _cooked(frame: Array, hardware: int, kind: int, at: int) -> tuple[int, int]:
    if hardware == _COOKED_RADIOTAP and at + 4 <= len(frame):
        return _wifi(frame, at + u16(frame, at + 2, False))
    return kind, at


@inlined
def _nflog(frame: Array) -> tuple[int, int]:
    at = 4
    while at + 4 <= len(frame):
        big_endian = u8(frame, at + 2) == 0  # The capturing host's order. Every type is small.
        length = u16(frame, at, big_endian)
        if u16(frame, at + 2, big_endian) == _NFLOG_PAYLOAD:
            return IPV4, at + 4
        at += max((length + 3) // 4 * 4, 4)
    return -BAD_HEADERS, 0


@inlined
def _past_metadata(frame: Array, link_type: int) -> tuple[int, int]:
    """Skip any header of capture metadata. Return the link type after it, and its offset."""
    if len(frame) >= 12:
        if link_type == _LINK_RADIOTAP:
            return _LINK_WIFI, u16(frame, 2, False)
        if link_type == _LINK_PPI:
            return u32(frame, 4, False), u16(frame, 2, False)
        if link_type in _LINK_PKTAP:
            if len(frame) >= _PKTAP_FLAGS_AT + 4 and u32(frame, _PKTAP_FLAGS_AT, False) & _PKTAP_V2:
                return u16(frame, 6, False), u8(frame, 0)
            return u32(frame, 8, False), u32(frame, 0, False)
    return (_LINK_WIFI if link_type == _LINK_RADIOTAP else link_type), 0


@inlined
def first_header(frame: Array, link_type: int) -> tuple[int, int]:  # noqa: C901
    """Return the type and the offset of what follows the link's own header."""
    if link_type == LINK_ETHERNET:
        return peek16(frame, ETHERNET_BYTES - 2), ETHERNET_BYTES
    link_type, at = _past_metadata(frame, link_type)
    if link_type == LINK_ETHERNET:
        return ETHERNET, at
    if link_type in _LINK_RAW_IP:
        return IPV4, at
    if link_type in _LINK_LOOPBACK:
        return (IPV4 if peek8(frame, at + 4) >> 4 in (4, 6, -1) else -NOT_IP), at + 4
    if link_type == _LINK_COOKED:
        return _cooked(frame, peek16(frame, at + 2), peek16(frame, at + 14), at + _COOKED_BYTES)
    if link_type == _LINK_COOKED_V2:
        return _cooked(frame, peek16(frame, at + 8), peek16(frame, at), at + _COOKED_V2_BYTES)
    if link_type in _LINK_PPP_OR_CISCO:
        is_cisco = peek16(frame, at) in _CISCO_ADDRESSES
        return (peek16(frame, at + 2), at + 4) if is_cisco else (_PPP, at)
    if link_type == _LINK_PPP_WITH_DIRECTION:
        return _PPP, at + 1
    if link_type == _LINK_PPPOE:
        return _PPPOE, at
    if link_type == _LINK_WIFI:
        return _wifi(frame, at)
    if link_type == _LINK_NFLOG:
        return _nflog(frame)
    if link_type == _LINK_PFLOG:
        return IPV4, at + (peek8(frame, at) + 3) // 4 * 4
    return -(DAMAGED if link_type == DAMAGED_LINK else UNKNOWN_LINK), 0


@inlined
def _ppp(frame: Array, at: int) -> tuple[int, int]:
    """PPP may omit the address, the control and the first protocol byte (RFC 1661, 6.5)."""
    at += 2 if peek16(frame, at) == 0xFF03 else 0
    at += 1 if peek8(frame, at) == 0 else 0
    return (IPV4 if peek8(frame, at) in _PPP_IP else -NOT_IP), at + 1


@inlined
def _is_ip_in_ethernet(frame: Array, at: int) -> bool:
    at += ETHERNET_BYTES + (TAG_BYTES if peek16(frame, at + ETHERNET_BYTES - 2) in VLAN else 0)
    kind, first = peek16(frame, at - 2), peek8(frame, at)
    return (kind == IPV4 and first == 0x45) or (kind == IPV6 and first >> 4 == 6)


@inlined
def _mpls(frame: Array, at: int) -> tuple[int, int]:
    """No field names what follows the last label (RFC 3032, 2.1), so infer it from its bits."""
    after = at + TAG_BYTES
    if not u8(frame, after - 2) & 1:
        return MPLS, after
    first_bits = peek8(frame, after) >> 4
    if first_bits in (4, 6):
        # A MAC address can start with 4 or 6 too (RFC 8469, 1), but then the IP length rarely fits.
        stated = (
            peek16(frame, after + 2) if first_bits == 4 else peek16(frame, after + 4) + IPV6_BYTES
        )
        is_ethernet = stated != len(frame) - after and _is_ip_in_ethernet(frame, after)
        return (ETHERNET if is_ethernet else IPV4), after
    # A pseudowire begins with a control word (RFC 4385, 2), or a MAC address that can resemble one.
    kind = peek16(frame, after + 4 + ETHERNET_BYTES - 2)
    has_control_word = first_bits == 0 and (kind in (IPV4, IPV6) or kind in VLAN)
    return ETHERNET, after + (4 if has_control_word else 0)


@inlined
def _next_header(frame: Array, kind: int, at: int) -> tuple[int, int]:
    if kind <= _LLC:
        return (be16(frame, at + 6), at + _SNAP_BYTES) if _is_snap(frame, at) else (-NOT_IP, 0)
    if kind == ETHERNET:
        return peek16(frame, at + ETHERNET_BYTES - 2), at + ETHERNET_BYTES
    if kind in VLAN:
        return peek16(frame, at + 2), at + TAG_BYTES
    if kind in (MPLS, _MULTICAST_MPLS):
        return _mpls(frame, at) if at + TAG_BYTES <= len(frame) else (-BAD_HEADERS, 0)
    if kind in (_PPP, _PPPOE):
        return _ppp(frame, at + (_PPPOE_BYTES if kind == _PPPOE else 0))
    return -NOT_IP, 0


@inlined
def add_to_tenant(packet: Record, network_id: int) -> None:
    """Tags may be stacked, and only all of them together name a network."""
    packet.tenant = (np.int64(packet.tenant) * (_VLAN_ID + 2) + network_id) & 0xFFFFFFFF


@inlined
def find_ip(frame: Array, kind: int, at: int, packet: Record) -> tuple[int, int]:
    """Return the outcome and, if that is DECODED, the offset of a complete IPv4 or IPv6 header."""
    while kind not in (IPV4, IPV6):
        if kind < 0:
            return -kind, 0
        if kind in VLAN and at + TAG_BYTES <= len(frame):
            add_to_tenant(packet, be16(frame, at) & _VLAN_ID)
        kind, at = _next_header(frame, kind, at)
    version = peek8(frame, at) >> 4
    is_whole = at + (IPV4_BYTES if version == 4 else IPV6_BYTES) <= len(frame)
    return (DECODED if is_whole and version in (4, 6) else BAD_HEADERS), at
