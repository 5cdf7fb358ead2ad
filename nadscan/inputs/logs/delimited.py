"""Logs with a header row and a separator: CSV, TSV and Zeek's own format."""

import io
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nadscan.errors import OtherZeekLogError
from nadscan.inputs.logs.dialect import REQUIRED_ROLES, Dialect
from nadscan.inputs.logs.layout import (
    SEPARATORS,
    Layout,
    as_header,
    cells_of,
    find_header,
    is_text,
    names_other_zeek_log,
)
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.logs.text import ADDRESS
from nadscan.inputs.report import OTHER_ZEEK_RECORD, InputReport

_MOST_LINES_IN_A_CELL = 30
_COMMENT = re.compile(r'\s*"?#(?!fields)')
_CLOSING_COMMENT = re.compile(r"(?m)^#close.*\n?\Z")
_WORD = r"^[^:]*[A-Za-z][^:]*$"


def read_delimited(blocks: Iterable[str], report: InputReport) -> Iterator[tuple[Dialect, Rows]]:
    """Files may have been joined end to end, so a further header can change the columns."""
    layout = None  # Within another of Zeek's logs, there is none.
    for number, block in enumerate(blocks):
        if number == 0:
            layout, block = find_header(block)
        if layout and (regular := _read_regular(block, layout)):
            report.kind = layout.dialect.name
            yield layout.dialect, regular
        elif not layout and "id.orig_h" not in block:
            report.skip(OTHER_ZEEK_RECORD, block.count("\n") - f"\n{block}".count("\n#"))
        else:
            for layout, lines in _sections(block, layout):  # noqa: B020
                if layout:
                    report.kind = layout.dialect.name
                    yield layout.dialect, _read_line_by_line(lines, layout, report)
                else:
                    report.skip(OTHER_ZEEK_RECORD, sum(line[:1] not in "#" for line in lines))
    if not report.kind:
        raise OtherZeekLogError


def _read_regular(block: str, layout: Layout) -> Rows | None:
    """The quick way, for a block in which every line is one whole row. Otherwise None."""
    block = block[:-100] + _CLOSING_COMMENT.sub("", block[-100:])
    if block.startswith("#") or "\n#" in block or ' "' in block:
        return None
    wanted = {role: str(place) for role, place in layout.places.items()}
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(block.encode()),
            pyarrow.csv.ReadOptions(column_names=[str(place) for place in range(layout.width)]),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted.values()),
                column_types=dict.fromkeys(wanted.values(), pa.string()),
            ),
        )
    except pa.ArrowInvalid:
        return None
    # A stray quotation mark swallows the lines that follow it, and no error is raised.
    if table.num_rows != block.count("\n") + (not block.endswith("\n")):
        return None
    if pc.match_substring_regex(table[wanted["src_ip"]].unique(), _WORD).true_count:
        return None  # It may be a header.
    return Rows({role: table[name].combine_chunks() for role, name in wanted.items()}, layout.names)


def _sections(block: str, layout: Layout | None) -> Iterator[tuple[Layout | None, list[str]]]:
    """The lines under each header. Only at a cut is a section's last line not empty."""
    lines: list[str] = []
    for line in block.split("\n"):
        try:
            below = None if ADDRESS.search(line) else as_header(line)
            is_header = below is not None or names_other_zeek_log(line)
        except OtherZeekLogError:
            below, is_header = None, True
        if is_header:
            yield layout, [*lines, ""]
            layout, lines = below, []
        else:
            lines.append(line)
    yield layout, lines


def _read_line_by_line(lines: list[str], layout: Layout, report: InputReport) -> Rows:
    records = []
    lines = list(_rejoined(lines, layout))
    fewest_cells = 1 + max(layout.places.get(r, 0) for r in (*REQUIRED_ROLES, "start", "protocol"))
    for number, line in enumerate(lines, 1):
        has_address = ADDRESS.search(line)
        if not line.strip(SEPARATORS + '"\x1a') or (_COMMENT.match(line) and not has_address):
            continue
        cells = cells_of(line, layout.separator)
        # Some writers leave out empty cells at the end, but so does a cut in the last line.
        may_end_early = has_address and number < len(lines)
        if len(cells) >= layout.width and not any(map(str.strip, cells[layout.width :])):
            records.append(cells)
        elif may_end_early and fewest_cells <= len(cells) < layout.width:
            records.append(cells + [""] * (layout.width - len(cells)))
        elif not has_address and line.lstrip('" ')[:1].isalpha() and is_text(line):
            report.skip("line of text", 1)
        else:
            report.lose("wrong number of columns", 1, line)
    columns = {
        role: pa.array([record[place] for record in records], pa.string())
        for role, place in layout.places.items()
    }
    return Rows(columns, layout.names)


def _rejoined(lines: list[str], layout: Layout) -> Iterator[str]:
    """The lines, with those joined that a line break in a quoted cell had parted."""
    number = 0
    while number < len(lines):
        record, taken = lines[number], 1
        if record.count('"') % 2:
            for more, line in enumerate(lines[number + 1 : number + _MOST_LINES_IN_A_CELL], 2):
                if line.count(layout.separator) >= layout.width - 1 and ADDRESS.search(line):
                    break  # A row of its own, so the quotation mark was a stray one.
                if line.count('"') % 2:
                    record, taken = " ".join(lines[number : number + more]), more
                    break
        yield record
        number += taken
