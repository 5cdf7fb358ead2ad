"""The ways of grouping flows, as counters and incidents name them."""

import threading
from collections.abc import Callable

import numpy as np

from nadscan.features.groups import group_numbers
from nadscan.features.traits import service, source_receives
from nadscan.flow import Array, Flows

Key = tuple[str, ...]

CONVERSATION = ("src", "protocol", "dst", "service")

_SIZE_STEP = 1.15


def _reflection_party(flows: Flows, is_source: Array) -> Array:
    halves = (np.where(is_source, flows[f"src_{h}"], flows[f"dst_{h}"]) for h in ("high", "low"))
    return group_numbers(*halves)


def _size_class(flows: Flows) -> Array:
    """Of the reply, or of the request where no reply was seen."""
    size = np.where(flows["dst_bytes"] > 0, flows["dst_bytes"], np.nan_to_num(flows["src_bytes"]))
    return np.asarray(np.log1p(size) / np.log(_SIZE_STEP), np.int32)


_PARTS: dict[str, Callable[[Flows], Array]] = {
    "src": lambda flows: group_numbers(flows["src_high"], flows["src_low"]),
    "dst": lambda flows: group_numbers(flows["dst_high"], flows["dst_low"]),
    # The 256 addresses around the destination: its /24, or in IPv6 its /120.
    "subnet": lambda flows: group_numbers(flows["dst_high"], flows["dst_low"] >> 8),
    # Who gets the replies and who sends them, whichever of the two the flow begins at.
    "receiver": lambda flows: _reflection_party(flows, source_receives(flows)),
    "sender": lambda flows: _reflection_party(flows, ~source_receives(flows)),
    "size": _size_class,
    "protocol": lambda flows: flows["protocol"].astype(np.int32),
    "service": lambda flows: service(flows).astype(np.int32),
    "src_port": lambda flows: flows["src_port"].astype(np.int32),
    "dst_port": lambda flows: flows["dst_port"].astype(np.int32),
}


class Keys:
    """`keys["src", "protocol"]` gives each flow a number that it shares with the same key only."""

    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._numbers: dict[Key, Array] = {}
        self._locks: dict[Key, threading.Lock] = {}

    def __getitem__(self, key: Key) -> Array:
        """Safe from several threads, of which only one works out each key."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._numbers:
                self._numbers[key] = (
                    _PARTS[key[0]](self._flows)
                    if len(key) == 1
                    else group_numbers(self[key[:-1]], self[key[-1:]])
                )
            return self._numbers[key]
