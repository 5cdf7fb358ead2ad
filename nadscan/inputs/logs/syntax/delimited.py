"""Read logs with a separator, such as CSV, TSV and Zeek's own format, with or without a header."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nadscan.core.errors import OtherLogError
from nadscan.engine.workers import map_ahead
from nadscan.inputs.accounting import LINE_OF_TEXT, OTHER_RECORD, InputReport, quoted
from nadscan.inputs.logs.dialects import DIALECTS
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, REST_OF_LINE, Dialect
from nadscan.inputs.logs.fields.rows import PADDING, UNSET, Rows, has_letter, matches
from nadscan.inputs.logs.syntax.header import (
    SEPARATORS,
    Layout,
    as_header,
    is_text,
    make_layout,
    split_cells,
)
from nadscan.inputs.logs.syntax.text import ADDRESS, MAX_LINES_IN_A_CELL, Block

_COMMENT = re.compile(r'\s*"?#(?!fields)')
_CLOSING_COMMENT = re.compile(r"(?m)^#close.*\n?\Z")
_TOTALS_HEADER = re.compile(r"(?i)\W?flows\W+bytes\W+packets\W+avg_bps")  # As nfdump ends.
_WORD = r"^[^:]*[A-Za-z][^:]*$"

_Lines = list[tuple[int, str]]  # With their numbers.


def read_delimited(
    blocks: Iterable[Block], layout: Layout | None, given: Mapping[str, str], report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    """From below the first header. Within another kind of log there is no layout.

    Files may have been joined end to end, so a further header can change the columns.
    """

    def read_early(block: Block) -> tuple[Block, Layout | None, Rows | None]:
        assumed = layout
        return block, assumed, _read_regular(block, assumed) if assumed else None

    for block, assumed, regular in map_ahead(read_early, blocks):
        if layout and layout is not assumed:  # The block before had a header.
            regular = _read_regular(block, layout)
        if layout and regular:
            yield layout.dialect, regular
        elif not layout and "id.orig_h" not in block.text:
            report.skip(OTHER_RECORD, block.text.count("\n") - f"\n{block.text}".count("\n#"))
        else:
            for layout, lines in _sections(block, layout, given):  # noqa: B020
                if layout:
                    yield layout.dialect, _read_line_by_line(lines, layout, report)
                else:
                    report.skip(OTHER_RECORD, sum(line[:1] not in "#" for _, line in lines))


def _read_regular(block: Block, layout: Layout) -> Rows | None:
    """The quick way, for a block in which every line is one whole row. Otherwise None."""
    text = block.text
    if closing := _CLOSING_COMMENT.search(text, max(len(text) - 100, 0)):
        text = text[: closing.start()]
    # One character is found many times faster than two.
    has_comment = "#" in text and (text.startswith("#") or "\n#" in text)
    if has_comment or ('"' in text and f'{layout.separator} "' in text):
        return None
    data = text.encode()
    wanted = {role: str(place) for role, place in layout.positions.items()}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=[str(place) for place in range(layout.width)],
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(
                include_columns=list(set(wanted.values())),
                column_types=dict.fromkeys(wanted.values(), pa.string()),
                null_values=UNSET,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # A stray quotation mark swallows the lines that follow it, and no error is raised.
    line_feeds = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    if table.num_rows != line_feeds + (not text.endswith("\n")):
        return None
    columns = {role: table[name].combine_chunks() for role, name in wanted.items()}
    sources = columns["src_ip"]
    if matches(sources.filter(has_letter(sources)), _WORD).any():
        return None  # It may be a header.
    # Only within quotation marks can the separator itself pad a value.
    marks = PADDING if '"' in text else PADDING.replace(layout.separator, "")
    is_padded = any(mark in text for mark in marks)
    return layout.rows(columns, block.first_line + np.arange(len(table)), not is_padded)


def _sections(
    block: Block, layout: Layout | None, given: Mapping[str, str]
) -> Iterator[tuple[Layout | None, _Lines]]:
    """The lines under each header. Only at a cut is a section's last line not empty."""
    lines: _Lines = []
    layout_under = cache(partial(as_header, given=given))  # Remarks and headers repeat.
    for number, line in block.numbered_lines():
        try:
            below = None if ADDRESS.search(line) else layout_under(line)
            is_header = below is not None
        except OtherLogError:
            below, is_header = None, True
        if is_header:
            yield layout, [*lines, (number, "")]
            layout, lines = below, []
        else:
            lines.append((number, line))
    end = block.first_line + block.text.count("\n")
    yield layout, lines if lines and lines[-1][0] == end else [*lines, (end, "")]


