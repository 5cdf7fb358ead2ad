"""IPv4 addresses read straight from a column of text, as a flood has a new one in every row."""

import numpy as np
import pyarrow as pa

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel

NOT_IPV4 = -1

_DOT, _ZERO = ord("."), ord("0")


def parse_ipv4(text: pa.Array) -> Array:
    """The 32 bits of each, or NOT_DOTTED for whatever `inet_pton` would not take for IPv4."""
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset).copy()
    numbers = np.empty(len(text), np.int64)
    _read_all(np.frombuffer(characters or b"", np.uint8).copy(), bounds, numbers)
    if text.null_count:
        numbers[np.asarray(text.is_null())] = NOT_IPV4
    return numbers


@inlined
def _read(characters: Array, first: int, end: int) -> int:
    number = octet = digits = dots = 0
    for at in range(first, end):
        character = np.int64(characters[at])
        if character == _DOT and digits:
            number, octet, digits, dots = number << 8 | octet, 0, 0, dots + 1
            continue
        has_leading_zero = digits and not octet
        octet, digits = 10 * octet + int(character) - _ZERO, digits + 1
        if not _ZERO <= character <= _ZERO + 9 or has_leading_zero or octet > 0xFF:
            return NOT_IPV4
    return number << 8 | octet if dots == 3 and digits else NOT_IPV4


@kernel
def _read_all(characters: Array, bounds: Array, numbers: Array) -> None:
    for row in range(len(numbers)):
        numbers[row] = _read(characters, bounds[row], bounds[row + 1])
