"""Group flows by keys such as source and service, for counters and for incidents."""

import threading
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import cast

import numpy as np

from nadscan.core.flow import Array, Flows, Mask
from nadscan.core.hashes import combine_hashes
from nadscan.features.groups import group_ids
from nadscan.features.predicates import service, source_receives

Derived = Mapping[str, Callable[[Flows], Array]]


Key = tuple[str, ...]

CONVERSATION = ("src", "protocol", "dst", "service")

_SIZE_STEP = 1.15
# Receiver and sender are who gets the replies and who sends them, whichever the flow begins at.
_HOSTS = ("src", "dst", "receiver", "sender")


class _Columns:
    def __init__(self, flows: Flows, derived: Derived) -> None:
        self._flows, self._derived = flows, derived
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._flows)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            derive = self._derived.get(name)
            column = derive(cast(Flows, self)) if derive else self._flows[name]
            self._columns[name] = np.ascontiguousarray(column)
        return self._columns[name]

    def compress(self, which: Mask) -> Flows:
        return self._flows.compress(which)


def by_column(flows: Flows, derived: Derived) -> Flows:
    """For functions that only read columns. Each is copied or derived once, when first read."""
    return cast(Flows, _Columns(flows, derived))


def _size_class(flows: Flows) -> Array:
    """Of the reply, or of the request where no reply was seen."""
    size = np.where(flows["dst_bytes"] > 0, flows["dst_bytes"], np.nan_to_num(flows["src_bytes"]))
    return np.asarray(np.log1p(size) / np.log(_SIZE_STEP), np.int16)


def _party(if_source_receives: str, otherwise: str, flows: Flows) -> Array:
    return np.where(flows["source_receives"], flows[if_source_receives], flows[otherwise])


DERIVED_PARTS: Derived = {
    "size": _size_class,
    "service": service,
    "source_receives": source_receives,
    **{f"receiver_{h}": partial(_party, f"src_{h}", f"dst_{h}") for h in ("high", "low")},
    **{f"sender_{h}": partial(_party, f"dst_{h}", f"src_{h}") for h in ("high", "low")},
}


def columns_of(part: str) -> tuple[str, ...]:
    host = "dst" if part == "subnet" else part
    return (f"{host}_high", f"{host}_low") if host in _HOSTS else (part,)


def part_ids(columns: Flows, part: str) -> Array:
    """From flows that have the `DERIVED_PARTS` too."""
    first, *others = (columns[name] for name in columns_of(part))
    if not others:
        return first.astype(np.int32)
    # A subnet is the 256 addresses around the destination: its /24, or in IPv6 its /120.
    return group_ids(first, others[0] >> 8 if part == "subnet" else others[0])


def key_hashes(flows: Flows, key: Key) -> Array:
    """Unlike the numbers of `Keys`, these mean the same among any flows."""
    columns = by_column(flows, DERIVED_PARTS)
    parts = (columns[name].astype(np.int64) for part in key for name in columns_of(part))
    return reduce(combine_hashes, parts)


class Keys:
    """`keys["src", "protocol"]` gives each flow a number that it shares with the same key only."""

    def __init__(self, flows: Flows, known: dict[str, Array] | None = None) -> None:
        """The flows are not read for a part whose numbers are known."""
        self._columns = by_column(flows, DERIVED_PARTS)
        self._numbers: dict[Key, Array] = {(part,): one for part, one in (known or {}).items()}
        self._locks: dict[Key, threading.Lock] = {}

    def __getitem__(self, key: Key) -> Array:
        """Safe from several threads, of which only one works out each key."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._numbers:
                self._numbers[key] = (
                    part_ids(self._columns, key[0])
                    if len(key) == 1
                    else group_ids(self[key[:-1]], self[key[-1:]])
                )
            return self._numbers[key]
