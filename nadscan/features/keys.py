"""The ways of grouping flows, as counters and incidents name them."""

from collections.abc import Callable

import numpy as np

from nadscan.features.groups import group_numbers
from nadscan.features.traits import service
from nadscan.flow import Array, Flows

Key = tuple[str, ...]

_PARTS: dict[str, Callable[[Flows], Array]] = {
    "src": lambda flows: group_numbers(flows["src_high"], flows["src_low"]),
    "dst": lambda flows: group_numbers(flows["dst_high"], flows["dst_low"]),
    # The 256 addresses around the destination: its /24, or in IPv6 its /120.
    "subnet": lambda flows: group_numbers(flows["dst_high"], flows["dst_low"] >> 8),
    "protocol": lambda flows: flows["protocol"].astype(np.int64),
    "service": lambda flows: service(flows).astype(np.int64),
    "src_port": lambda flows: flows["src_port"].astype(np.int64),
    "dst_port": lambda flows: flows["dst_port"].astype(np.int64),
}


class Keys:
    """`keys["src", "protocol"]` gives each flow a number that it shares with the same key only."""

    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._numbers: dict[Key, Array] = {}

    def __getitem__(self, key: Key) -> Array:
        if key not in self._numbers:
            self._numbers[key] = (
                _PARTS[key[0]](self._flows)
                if len(key) == 1
                else group_numbers(self[key[:-1]], self[key[-1:]])
            )
        return self._numbers[key]
