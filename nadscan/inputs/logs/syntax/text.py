"""A log's text, in blocks of whole lines."""

import codecs
import io
import json
import re
from collections.abc import Iterator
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


def text_blocks(stream: Stream, report: InputReport) -> Iterator[Block]:
    """Every block but the last ends with a line feed, whatever the file's line endings are."""
    encoding = json.detect_encoding(stream.head)
    file = io.TextIOWrapper(stream, encoding, errors="replace")  # type: ignore[type-var]
    while text := file.read(BLOCK_CHARACTERS):
        text += file.readline(MAX_LINE_CHARACTERS + 1)
        text += _rest_of_quoted_cell(text, file)
        first_line = report.reached + 1
        report.reached += text.count("\n") + (not text.endswith("\n"))
        is_open = not text.endswith("\n")
        text = _without_damage(text, first_line, report)
        if is_open and stream.failure:  # The cut may be inside a number, and so leave no trace.
            text, _, cut = text.rpartition("\n")
            report.lose(CUT_OFF, int(bool(cut)), report.reached)
        yield Block(first_line, text)
        if is_open:
            _pass_rest_of_line(file)


def arriving_blocks(stream: Stream, report: InputReport) -> Iterator[Block]:
    """The same of a log that is still being written: whole lines, as soon as there are any.

    The first block waits for a row, because the form of a log shows only with one.
    """
    decoder = codecs.getincrementaldecoder(json.detect_encoding(stream.head))("replace")
    decode, text = io.IncrementalNewlineDecoder(decoder, translate=True).decode, ""
    is_over = False
    while not is_over:
        try:
            data = stream.read1(BLOCK_CHARACTERS)
        except Stopped:
            data, text = b"", text[: text.rfind("\n") + 1]
        text, is_over = text + decode(data, final=not data), not data
        if len(text) - text.rfind("\n") > MAX_DAMAGE_BYTES:
            raise _endless_line()
        end = len(text) if is_over else _end_of_whole_rows(text)
        is_ready = report.reached or is_over or len(ADDRESS.findall(text, 0, min(end, 1 << 16))) > 1
        if end and (is_ready or text.count("\n") > _MAX_LINES_ABOVE_ROWS):
            lines, text, first_line = text[:end], text[end:], report.reached + 1
            report.reached += lines.count("\n") + (not lines.endswith("\n"))
            yield Block(first_line, _without_damage(lines, first_line, report))


def _end_of_whole_rows(text: str) -> int:
    """Short of a line whose quoted cell goes on. If a row follows, the mark was a stray one."""
    end = start = text.rfind("\n") + 1
    if text.count('"', 0, end) % 2 and not text.lstrip().startswith("{"):
        for _ in range(MAX_LINES_IN_A_CELL):
            start = text.rfind("\n", 0, max(start - 1, 0)) + 1
            if text.count('"', start, end) % 2:
                return end if ADDRESS.search(text, text.index("\n", start), end) else start
    return end


def _rest_of_quoted_cell(text: str, file: io.TextIOBase) -> str:
    """So that a line break inside a cell does not end a block."""
    lines, is_open = [text[-1:]], '"' in text and text.count('"') % 2
    while is_open and lines[-1].endswith("\n") and len(lines) < MAX_LINES_IN_A_CELL:
        lines.append(file.readline(MAX_LINE_CHARACTERS + 1))
        is_open ^= lines[-1].count('"') % 2
    return "".join(lines[1:])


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


def _pass_rest_of_line(file: io.TextIOBase) -> None:
    for _ in range(MAX_DAMAGE_BYTES // MAX_LINE_CHARACTERS):
        if file.readline(MAX_LINE_CHARACTERS)[-1:] in "\n":
            return
    raise _endless_line()


def _endless_line() -> InputError:
    return InputError(f"a line does not end within {MAX_DAMAGE_BYTES >> 20} MB")
