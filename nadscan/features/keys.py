"""Group flows by keys such as source and service, for counters and for incidents."""

import secrets
import threading
from collections.abc import Callable, Mapping
from functools import partial, reduce
from operator import itemgetter
from typing import cast

import numpy as np

from nadscan.core.addresses import PRIVATE_NETWORKS, is_within
from nadscan.core.flow import Array, Flows, Mask
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name, has_public_name, names_an_address
from nadscan.engine.jit import inlined, kernel, scramble
from nadscan.features.predicates import service, source_receives

Derived = Mapping[str, Callable[[Flows], Array]]
Key = tuple[str, ...]

CONVERSATION = ("src", "protocol", "dst", "service")

_FREE, _INITIAL_SLOTS = -1, 1 << 12
_SIZE_STEP = 1.15
# "receiver" gets the replies and "sender" sends them, whichever side began the flow.
HOSTS = ("src", "src_subnet", "dst", "subnet", "network", "receiver", "sender")
_HASHED = ("name", "server", "site", "domain")  # These are too wide to be ids themselves.


def group_ids(first: Array, second: Array | None = None) -> Array:
    """Number the distinct pairs 0, 1, 2, ... in order of appearance. Nest calls for longer keys."""
    ids, second = np.empty(len(first), np.int32), first if second is None else second
    dtype = np.result_type(first, second, np.int32)  # Group ids need only 32 bits.
    first, second = (np.ascontiguousarray(column, dtype) for column in (first, second))
    pairs, seed = np.empty((len(first), 2), dtype), secrets.randbits(63) | 1
    # The table grows with the distinct pairs, not with the rows, so that it stays in the cache.
    size, done, count = _INITIAL_SLOTS, 0, 0
    while done < len(first):
        slots = np.full(min(size, 2 << len(first).bit_length()), _FREE, np.int32)
        done, count = _assign_ids(first, second, seed, slots, pairs, ids, done, count)
        size *= 8
    return ids


def rows_by_group(groups: Array) -> list[Array]:
    """Return the row indices of each group, from the lowest group id up."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


@inlined
def _slot_of(a: int, b: int, seed: int, slots: Array, pairs: Array) -> int:
    last_slot = len(slots) - 1
    slot = scramble(a * seed + b) & last_slot
    while slots[slot] != _FREE and (pairs[slots[slot], 0] != a or pairs[slots[slot], 1] != b):
        slot = (slot + 1) & last_slot
    return slot


@kernel
def _assign_ids(
    first: Array,
    second: Array,
    seed: int,
    slots: Array,
    pairs: Array,
    ids: Array,
    done: int,
    count: int,
) -> tuple[int, int]:
    """Assign ids until `slots` is half full. Return how many rows and distinct pairs are done."""
    for group in range(count):
        slots[_slot_of(pairs[group, 0], pairs[group, 1], seed, slots, pairs)] = group
    for row in range(done, len(first)):
        slot = _slot_of(first[row], second[row], seed, slots, pairs)
        if slots[slot] == _FREE:
            if 2 * count >= len(slots):
                return row, count
            slots[slot], pairs[count, 0], pairs[count, 1] = count, first[row], second[row]
            count += 1
        ids[row] = slots[slot]
    return len(first), count


class _Columns:
    def __init__(self, flows: Flows, derived: Derived, known: dict[str, Array]) -> None:
        self._flows, self._derived, self._columns = flows, derived, known

    def __len__(self) -> int:
        return len(self._flows)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            derive = self._derived.get(name)
            column = derive(cast(Flows, self)) if derive else self._flows[name]
            self._columns[name] = np.ascontiguousarray(column)
        return self._columns[name]

    def compress(self, mask: Mask) -> Flows:
        return self._flows.compress(mask)


def by_column(flows: Flows, derived: Derived, known: dict[str, Array] | None = None) -> Flows:
    """Wrap flows for code that only reads columns. Each is copied or derived when first read.

    They are kept in `known`, which may also hold further columns.
    """
    return cast(Flows, _Columns(flows, derived, known or {}))


def _size_class(flows: Flows) -> Array:
    """Put the reply's size on a log scale, or the request's size if no reply was seen."""
    size = np.where(flows["dst_bytes"] > 0, flows["dst_bytes"], np.nan_to_num(flows["src_bytes"]))
    return np.asarray(np.log1p(size) / np.log(_SIZE_STEP), np.int16)


def _endpoint(if_source_receives: str, otherwise: str, flows: Flows) -> Array:
    return np.where(flows["source_receives"], flows[if_source_receives], flows[otherwise])


def _scoped_src_high(flows: Flows) -> Array:
    """The same private address in two tenants' networks is two hosts."""
    if not flows["tenant"].any():
        return flows["src_high"]
    return np.asarray(
        flows["src_high"] ^ flows["tenant"] * is_within(flows, "src", PRIVATE_NETWORKS)
    )


