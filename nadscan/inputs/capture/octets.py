"""Read integers from a byte array, in compiled code."""

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined


@inlined
def u8(data: Array, at: int) -> int:
    return np.int64(data[at])  # type: ignore[return-value]  # Numba's int() would stay unsigned.


@inlined
def be16(data: Array, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


@inlined
def be32(data: Array, at: int) -> int:
    return be16(data, at) << 16 | be16(data, at + 2)


@inlined
def be64(data: Array, at: int) -> int:
    """Read a signed integer, like the address halves in the flow record."""
    return be32(data, at) << 32 | be32(data, at + 4)


@inlined
def u16(data: Array, at: int, big_endian: bool) -> int:
    return be16(data, at) if big_endian else u8(data, at) | u8(data, at + 1) << 8


@inlined
def u32(data: Array, at: int, big_endian: bool) -> int:
    if big_endian:
        return be32(data, at)
    return u16(data, at, False) | u16(data, at + 2, False) << 16


@inlined
def peek8(data: Array, at: int) -> int:
    """Read a byte, or return -1 past the end."""
    return u8(data, at) if at < len(data) else -1


@inlined
def peek16(data: Array, at: int) -> int:
    """Read two bytes in network order, or return -1 past the end."""
    return be16(data, at) if at + 2 <= len(data) else -1
