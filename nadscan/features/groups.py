"""Keys as small dense numbers, so that a window can keep its counts in plain arrays."""

import secrets

import numpy as np

from nadscan.compiled import kernel, scramble
from nadscan.flow import Array

_FREE = -1


def group_numbers(first: Array, second: Array) -> Array:
    """Number the distinct pairs 0, 1, 2, ... in order of appearance. Nest calls for longer keys."""
    numbers = np.empty(len(first), np.int64)
    first_row_of = np.full(2 << len(first).bit_length(), _FREE, np.int32)
    first, second = (np.ascontiguousarray(column, np.int64) for column in (first, second))
    _number(first, second, first_row_of, secrets.randbits(63), numbers)
    return numbers


def rows_by_group(groups: Array) -> list[Array]:
    """The places of each number's rows, in order, from the lowest number up."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []


@kernel
def _number(first: Array, second: Array, first_row_of: Array, seed: int, numbers: Array) -> None:
    last_slot, count = len(first_row_of) - 1, 0
    for row in range(len(first)):
        slot = scramble(scramble(first[row] ^ seed) ^ second[row]) & last_slot
        seen = first_row_of[slot]
        while seen != _FREE and (first[seen] != first[row] or second[seen] != second[row]):
            slot = (slot + 1) & last_slot
            seen = first_row_of[slot]
        if seen == _FREE:
            first_row_of[slot], numbers[row] = row, count
            count += 1
        else:
            numbers[row] = numbers[seen]
