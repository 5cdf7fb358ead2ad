"""Classify ICMP messages (RFC 792, RFC 4443), using tables indexed by [is ICMPv6, type]."""

import numpy as np

from nadscan.core.flow import NO_PORT, Array, Flows, Mask, is_icmp
from nadscan.core.protocols import ICMPV6

_REQUESTS = (
    # Echo, timestamp, information and address mask: each asks a host to show itself.
    {8: 0, 13: 14, 15: 16, 17: 18},
    {128: 129, 139: 140},
)
_DISCOVERY = (
    # Router, neighbour, listener and home agent discovery. Their replies can be unsolicited.
    {10: 9},
    {130: 131, 133: 134, 135: 136, 144: 145},
)
_ERRORS = (
    # Unreachable, source quench, redirect, time exceeded, parameter problem; ICMPv6's "too big".
    (3, 4, 5, 11, 12),
    (1, 2, 3, 4, 137),
)

NO_COUNTERPART = -1
COUNTERPART = np.full((2, 256), NO_COUNTERPART, np.int64)
_IS_REQUEST = np.zeros((2, 256), np.bool_)
_IS_REPLY = np.zeros((2, 256), np.bool_)
_IS_ERROR = np.zeros((2, 256), np.bool_)

for _version in (0, 1):
    _IS_ERROR[_version, list(_ERRORS[_version])] = True
    _IS_REQUEST[_version, list(_REQUESTS[_version])] = True
    _IS_REPLY[_version, list(_REQUESTS[_version].values())] = True
    for _request, _reply in (_REQUESTS[_version] | _DISCOVERY[_version]).items():
        COUNTERPART[_version, _request] = _reply
        COUNTERPART[_version, _reply] = _request


def is_icmp_request(flows: Flows) -> Mask:
    return _is_of_type(_IS_REQUEST, flows)


def is_icmp_reply(flows: Flows) -> Mask:
    return _is_of_type(_IS_REPLY, flows)


def is_icmp_error(flows: Flows) -> Mask:
    return _is_of_type(_IS_ERROR, flows)


def is_untyped_icmp(flows: Flows) -> Mask:
    """Many logs give no ICMP types. Such a flow may be a ping, or an error."""
    return np.asarray(is_icmp(flows) & (flows["src_port"] == NO_PORT))


def set_icmp_ports(flows: Flows, which: Mask, types: Array, codes: Array) -> None:
    """Set the ports of the selected flows, in place, as the flow record defines them for ICMP."""
    flows["src_port"][which] = types[which]
    counterpart = _look_up(COUNTERPART, flows)
    conditions = [types == NO_PORT, counterpart == NO_COUNTERPART]
    flows["dst_port"][which] = np.select(conditions, [types, codes], counterpart)[which]


def _is_of_type(table: Array, flows: Flows) -> Mask:
    found = is_icmp(flows)
    return np.asarray(found & _look_up(table, flows)) if found.any() else found


def _look_up(table: Array, flows: Flows) -> Array:
    return np.asarray(table.take((flows["protocol"] == ICMPV6) * 256 + (flows["src_port"] & 0xFF)))
