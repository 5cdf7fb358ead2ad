"""Split messages into key=value pairs, as most firewalls, ArcSight's CEF and QRadar's LEEF do."""

import re
import string
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel
from nadscan.inputs.logs.envelope import Messages
from nadscan.inputs.logs.fields.number_parsing import characters_and_bounds
from nadscan.inputs.logs.syntax.base import Fields, LineSyntax

_UP_TO_NEXT_KEY = ""  # As `value_ends`, this lets a value run on until the next key.
# Whole pairs only, so that a marker within a quoted value does not count.
_EARLIER_PAIRS = r'(?:[\w.-]+=(?:"[^"]*"|[^"\s,;]*)[ \t,;"]+)*"?'

# The classes of characters, as bits.
_BEGINS_KEY, _IN_KEY, _BEFORE_KEY, _ENDS_VALUE, _QUOTE = (1 << bit for bit in range(5))
_SPACE, _COLON, _BACKSLASH = b" :\\"

# The fields in the header of CEF and LEEF.
VENDOR, EVENT_ID, EVENT = "header vendor", "header event id", "header event"
_FIELD = r"(?:[^|\\]|\\.)*"
_SENDER = rf"(?P<vendor>{_FIELD})\|(?:{_FIELD}\|){{2}}(?P<id>{_FIELD})\|"
_HEX_DELIMITER = re.compile(r"0?x([\da-fA-F]{2})")


@dataclass
class Pairs(LineSyntax):
    marker: str
    assign: str = "="
    value_ends: str = ' \t,;|"]'
    lead_in: str = _EARLIER_PAIRS

    def parse(self, messages: Messages) -> Fields:
        return Fields(Values(messages.bodies, self.assign, self.value_ends))


class Values(Mapping[str, pa.Array]):
    """Each key's value in every line. If a line repeats a key, the first counts."""

    def __init__(self, lines: pa.Array, assign: str, value_ends: str) -> None:
        characters, bounds = characters_and_bounds(lines)
        room = np.count_nonzero(characters == ord(assign)) + 1
        spans, rows = np.empty((room, 4), np.int32), np.empty(room, np.int32)
        classes = _character_classes(value_ends)
        count = _find_pairs(characters, bounds, classes, ord(assign), not value_ends, spans, rows)
        # Each pair makes four strings: its key, the sign, its value, and what follows.
        spans[count] = len(characters)
        buffers = pa.py_buffer(spans), pa.py_buffer(characters)
        self._parts = pa.StringArray.from_buffers(4 * count, *buffers)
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
    """Fill in the bounds of each key and value, and their line. Return the number of pairs."""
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
            spans[count, 0], spans[count, 1] = key, at
            spans[count, 2], spans[count, 3] = first, last
            rows[count] = row
            count, at = count + 1, first if ends_at_key else last
    return count


class Cef(LineSyntax):
    # A syslog daemon may take "CEF:" for the program's tag, and leave it out.
    marker = r"(?:\bCEF: ?\d|(?:^| )0)\|"

    def parse(self, messages: Messages) -> Fields:
        header = rf"{self.marker}{_SENDER}(?P<event>{_FIELD})\|{_FIELD}\|"
        vendors, ids, events, rest = _split(messages.bodies, header)
        return _fields(rest, {VENDOR: vendors, EVENT_ID: ids, EVENT: events})


class Leef(LineSyntax):
    marker = r"\bLEEF: ?\d(?:\.\d)?\|"

    def parse(self, messages: Messages) -> Fields:
        delimiter = r"(?:(?P<delimiter>[^\w]?|0?x[\da-fA-F]{2})\|)?"  # Version 2 may declare one.
        vendors, events, declared, rest = _split(messages.bodies, self.marker + _SENDER + delimiter)
        # Syslog daemons write a tab as #011, and Palo Alto's firewalls put bars between the pairs.
        for name in {"#011", "|", *filter(None, declared.unique().to_pylist()[:9])}:
            code = _HEX_DELIMITER.fullmatch(name)
            rest = pc.replace_substring(rest, chr(int(code[1], 16)) if code else name, "\t")
        return _fields(rest, {VENDOR: vendors, EVENT: events})


def _split(bodies: pa.Array, header: str) -> list[pa.Array]:
    """Return the header's groups, and then what follows it."""
    rest = pc.replace_substring_regex(bodies, f"^.*?{header}", "", max_replacements=1)
    return [*pc.extract_regex(bodies, header).flatten(), rest]


def _fields(pairs: pa.Array, header: dict[str, pa.Array]) -> Fields:
    return Fields(ChainMap(header, Values(pairs, "=", _UP_TO_NEXT_KEY)))  # type: ignore[arg-type]
