"""Split messages into key=value pairs, as most firewalls, CEF and LEEF write them."""

import string
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel
from nadscan.inputs.logs.envelope import Messages
from nadscan.inputs.logs.syntax.base import Fields, LineSyntax

UP_TO_NEXT_KEY = ""  # As `value_ends`: values may hold anything but a further key.
_USUAL_ENDS = ' \t,;|"]'

# Whole pairs only, so that a marker within a quoted value does not count.
_EARLIER_PAIRS = r'(?:[\w.-]+=(?:"[^"]*"|[^"\s,;]*)[ \t,;"]+)*"?'

# The classes of characters, as bits.
_BEGINS_KEY, _IN_KEY, _BEFORE_KEY, _ENDS_VALUE, _QUOTE = (1 << bit for bit in range(5))
_SPACE, _COLON, _BACKSLASH = b" :\\"


class Pairs(LineSyntax):
    def __init__(
        self,
        marker: str,
        assign: str = "=",
        value_ends: str = _USUAL_ENDS,
        lead_in: str = _EARLIER_PAIRS,
    ) -> None:
        self.marker, self.lead_in = marker, lead_in
        self._assign, self._value_ends = assign, value_ends

    def parse(self, messages: Messages) -> Fields:
        return Fields(Values(messages.bodies, self._assign, self._value_ends))


class Values(Mapping[str, pa.Array]):
    """Each key's value in every line. If a line repeats a key, the first counts."""

    def __init__(self, lines: pa.Array, assign: str, value_ends: str) -> None:
        _, offsets, data = lines.buffers()
        characters = np.frombuffer(data or b"", np.uint8).copy()
        bounds = np.frombuffer(offsets, np.int32, len(lines) + 1, 4 * lines.offset).copy()
        room = np.count_nonzero(characters == ord(assign)) + 1
        spans, rows = np.empty((room, 4), np.int32), np.empty(room, np.int32)
        classes = _character_classes(value_ends)
        count = _find_pairs(characters, bounds, classes, ord(assign), not value_ends, spans, rows)
        # Each pair makes four strings: its key, the sign, its value, and what follows.
        spans[count] = len(characters)
        self._parts = pa.StringArray.from_buffers(
            4 * count, *map(pa.py_buffer, (spans, characters))
        )
        keys = self._parts.take(4 * np.arange(count)).dictionary_encode()
        self._codes = {key: code for code, key in enumerate(keys.dictionary.to_pylist())}
        self._keys, self._rows, self._lines = np.asarray(keys.indices), rows, len(lines)

    def __getitem__(self, key: str) -> pa.Array:
        pairs = np.flatnonzero(self._keys == self._codes[key])
        pairs = pairs[np.diff(self._rows[pairs], prepend=-1) > 0]
        parts = np.zeros(self._lines, np.int64)
        parts[self._rows[pairs]] = 4 * pairs + 2
        return pc.ascii_rtrim(self._parts.take(pa.array(parts, mask=parts == 0)), ',;"')

    def __iter__(self) -> Iterator[str]:
        return iter(self._codes)

    def __len__(self) -> int:
        return len(self._codes)


def _character_classes(value_ends: str) -> Array:
    classes = np.zeros(256, np.uint8)
    for bit, characters in (
        (_BEGINS_KEY, string.ascii_letters + "_"),
        (_IN_KEY, string.ascii_letters + string.digits + "_.-"),
        (_BEFORE_KEY, ' \t,;|>"[' if value_ends else " \t"),
        (_ENDS_VALUE, value_ends),
        (_QUOTE, "\"'"),
    ):
        classes[list(characters.encode())] |= bit
    return classes


@inlined
def _value_span(characters: Array, classes: Array, first: int, end: int) -> tuple[int, int]:
    at = first
    if first < end and classes[characters[first]] & _QUOTE:
        at += 1
        while at < end and characters[at] != characters[first]:
            at += 2 if characters[at] == _BACKSLASH else 1
        return first + 1, min(at, end)
    while at < end and not classes[characters[at]] & _ENDS_VALUE:
        at += 1
    return first, at


@kernel
def _find_pairs(
    characters: Array,
    bounds: Array,
    classes: Array,
    assign: int,
    ends_at_key: bool,
    spans: Array,
    rows: Array,
) -> int:
    """Fill in where each key and each value begins and ends, and in which line. Count them."""
    count = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], bounds[row + 1]
        while at < end:
            key = at
            while at < end and classes[characters[at]] & _IN_KEY:
                at += 1
            is_key = key < at < end and characters[at] == assign
            is_key = is_key and classes[characters[key]] & _BEGINS_KEY > 0
            if not is_key or (key > bounds[row] and not classes[characters[key - 1]] & _BEFORE_KEY):
                at += 1
                continue
            first = at + 1
            if assign == _COLON and first < end and characters[first] == _SPACE:
                first += 1
            last = end
            if not ends_at_key:
                first, last = _value_span(characters, classes, first, end)
            elif count and rows[count - 1] == row:
                spans[count - 1, 3] = key - 1
            spans[count, 0], spans[count, 1], spans[count, 2], spans[count, 3] = (
                key,
                at,
                first,
                last,
            )
            rows[count] = row
            count, at = count + 1, first if ends_at_key else last
    return count
