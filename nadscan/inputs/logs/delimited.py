"""Logs with a header row and a separator: CSV, TSV and Zeek's own format."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv

from nadscan.errors import OtherZeekLogError
from nadscan.inputs.logs.dialect import REQUIRED_ROLES, Dialect
from nadscan.inputs.logs.dialects import dialect_of, not_a_flow_log
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.report import InputReport

_SEPARATORS = "\t,;| "
_HEADER_WITHIN_LINES = 100
_MOST_LINES_IN_A_CELL = 30
_LONGEST_HEADER_CHARACTERS = 20_000
_ZEEK_FIELDS = re.compile(r"^\W*#fields\W+", re.IGNORECASE)
_OTHER_ZEEK_PATH = re.compile(r"#path\t(?!conn)")
_COMMENT = re.compile(r'\s*"?#(?!fields)')
_CLOSING_COMMENT = re.compile(r"(?m)^#close.*\n?\Z")
_ADDRESS = re.compile(r"\d\.\d{1,3}\.\d{1,3}\.\d|::|(?::[\da-fA-F]{1,4}){7}")


@dataclass(frozen=True)
class _Layout:
    dialect: Dialect
    separator: str
    width: int
    names: dict[str, str]  # By role.
    places: dict[str, int]  # By role.

    def rows(self, records: list[list[str]]) -> tuple[Dialect, Rows]:
        columns = {
            role: pa.array([record[place] for record in records], pa.string())
            for role, place in self.places.items()
        }
        return self.dialect, Rows(columns, self.names)


def read_delimited(blocks: Iterable[str], report: InputReport) -> Iterator[tuple[Dialect, Rows]]:
    layout = None
    for block in blocks:
        if layout is None:
            layout, block = _find_header(block)
            report.kind = layout.dialect.name
        if (regular := _read_regular(block, layout)) is not None:
            yield layout.dialect, regular
        else:
            batches, layout = _read_line_by_line(block, layout, report)
            yield from batches


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _as_header(line: str) -> _Layout | None:
    if len(line) > _LONGEST_HEADER_CHARACTERS:
        return None
    for separator in _SEPARATORS:
        header = _cells(line if '"' in line[:1] else _ZEEK_FIELDS.sub("", line), separator)
        header = header[1:] if header[:1] == ["#fields"] else header
        if len(header) > 2 and (dialect := dialect_of(header)):
            names = dialect.roles(header)
            places = {role: header.index(name) for role, name in names.items()}
            return _Layout(dialect, separator, len(header), names, places)
    return None


def _find_header(block: str) -> tuple[_Layout, str]:
    """The layout, and the text that follows the header and any comments under it."""
    lines = block.split("\n", _HEADER_WITHIN_LINES)
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        if _OTHER_ZEEK_PATH.match(line):
            raise OtherZeekLogError
        if layout := _as_header(line):
            rest = lines[number + 1 :]
            if rest and rest[0].startswith("#types") and len(rest) > 1:
                del rest[0]
            return layout, "\n".join(rest)
    beginnings = [line[:_LONGEST_HEADER_CHARACTERS] for line in lines[:_HEADER_WITHIN_LINES]]
    raise not_a_flow_log(
        [_cells(line, mark) for line in beginnings if _is_text(line) for mark in _SEPARATORS[:-1]]
    )


def _read_regular(block: str, layout: _Layout) -> Rows | None:
    """The quick way, for a block in which every line is one whole row. Otherwise None."""
    block = block[:-100] + _CLOSING_COMMENT.sub("", block[-100:])
    if block.startswith("#") or "\n#" in block or layout.names["src_ip"] in block:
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
    if table.num_rows != block.count("\n") + (not block.endswith("\n")) or ' "' in block:
        return None
    return Rows({role: table[name].combine_chunks() for role, name in wanted.items()}, layout.names)


def _read_line_by_line(
    block: str, layout: _Layout, report: InputReport
) -> tuple[list[tuple[Dialect, Rows]], _Layout]:
    """For blocks with comments, damage, or a further header, whose columns may differ."""
    batches = []
    records: list[list[str]] = []
    lines = list(_records(block.split("\n"), layout))
    for number, line in enumerate(lines, 1):
        has_address = _ADDRESS.search(line)
        if not line.strip(_SEPARATORS + '"\x1a') or (_COMMENT.match(line) and not has_address):
            continue
        if not has_address and (next_layout := _as_header(line)):
            batches.append(layout.rows(records))
            layout, records = next_layout, []
            continue
        cells = _cells(line, layout.separator)
        # Some writers leave out empty cells at the end, but so does a cut in the last line.
        ends_early = len(cells) < layout.width and has_address and number < len(lines)
        if len(cells) >= layout.width and not any(map(str.strip, cells[layout.width :])):
            records.append(cells)
        elif ends_early and len(cells) > _last_needed(layout):
            records.append(cells + [""] * (layout.width - len(cells)))
        elif not has_address and line.lstrip('" ')[:1].isalpha() and _is_text(line):
            report.skip("line of text", 1)
        else:
            report.lose("wrong number of columns", 1, line)
    return [*batches, layout.rows(records)], layout


def _records(lines: list[str], layout: _Layout) -> Iterator[str]:
    """The lines, with those joined that a line break in a quoted cell had parted."""
    number = 0
    while number < len(lines):
        record, taken = lines[number], 1
        if record.count('"') % 2:
            for more, line in enumerate(lines[number + 1 : number + _MOST_LINES_IN_A_CELL], 2):
                if line.count(layout.separator) >= layout.width - 1 and _ADDRESS.search(line):
                    break  # A row of its own, so the quotation mark was a stray one.
                if line.count('"') % 2:
                    record, taken = " ".join(lines[number : number + more]), more
                    break
        yield record
        number += taken


def _last_needed(layout: _Layout) -> int:
    return max(layout.places.get(role, 0) for role in (*REQUIRED_ROLES, "start", "protocol"))


def _is_text(line: str) -> bool:
    return line.replace("\t", " ").isprintable()
