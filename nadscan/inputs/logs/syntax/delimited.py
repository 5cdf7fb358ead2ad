"""Read logs with a separator, such as CSV, TSV and Zeek's own format, below their header."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import OtherLogError
from nadscan.engine.workers import map_ahead
from nadscan.inputs.accounting import LINE_OF_TEXT, OTHER_RECORD, InputReport, quoted
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect
from nadscan.inputs.logs.fields.number_parsing import may_have_letters
from nadscan.inputs.logs.fields.rows import PADDING, UNSET, Rows, matches
from nadscan.inputs.logs.syntax.header import Layout, parse_header, split_cells
from nadscan.inputs.logs.syntax.text import MAX_LINES_IN_A_CELL, Block

_COMMENT = re.compile(r'\s*"?#(?!fields)')
_CLOSING_COMMENT = re.compile(r"(?m)^#close.*\n?\Z")
_TOTALS_HEADER = re.compile(r"(?i)\W?flows\W+bytes\W+packets\W+avg_bps")  # nfdump's footer.
_WORD = r"^[^:]*[A-Za-z][^:]*$"

_Lines = list[tuple[int, str]]  # Each line comes with its line number.


def read_delimited(
    blocks: Iterable[Block], layout: Layout | None, given: Mapping[str, str], report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    """Read the rows below the first header. A layout of None means a log without flows.

    Files may have been concatenated, so a later header can change the columns.
    """

    def read_ahead(block: Block) -> tuple[Block, Layout | None, Rows | None]:
        assumed = layout
        return block, assumed, read_plain_rows(block, assumed) if assumed else None

    for block, assumed, rows in map_ahead(read_ahead, blocks):
        if layout and layout is not assumed:  # The previous block had a new header.
            rows = read_plain_rows(block, layout)
        if layout and rows:
            yield layout.dialect, rows
        elif not layout and "id.orig_h" not in block.text:
            report.skip(OTHER_RECORD, block.text.count("\n") - f"\n{block.text}".count("\n#"))
        else:
            for layout, lines in _sections(block, layout, given):  # noqa: B020
                if layout:
                    yield layout.dialect, _read_line_by_line(lines, layout, report)
                else:
                    report.skip(OTHER_RECORD, sum(line[:1] not in "#" for _, line in lines))


def read_plain_rows(block: Block, layout: Layout) -> Rows | None:
    """Parse the block with Arrow, or return None unless every line is one whole row."""
    closing = _CLOSING_COMMENT.search(block.text, max(len(block.text) - 100, 0))
    text = block.text[: closing.start()] if closing else block.text
    # Searching for one character is many times faster than searching for two.
    has_comment = "#" in text and (text.startswith("#") or "\n#" in text)
    if has_comment or ('"' in text and f'{layout.separator} "' in text):
        return None
    indices = tuple(dict.fromkeys(layout.positions.values()))
    options = _arrow_options(layout.separator, layout.width, indices, '"' in text)
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(text.encode()), *options)
    except pa.ArrowInvalid:
        return None
    # A stray quotation mark swallows the lines that follow it, and no error is raised.
    if not table.num_rows or table.num_rows != block.line_count - bool(closing):
        return None
    found = dict(zip(indices, table.combine_chunks().to_batches()[0].columns, strict=True))
    columns = {role: found[index] for role, index in layout.positions.items()}
    sources = columns.get("src_ip")
    if sources and may_have_letters(sources) and matches(sources, _WORD).any():
        return None  # It may be a header.
    # Only within quotation marks can the separator itself pad a value.
    padding = PADDING if '"' in text else PADDING.replace(layout.separator, "")
    is_padded = any(character in text for character in padding)
    return layout.rows(columns, block.first_line + np.arange(len(table)), not is_padded)


@lru_cache(maxsize=256)
def _arrow_options(separator: str, width: int, used: tuple[int, ...], has_quotes: bool) -> Any:
    names, all_names = list(map(str, used)), list(map(str, range(width)))
    return (
        pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 30, column_names=all_names),
        pyarrow.csv.ParseOptions(delimiter=separator, quote_char=has_quotes and '"'),
        pyarrow.csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=UNSET,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _sections(
    block: Block, layout: Layout | None, given: Mapping[str, str]
) -> Iterator[tuple[Layout | None, _Lines]]:
    """Yield the lines under each header. A section ends with an empty line unless it is cut off."""
    lines: _Lines = []
    for number, line in block.numbered_lines():
        try:
            new_layout = None if ADDRESS.search(line) else parse_header(line, given)
            is_header = new_layout is not None
        except OtherLogError:
            new_layout, is_header = None, True
        if is_header:
            yield layout, [*lines, (number, "")]
            layout, lines = new_layout, []
        else:
            lines.append((number, line))
    end = block.first_line + block.text.count("\n")
    yield layout, lines if lines and lines[-1][0] == end else [*lines, (end, "")]


def _read_line_by_line(lines: _Lines, layout: Layout, report: InputReport) -> Rows:
    records, line_numbers = [], []
    lines = list(_join_quoted_lines(lines, layout))
    min_cells = 1 + max(layout.positions.get(r, 0) for r in (*REQUIRED_ROLES, "start", "protocol"))
    for (number, line), (_, previous) in zip(lines, [(0, ""), *lines], strict=False):
        has_address = ADDRESS.search(line)
        if not line or (_COMMENT.match(line) and not has_address):
            continue
        cells = split_cells(line, layout.separator)
        # Some writers leave out empty cells at the end, but so does a cut in the last line.
        may_end_early = has_address and number < lines[-1][0]
        if len(cells) == layout.width + 1 and (unnamed := layout.dialect.unnamed_cell):
            del cells[unnamed]
        is_whole = len(cells) >= layout.width and not any(map(str.strip, cells[layout.width :]))
        is_totals = not has_address and any(map(_TOTALS_HEADER.match, (line, previous)))
        is_short_row = may_end_early and min_cells <= len(cells) < layout.width
        if (is_whole or is_short_row) and not is_totals:
            records.append(cells + [""] * (layout.width - len(cells)))
            line_numbers.append(number)
        elif is_totals or (not has_address and _is_prose(line)):
            report.skip(LINE_OF_TEXT, 1)
        else:
            report.lose("wrong number of columns", 1, number, quoted(line))
    columns = {
        role: pa.array([record[index] for record in records], pa.string())
        for role, index in layout.positions.items()
    }
    return layout.rows(columns, np.array(line_numbers, np.int64))


def _is_prose(line: str) -> bool:
    return line.lstrip('" ')[:1].isalpha() and line.replace("\t", " ").isprintable()


def _join_quoted_lines(lines: _Lines, layout: Layout) -> Iterator[tuple[int, str]]:
    """Yield the lines, joining those that were split by a line break in a quoted cell."""
    at = 0
    while at < len(lines):
        (number, record), taken = lines[at], 1
        if record.count('"') % 2:
            for more, (_, line) in enumerate(lines[at + 1 : at + MAX_LINES_IN_A_CELL], 2):
                if line.count(layout.separator) >= layout.width - 1 and ADDRESS.search(line):
                    break  # This line is a row of its own, so the quotation mark was a stray one.
                if line.count('"') % 2:
                    record, taken = " ".join(part for _, part in lines[at : at + more]), more
                    break
        yield number, record
        at += taken
