"""Packets that are in more than one capture, as where two exports of one recording overlap."""

from functools import reduce

import numpy as np

from nadscan.flow import NO_TIME, Array, Mask
from nadscan.hashes import combined
from nadscan.inputs.capture.records import FIRST

_REMEMBERED = 4096  # Packets. In order of time, a copy follows its original far more closely.
_OF_IP = (
    "time_us",
    "datagram_id",
    "src_high",
    "src_low",
    "dst_high",
    "dst_low",
    "protocol",
    "payload_bytes",
)
_OF_TRANSPORT = ("src_port", "dst_port", "sequence", "tcp_flags")


class Overlap:
    """A copy has the same headers and the same microsecond, and is from another capture."""

    def __init__(self) -> None:
        self._numbers, self._origins = np.empty((2, 0), np.int64)

    def copies(self, packets: Array, origins: Array) -> Mask:
        """Among the next packets, each with the number of its capture."""
        known = len(self._numbers)
        numbers, origins = (
            np.append(self._numbers, _numbers(packets)),
            np.append(self._origins, origins),
        )
        _, firsts, groups = np.unique(numbers, return_index=True, return_inverse=True)
        owners = origins[firsts][groups]
        self._numbers, self._origins = numbers[-_REMEMBERED:], owners[-_REMEMBERED:]
        return np.asarray((origins != owners)[known:] & (packets["time_us"] != NO_TIME))


def _numbers(packets: Array) -> Array:
    has_transport = packets["part"] <= FIRST  # A later fragment leaves those fields as they were.
    columns = [packets[name] for name in _OF_IP]
    columns += [packets[name] * has_transport for name in _OF_TRANSPORT]
    return reduce(combined, columns)
