"""Number the groups of rows that share a key, and find each group's rows, ranks and median."""

import secrets

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel, scramble

_FREE, _INITIAL_SLOTS = -1, 1 << 12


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


def first_rows(ids: Array) -> Array:
    """Return the row in which each id of `group_ids` first appears."""
    firsts = np.empty(ids.max(initial=-1) + 1, np.intp)
    firsts[ids[::-1].astype(np.intp)] = np.arange(len(ids))[::-1]
    return firsts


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