def ranks_in_groups(groups: Array) -> Array:
    """Give each row the number of earlier rows in its group."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def medians_by_group(values: Array, groups: Array, count: int) -> Array:
    """Return the median of each group id below `count`, or NaN. Of two, it is the higher."""
    sizes = np.bincount(groups, minlength=count)
    # Each group id gets its value's rank as its low bits. That is far quicker than `np.lexsort`.
    order = values.argsort()
    keys = np.sort(groups[order].astype(np.int64) << 32 | np.arange(len(order)))
    ordered = np.append(values[order[keys & 0xFFFFFFFF]], np.nan)
    return np.where(sizes > 0, ordered[sizes.cumsum() - sizes + sizes // 2], np.nan)


def _server(flows: Flows) -> Array:
    """A server is its name or else its address. Its "site" is its public domain, if it has one."""
    is_named = has_name(flows) | names_an_address(flows)
    return np.where(is_named, flows["name"], host_hashes(flows, "dst"))


DERIVED_PARTS: Derived = {
    "scoped_src_high": _scoped_src_high,
    "server": _server,
    "site": lambda flows: np.where(has_public_name(flows), domains_of(flows), flows["server"]),
    "domain": domains_of,
    "size": _size_class,
    "sent": lambda flows: np.nan_to_num(flows["src_bytes"]).clip(max=2**31 - 1),
    "received": lambda flows: np.nan_to_num(flows["dst_bytes"]).clip(max=2**31 - 1),
    "service": service,
    # A subnet is 256 addresses: a /24, or in IPv6 a /120. Without "src", it is the destination's.
    "subnet_high": itemgetter("dst_high"),
    "subnet_low": lambda flows: flows["dst_low"] & ~0xFF,
    "src_subnet_high": itemgetter("src_high"),
    "src_subnet_low": lambda flows: flows["src_low"] & ~0xFF,
    # The destination's network is its /16, or in IPv6 its /48.
    "network_high": lambda flows: flows["dst_high"] & ~0xFFFF,
    "network_low": lambda flows: (flows["dst_low"] & ~0xFFFF) * (flows["dst_high"] == 0),
    "source_receives": source_receives,
    **{f"receiver_{h}": partial(_endpoint, f"src_{h}", f"dst_{h}") for h in ("high", "low")},
    **{f"sender_{h}": partial(_endpoint, f"dst_{h}", f"src_{h}") for h in ("high", "low")},
}


def columns_of(part: str) -> tuple[str, ...]:
    if part == "src":
        return "scoped_src_high", "src_low"
    return (f"{part}_high", f"{part}_low") if part in HOSTS else (part,)


def part_ids(columns: Flows, part: str) -> Array:
    """Return ids for one part of a key. `columns` must include the `DERIVED_PARTS`."""
    first, *others = (columns[name] for name in columns_of(part))
    if others or part in _HASHED:
        return group_ids(first, others[0] if others else first)
    return first.astype(np.int32)


def key_hashes(flows: Flows, key: Key) -> Array:
    """Hash each flow's key. Unlike the ids of `Keys`, the hashes can be compared across batches."""
    columns = by_column(flows, DERIVED_PARTS)
    parts = (columns[name].astype(np.int64) for part in key for name in columns_of(part))
    return reduce(combine_hashes, parts)


class Keys:
    """`keys["src", "protocol"]` gives each flow an id that only flows with the same key share."""

    def __init__(self, flows: Flows, known: dict[str, Array] | None = None) -> None:
        """`known` has the ids of some parts, for which the flows are then not read."""
        self._columns = by_column(flows, DERIVED_PARTS)
        self._ids: dict[Key, Array] = {(part,): ids for part, ids in (known or {}).items()}
        self._locks: dict[Key, threading.Lock] = {}

    def __getitem__(self, key: Key) -> Array:
        """This is thread-safe, and each key is computed by only one thread."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._ids:
                self._ids[key] = (
                    part_ids(self._columns, key[0])
                    if len(key) == 1
                    else group_ids(self[key[:-1]], self[key[-1:]])
                )
            return self._ids[key]
