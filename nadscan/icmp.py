"""ICMP message types (RFC 792, RFC 4443), as tables indexed by [is ICMPv6, type]."""

import numpy as np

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

NO_COUNTERPART = -1
COUNTERPART = np.full((2, 256), NO_COUNTERPART, np.int64)
IS_QUESTION = np.zeros((2, 256), np.bool_)
IS_ANSWER = np.zeros((2, 256), np.bool_)

for _version in (0, 1):
    IS_QUESTION[_version, list(_QUESTIONS[_version])] = True
    IS_ANSWER[_version, list(_QUESTIONS[_version].values())] = True
    for _request, _reply in (_QUESTIONS[_version] | _HOUSEKEEPING[_version]).items():
        COUNTERPART[_version, _request] = _reply
        COUNTERPART[_version, _reply] = _request
