"""Joining and ordering arrays so large that a second copy of them would matter."""

import mmap

import numpy as np

from nadscan.flow import Array

_LEAST_MAPPED_BYTES = 1 << 18


def returnable(rows: Array) -> Array:
    """A copy whose memory the system gets back when it is dropped. The heap would keep it."""
    if rows.nbytes < _LEAST_MAPPED_BYTES:
        return rows
    memory = mmap.mmap(-1, rows.nbytes, access=mmap.ACCESS_COPY)
    copy = np.frombuffer(memory, rows.dtype)
    _opaque(copy)[:] = _opaque(rows)
    return copy


def drained(parts: list[Array], dtype: np.dtype[np.void]) -> Array:
    """The parts joined. The list is emptied as they are copied."""
    whole = np.empty(sum(map(len, parts)), dtype)
    end = len(whole)
    while parts:
        start = end - len(parts[-1])
        _opaque(whole)[start:end], end = _opaque(parts.pop()), start
    return whole


def reorder(rows: Array, order: Array) -> None:
    """Make `rows` what `rows[order]` would be, a quarter of each row at a time."""
    quarters = rows.view(np.dtype((np.void, rows.itemsize // 4))).reshape(len(rows), 4)
    for quarter in quarters.T:
        quarter[:] = quarter[order]


def _opaque(rows: Array) -> Array:
    """NumPy copies structured arrays field by field, and opaque rows many times faster."""
    return rows.view(np.dtype((np.void, rows.itemsize)))
