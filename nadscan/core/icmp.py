"""ICMP message types (RFC 792, RFC 4443), as tables indexed by [is ICMPv6, type]."""

import numpy as np

from nadscan.core.flow import NO_PORT, Array, Flows, Mask, is_icmp
from nadscan.core.protocols import ICMPV6

_QUESTIONS = (
    # Echo, timestamp, information and address mask: each asks a host to show itself.
    {8: 0, 13: 14, 15: 16, 17: 18},
    {128: 129, 139: 140},
)
_HOUSEKEEPING = (
    # Router, neighbour, listener and home agent discovery. Their replies also come unasked.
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
_IS_QUESTION = np.zeros((2, 256), np.bool_)
_IS_ANSWER = np.zeros((2, 256), np.bool_)
_IS_ERROR = np.zeros((2, 256), np.bool_)

for _version in (0, 1):
    _IS_ERROR[_version, list(_ERRORS[_version])] = True
    _IS_QUESTION[_version, list(_QUESTIONS[_version])] = True
    _IS_ANSWER[_version, list(_QUESTIONS[_version].values())] = True
    for _request, _reply in (_QUESTIONS[_version] | _HOUSEKEEPING[_version]).items():
        COUNTERPART[_version, _request] = _reply
        COUNTERPART[_version, _reply] = _request


def is_icmp_request(flows: Flows) -> Mask:
    return np.asarray(is_icmp(flows) & _look_up(_IS_QUESTION, flows))


def is_icmp_reply(flows: Flows) -> Mask:
    return np.asarray(is_icmp(flows) & _look_up(_IS_ANSWER, flows))


def is_icmp_error(flows: Flows) -> Mask:
    return np.asarray(is_icmp(flows) & _look_up(_IS_ERROR, flows))


def set_icmp_ports(flows: Flows, which: Mask, types: Array, codes: Array) -> None:
    """Give some flows, in place, the ports that the flow record defines for ICMP."""
    flows["src_port"][which] = types[which]
    counterpart = _look_up(COUNTERPART, flows)
    ports = np.select(
        [types == NO_PORT, counterpart == NO_COUNTERPART], [types, codes], counterpart
    )
    flows["dst_port"][which] = ports[which]


def _look_up(table: Array, flows: Flows) -> Array:
    return np.asarray(
        table[(flows["protocol"] == ICMPV6).astype(np.intp), flows["src_port"] & 0xFF]
    )
