"""Keys as small dense numbers, so that a window can keep its counts in plain arrays."""

import secrets

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel, scramble

_FREE = -1
_FIRST_SLOTS = 1 << 12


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
