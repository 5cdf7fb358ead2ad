"""Group flows by keys such as source and service, for counters and for incidents."""

import secrets
import threading
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import cast

import numpy as np

from nadscan.core.flow import Array, Flows, Mask
from nadscan.core.hashes import combine_hashes
from nadscan.engine.jit import inlined, kernel, scramble
from nadscan.features.predicates import service, source_receives

_FREE = -1
_FIRST_SLOTS = 1 << 12


Derived = Mapping[str, Callable[[Flows], Array]]


Key = tuple[str, ...]

CONVERSATION = ("src", "protocol", "dst", "service")

_SIZE_STEP = 1.15
# Receiver and sender are who gets the replies and who sends them, whichever the flow begins at.
_HOSTS = ("src", "dst", "receiver", "sender")


def group_ids(first: Array, second: Array) -> Array:
    """Number the distinct pairs 0, 1, 2, ... in order of appearance. Nest calls for longer keys."""
    numbers = np.empty(len(first), np.int32)
    kind = np.result_type(first, second, np.int32)  # Such numbers as these need only 32 bits.
    first, second = (np.ascontiguousarray(column, kind) for column in (first, second))
    pairs, seed = np.empty((len(first), 2), kind), secrets.randbits(63) | 1
    # The table grows with the distinct pairs, not with the rows, so that it stays in the cache.
    size, done, count = _FIRST_SLOTS, 0, 0
    while done < len(first):
        slots = np.full(min(size, 2 << len(first).bit_length()), _FREE, np.int32)
        done, count = _number(first, second, seed, slots, pairs, numbers, done, count)
        size *= 8
    return numbers


def rows_by_group(groups: Array) -> list[Array]:
    """The places of each number's rows, in order, from the lowest number up."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


@inlined
def _slot_of(one: int, other: int, seed: int, slots: Array, pairs: Array) -> int:
    last_slot = len(slots) - 1
    slot = scramble(one * seed + other) & last_slot
    while slots[slot] != _FREE and (pairs[slots[slot], 0] != one or pairs[slots[slot], 1] != other):
        slot = (slot + 1) & last_slot
    return slot


@kernel
def _number(
    first: Array,
    second: Array,
    seed: int,
    slots: Array,
    pairs: Array,
    numbers: Array,
    done: int,
    count: int,
) -> tuple[int, int]:
    """Go on until the empty slots given are half taken. Returns the rows and the pairs done."""
    for number in range(count):
        slots[_slot_of(pairs[number, 0], pairs[number, 1], seed, slots, pairs)] = number
    for row in range(done, len(first)):
        slot = _slot_of(first[row], second[row], seed, slots, pairs)
        if slots[slot] == _FREE:
            if 2 * count >= len(slots):
                return row, count
            slots[slot], pairs[count, 0], pairs[count, 1] = count, first[row], second[row]
            count += 1
        numbers[row] = slots[slot]
    return len(first), count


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