def _read_line_by_line(lines: _Lines, layout: Layout, report: InputReport) -> Rows:
    records, numbers = [], []
    lines = list(_rejoined(lines, layout))
    min_cells = 1 + max(layout.positions.get(r, 0) for r in (*REQUIRED_ROLES, "start", "protocol"))
    for (number, line), (_, previous) in zip(lines, [(0, ""), *lines], strict=False):
        has_address = ADDRESS.search(line)
        if not line or (_COMMENT.match(line) and not has_address):
            continue
        cells = split_cells(line, layout.separator)
        # Some writers leave out empty cells at the end, but so does a cut in the last line.
        may_end_early = has_address and number < lines[-1][0]
        is_whole = len(cells) >= layout.width and not any(map(str.strip, cells[layout.width :]))
        is_totals = not has_address and any(map(_TOTALS_HEADER.match, (line, previous)))
        if not is_totals and (
            is_whole or (may_end_early and min_cells <= len(cells) < layout.width)
        ):
            records.append(cells + [""] * (layout.width - len(cells)))
            numbers.append(number)
        elif is_totals or (not has_address and line.lstrip('" ')[:1].isalpha() and is_text(line)):
            report.skip(LINE_OF_TEXT, 1)
        else:
            report.lose("wrong number of columns", 1, number, quoted(line))
    columns = {
        role: pa.array([record[place] for record in records], pa.string())
        for role, place in layout.positions.items()
    }
    return layout.rows(columns, np.array(numbers, np.int64))


def _rejoined(lines: _Lines, layout: Layout) -> Iterator[tuple[int, str]]:
    """The lines, with those joined that a line break in a quoted cell had parted."""
    at = 0
    while at < len(lines):
        (number, record), taken = lines[at], 1
        if record.count('"') % 2:
            for more, (_, line) in enumerate(lines[at + 1 : at + MAX_LINES_IN_A_CELL], 2):
                if line.count(layout.separator) >= layout.width - 1 and ADDRESS.search(line):
                    break  # A row of its own, so the quotation mark was a stray one.
                if line.count('"') % 2:
                    record, taken = " ".join(part for _, part in lines[at : at + more]), more
                    break
        yield number, record
        at += taken


def find_headerless(block: Block, given: Mapping[str, str]) -> Layout | None:
    lines, _ = block.lines()
    for dialect in DIALECTS:
        for separator in SEPARATORS if dialect.lead else ():
            layout = make_layout(dialect.with_given(given), separator, list(dialect.order))
            if matches(lines, _row_start(layout)).any():
                return layout
    return None


def read_headerless(
    blocks: Iterable[Block], layout: Layout, report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    start, separator = _row_start(layout), layout.separator
    has_rest = REST_OF_LINE in layout.dialect.columns
    places = layout.positions | ({REST_OF_LINE: layout.width} if has_rest else {})
    for block in blocks:
        lines, numbers = block.rows(start, report)
        lines = pc.replace_substring_regex(lines, f"^.*?{start}", r"\1", max_replacements=1)
        # No cell that we read has the separator in it, so any that does can be emptied.
        mark = re.escape(separator)
        lines = pc.replace_substring_regex(lines, rf'{mark}\\?"[^"]*{mark}[^"]*"', separator)
        lines = pc.replace_substring(
            pc.replace_substring(lines, '"', ""), f"{separator} ", separator
        )
        padded = pc.binary_join_element_wise(lines, separator * layout.width, "")
        cells = pc.split_pattern(padded, separator, max_splits=layout.width)
        columns = {role: pc.list_element(cells, place) for role, place in places.items()}
        rows = layout.rows(columns, numbers)
        is_short = np.asarray(pc.count_substring(lines, separator)) + 1 < layout.width
        rows.lose("wrong number of columns", is_short)
        yield layout.dialect, rows


def _row_start(layout: Layout) -> str:
    between = f' ?"?{re.escape(layout.separator)}[ "]*'
    return rf"(?i)(?:^|[^\w.])({between.join(f'(?:{cell})' for cell in layout.dialect.lead)})"
