"""A log's text, in blocks of whole lines."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.errors import InputError, Stopped
from nadscan.core.flow import Array
from nadscan.inputs.accounting import CUT_OFF, LINE_OF_TEXT, OVERWRITTEN, InputReport, quoted
from nadscan.inputs.logs.fields.rows import matches
from nadscan.inputs.sources import MAX_DAMAGE_BYTES, Stream

BLOCK_CHARACTERS = 4 << 20
MAX_LINE_CHARACTERS = 1 << 20
MAX_LINES_IN_A_CELL = 30
BLANK = ' \t\n\r\f\v,;|"\x1a'  # All that an empty row may hold.

# Enough of an IP address to tell a row of traffic from a remark.
ADDRESS = re.compile(r"\d\.\d{1,3}\.\d{1,3}\.\d|::|(?::[\da-fA-F]{1,4}){7}")

TOO_LONG = f"longer than {MAX_LINE_CHARACTERS:,} characters"
_MAX_LINES_ABOVE_ROWS = 100
_SHORT_LINE, _MAX_FRAGMENTS = 16, 10_000  # Characters, and such lines in a block.
# Erased flash memory reads as 0xFF, which is no UTF-8. A word in a legacy encoding is far shorter.
_ERASED = "\ufffd" * 128
# A stray control character is no damage: some senders end each syslog message with a zero.
_BINARY = r"(?:[\x00-\x08\x0e-\x19][^\x00-\x08\x0e-\x19]*){8}"


class Block(NamedTuple):
    first_line: int  # Its number in the file, from 1.
    text: str

    def lines(self) -> tuple[pa.Array, Array]:
        """Those that are not blank, and their numbers."""
        lines = _split(self.text)
        is_filled = np.asarray(pc.binary_length(pc.ascii_ltrim(lines, BLANK))) > 0
        return lines.filter(is_filled), self.first_line + np.flatnonzero(is_filled)

    def numbered_lines(self) -> list[tuple[int, str]]:
        """The same, for a loop in Python."""
        lines, numbers = self.lines()
        return list(zip(numbers.tolist(), lines.to_pylist(), strict=True))

    def rows(self, pattern: str, report: InputReport) -> tuple[pa.Array, Array]:
        """The lines that have this in them, and their numbers. The others go into the report."""
        lines, numbers = self.lines()
        is_row = matches(lines, pattern)
        others = lines.filter(~is_row)
        lost = np.flatnonzero(matches(others, ADDRESS.pattern))
        report.skip(LINE_OF_TEXT, len(others) - len(lost))
        if len(lost):
            first, text = int(numbers[~is_row][lost[0]]), others[lost[0]].as_py()
            report.lose("unreadable line", len(lost), first, quoted(text))
        return lines.filter(is_row), numbers[is_row]


def _split(text: str) -> pa.Array:
    return pc.split_pattern(pa.array([text]), "\n").flatten()


def text_blocks(
    stream: Stream,
    report: InputReport,
    is_live: bool = False,  # Then lines are passed on as soon as they are whole.
    check_start: Callable[[str], None] = lambda start: None,
) -> Iterator[Block]:
    """Every block but the last ends with a line feed, whatever the file's line endings are."""
    chunks = iter(partial(stream.read1 if is_live else stream.read, BLOCK_CHARACTERS), b"")
    translate, text = io.IncrementalNewlineDecoder(None, translate=True).decode, ""
    try:
        for piece in codecs.iterdecode(chunks, json.detect_encoding(stream.head), "replace"):
            if not (text or report.reached):
                check_start(piece)
            text += translate(piece)
            is_endless = len(text) - text.rfind("\n") > MAX_DAMAGE_BYTES
            if is_live or is_endless or len(text) >= BLOCK_CHARACTERS:
                end = _end_of_whole_rows(text)
                if end and (report.reached or is_endless or _shows_its_form(text[:end])):
                    lines, text = text[:end], text[end:]
                    yield _block(lines, report)
            if is_endless:
                raise InputError(f"a line does not end within {MAX_DAMAGE_BYTES >> 20} MB")
        text += translate("", final=True)
    except Stopped:
        text = text[: text.rfind("\n") + 1]
    if text:
        yield _block(text, report, is_cut=bool(stream.failure))


def _shows_its_form(lines: str) -> bool:
    """The first block needs a row, because the syntax and dialect of a log show only with one."""
    return len(ADDRESS.findall(lines, 0, 1 << 16)) > 1 or lines.count("\n") > _MAX_LINES_ABOVE_ROWS


def _block(text: str, report: InputReport, is_cut: bool = False) -> Block:
    first_line, is_open = report.reached + 1, not text.endswith("\n")
    report.reached += text.count("\n") + is_open
    text = _without_damage(text, first_line, report)
    if is_open and is_cut:  # The cut may be inside a number, and so leave no trace.
        text, _, rest = text.rpartition("\n")
        report.lose(CUT_OFF, int(bool(rest)), report.reached)
    return Block(first_line, text)


def _end_of_whole_rows(text: str) -> int:
    """Short of a line whose quoted cell goes on. If a row follows, the mark was a stray one."""
    end = start = text.rfind("\n") + 1
    if '"' in text and text.count('"', 0, end) % 2 and not text.lstrip().startswith("{"):
        for _ in range(MAX_LINES_IN_A_CELL):
            start = text.rfind("\n", 0, max(start - 1, 0)) + 1
            if text.count('"', start, end) % 2:
                return end if ADDRESS.search(text, text.index("\n", start), end) else start
    return end


def _without_damage(text: str, first_line: int, report: InputReport) -> str:
    """With empty lines in place of those that no reader should see."""
    half = MAX_LINE_CHARACTERS // 2
    is_short = all(text.find("\n", at, at + half) >= 0 for at in range(0, len(text) - half, half))
    is_fragmented = report.reached - first_line > max(len(text) // _SHORT_LINE, _MAX_FRAGMENTS)
    if is_short and not is_fragmented and "\0" not in text and _ERASED not in text:
        return text
    lines, numbers = Block(first_line, text).lines()
    lengths = np.asarray(pc.utf8_length(lines))
    # Overwriting joins the start of one row to the end of another, which can pass for a row.
    is_overwritten = matches(lines, _BINARY) | np.asarray(pc.match_substring(lines, _ERASED))
    is_long = (lengths > MAX_LINE_CHARACTERS) & ~is_overwritten
    # A small compressed file can hold more of these than could be looked at one by one.
    is_fragment = (lengths < _SHORT_LINE) & ~is_overwritten
    is_fragment &= is_fragment.cumsum() > _MAX_FRAGMENTS
    report.lose_at(OVERWRITTEN, numbers[is_overwritten])
    report.lose_at("too short for a row", numbers[is_fragment])
    for row in np.flatnonzero(is_long).tolist():
        report.lose(TOO_LONG, 1, int(numbers[row]), quoted(lines[row].as_py()[:100]))
    lost = numbers[is_overwritten | is_long | is_fragment] - first_line
    return _emptied(text, lost) if len(lost) else text


def _emptied(text: str, places: Array) -> str:
    lines = _split(text)
    is_emptied = np.zeros(len(lines), np.bool_)
    is_emptied[places] = True
    lines = pc.if_else(is_emptied, "", lines)
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py())
