"""Decode a log's text and split it into blocks of whole lines, leaving out damaged lines."""

import codecs
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError, Stopped
from nadscan.core.flow import Array
from nadscan.inputs.accounting import CUT_OFF, OVERWRITTEN, InputReport, quoted
from nadscan.inputs.logs.fields.rows import matches
from nadscan.inputs.sources import MAX_DAMAGE_BYTES, Stream

BLOCK_CHARACTERS = 4 << 20
MAX_LINE_CHARACTERS = 1 << 20
MAX_LINES_IN_A_CELL = 30
BLANK = ' \t\n\r\f\v,;|"\x1a'  # An empty row holds only these characters.

TOO_LONG = f"longer than {MAX_LINE_CHARACTERS:,} characters"
_MAX_LINES_ABOVE_ROWS = 100
_SHORT_LINE, _MAX_FRAGMENTS = 16, 10_000  # In characters, and in short lines per block.
# Erased flash memory reads as 0xFF, which is not UTF-8. Legacy encodings give far shorter runs.
_ERASED = "\ufffd" * 128
# A stray control character is not damage: some senders end each syslog message with a NUL.
_BINARY = r"(?:[\x00-\x08\x0e-\x19][^\x00-\x08\x0e-\x19]*){8}"


@dataclass(frozen=True)
class Block:
    first_line: int  # The line number in the file, from 1.
    text: str
    numbers: Array | None = None  # The line numbers, if they are not consecutive.

    @cached_property
    def line_count(self) -> int:
        characters = np.frombuffer(self.text.encode(), np.uint8)  # `str.count` is far slower.
        return int(np.count_nonzero(characters == ord("\n"))) + (not self.text.endswith("\n"))

    def line_numbers(self, indices: Array) -> Array:
        return self.first_line + indices if self.numbers is None else self.numbers[indices]

    def lines(self) -> tuple[pa.Array, Array]:
        """Return the lines that are not blank, and their line numbers."""
        lines = pc.split_pattern(pa.array([self.text]), "\n").flatten()
        is_filled = np.asarray(pc.binary_length(pc.ascii_ltrim(lines, BLANK))) > 0
        return lines.filter(is_filled), self.line_numbers(np.flatnonzero(is_filled))

    def numbered_lines(self) -> list[tuple[int, str]]:
        lines, numbers = self.lines()
        return list(zip(numbers.tolist(), lines.to_pylist(), strict=True))


def decode(stream: Stream, is_live: bool = False) -> Iterator[str]:
    """Yield the text in pieces, with line feeds whatever the file's line endings are."""
    chunks = iter(partial(stream.read1 if is_live else stream.read, BLOCK_CHARACTERS), b"")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    pieces = codecs.iterdecode(chunks, json.detect_encoding(stream.head), "replace")
    yield from map(newlines.decode, pieces)
    yield newlines.decode("", final=True)


def line_blocks(
    pieces: Iterator[str],
    stream: Stream,
    report: InputReport,
    is_live: bool = False,  # If so, lines are yielded as soon as they are complete.
    hold_back: Callable[[str, int], int] = lambda text, end: end,  # For lines that belong together.
) -> Iterator[Block]:
    """Every block but the last ends with a line feed."""
    text = ""
    try:
        for piece in _with_short_lines(pieces):
            text += piece
            if is_live or len(text) >= BLOCK_CHARACTERS:
                end = hold_back(text, _end_of_whole_rows(text, is_live))
                if end and (report.reached or not is_live or _reveals_format(text[:end])):
                    lines, text = text[:end], text[end:]
                    yield _block(lines, report)
    except Stopped:
        text = text[: text.rfind("\n") + 1]
    except _EndlessLine:
        yield _block(text, report)
        raise
    if text:
        yield _block(text, report, is_cut=bool(stream.failure))


class _EndlessLine(InputError):
    pass


def _with_short_lines(pieces: Iterator[str]) -> Iterator[str]:
    """Drop the rest of a line that is already too long to read."""
    length = 0  # Of the open line.
    for piece in pieces:
        end = piece.find("\n") if (has_end := "\n" in piece) else len(piece)
        room, length = max(MAX_LINE_CHARACTERS + 1 - length, 0), length + end
        if length > MAX_DAMAGE_BYTES:
            raise _EndlessLine(f"a line does not end within {MAX_DAMAGE_BYTES >> 20} MB")
        yield piece if end <= room else piece[:room] + piece[end:]
        length = len(piece) - piece.rfind("\n") - 1 if has_end else length


def _reveals_format(lines: str) -> bool:
    """The first block must have a row, from which to detect the log's syntax and dialect."""
    return len(ADDRESS.findall(lines, 0, 1 << 16)) > 1 or lines.count("\n") > _MAX_LINES_ABOVE_ROWS


def _block(text: str, report: InputReport, is_cut: bool = False) -> Block:
    block = Block(report.reached + 1, text)
    report.reached += block.line_count
    text = _without_damage(text, block.first_line, report)
    if is_cut and not block.text.endswith("\n"):  # A cut inside a number leaves no trace.
        text, _, rest = text.rpartition("\n")
        report.lose(CUT_OFF, int(bool(rest)), report.reached)
    return block if text is block.text else Block(block.first_line, text)


def _end_of_whole_rows(text: str, is_live: bool) -> int:
    """End a block before a line with an open quote, unless in a live scan a row follows it."""
    end = start = text.rfind("\n") + 1
    if '"' in text and text.count('"', 0, end) % 2 and not text.lstrip().startswith("{"):
        for _ in range(MAX_LINES_IN_A_CELL):
            start = text.rfind("\n", 0, max(start - 1, 0)) + 1
            if text.count('"', start, end) % 2:
                is_stray = is_live and ADDRESS.search(text, text.index("\n", start), end)
                return end if is_stray else start
    return end


def _without_damage(text: str, first_line: int, report: InputReport) -> str:
    """Report the lines that are overwritten, too long or too short, and make them empty."""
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
    # A small compressed file can hold more fragments than could be parsed one by one.
    is_fragment = (lengths < _SHORT_LINE) & ~is_overwritten
    is_fragment &= is_fragment.cumsum() > _MAX_FRAGMENTS
    report.lose_at(OVERWRITTEN, numbers[is_overwritten])
    report.lose_at("too short for a row", numbers[is_fragment])
    for row in np.flatnonzero(is_long).tolist():
        report.lose(TOO_LONG, 1, int(numbers[row]), quoted(lines[row].as_py()[:100]))
    emptied = np.array(text.split("\n"), object)
    emptied[numbers[is_overwritten | is_long | is_fragment] - first_line] = ""
    return "\n".join(emptied)
