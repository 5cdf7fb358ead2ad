"""Find and parse the header of a delimited log, and split lines into cells."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from nadscan.core.errors import InputError, OtherLogError
from nadscan.core.flow import Array
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.dialects import find_dialect, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.patterns import SEPARATORS
from nadscan.inputs.logs.syntax.text import TOO_LONG

HEADER_WITHIN_LINES = 100

_MAX_HEADER_CHARACTERS = 20_000
_FIELDS_COMMENT = re.compile(r'^"?#fields"?\W+', re.IGNORECASE)
_CLOCK_OR_EPOCH = re.compile(r"\d:\d\d|\b\d{9}")
_COLUMN_NAME = re.compile(r"\s*[@#]?[^\W\d][\w .()/#:%-]{0,60}")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    separator: str
    header: list[str]
    names: dict[str, str]  # The column name of each role.
    positions: dict[str, int]  # The column index of each role.

    @classmethod
    def of(cls, dialect: Dialect, separator: str, header: list[str]) -> "Layout":
        names = dialect.roles(header)
        positions = {role: header.index(name) for role, name in names.items()}
        return cls(dialect, separator, header, names, positions)

    @property
    def width(self) -> int:
        return len(self.header)

    def rows(self, columns: Mapping[str, pa.Array], lines: Array, are_tidy: bool = False) -> Rows:
        return Rows(columns, self.names, lines, self.header, self.separator, are_tidy)


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def first_lines(text: str) -> list[str]:
    return text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]


def parse_header(line: str, given: Mapping[str, str]) -> Layout | None:
    """Return None unless it is a header. Raise OtherLogError for a log without flows."""
    if len(line) > _MAX_HEADER_CHARACTERS or _CLOCK_OR_EPOCH.search(line):
        return None
    return _parse_header(line, tuple(given.items()))


@lru_cache(maxsize=256)  # Rotated files have the same header.
def _parse_header(line: str, roles: tuple[tuple[str, str], ...]) -> Layout | None:
    given = dict(roles)
    for separator in SEPARATORS:
        header = split_cells(_strip_comment_prefix(line), separator)
        dialect = find_dialect(header, given, is_zeek_format=line.startswith("#fields\t"))
        if dialect and dialect.roles(header).keys() != {"message"}:  # That could be in any title.
            return Layout.of(dialect, separator, header)
    return None


def _strip_comment_prefix(line: str) -> str:
    prefix = _FIELDS_COMMENT.match(line)
    return '"' * prefix[0].endswith('"') + line[prefix.end() :] if prefix else line


def find_header(text: str, given: Mapping[str, str]) -> tuple[Layout | None, int] | None:
    """Return the first header's layout (None for a log without flows) and its last line."""
    lines = first_lines(text)
    for number, line in enumerate(lines, 1):
        try:
            if not (layout := parse_header(line, given)):
                continue
        except OtherLogError:
            return None, number
        rows = (row for row in lines[number:] if not row.startswith("#"))
        if (row := next(rows, "")) and line.startswith("#"):
            layout = _with_separator_of(row, layout)
        layout = _with_unnamed_cell(row, layout)
        return layout, number + "".join(lines[number : number + 1]).startswith("#types")
    return None


def no_header_error(text: str, given: Mapping[str, str], report: InputReport) -> InputError:
    """Explain why no header was found. Overlong lines are in the report, not in the text."""
    wide = [n for n, line in enumerate(first_lines(text), 1) if _is_too_wide(line)]
    if (too_long := report.damage.get(TOO_LONG)) and _begins_with_names(too_long.detail[1:]):
        wide.append(too_long.position)
    if wide:
        return InputError(
            f"too many columns: line {min(wide):,} is longer than {_MAX_HEADER_CHARACTERS:,} "
            "characters, which is the limit for a header. Export fewer columns"
        )
    candidates = [
        split_cells(_strip_comment_prefix(line[:_MAX_HEADER_CHARACTERS]), separator)
        for line in first_lines(text)
        for separator in SEPARATORS[:-1]  # Any sentence would pass for names between spaces.
    ]
    return not_a_flow_log([cells for cells in candidates if _could_be_names(cells)], given)


def _is_too_wide(line: str) -> bool:
    return len(line) > _MAX_HEADER_CHARACTERS and _begins_with_names(line)


def _begins_with_names(line: str) -> bool:
    start = line[:_MAX_HEADER_CHARACTERS]
    return any(_could_be_names(split_cells(start, sep)[:-1]) for sep in SEPARATORS[:-1])


def _with_separator_of(row: str, layout: Layout) -> Layout:
    """A tool that saves a Zeek log with another separator may leave its comments as they were."""
    for separator in (layout.separator, *SEPARATORS):
        if len(split_cells(row, separator)) == layout.width:
            return replace(layout, separator=separator)
    return layout


def _with_unnamed_cell(row: str, layout: Layout) -> Layout:
    at, header = layout.dialect.unnamed_cell, layout.header
    if not at or len(split_cells(row, layout.separator)) != layout.width + 1:
        return layout
    return Layout.of(layout.dialect, layout.separator, [*header[:at], "", *header[at:]])


def _could_be_names(cells: list[str]) -> bool:
    return len(cells) > 2 and all(_COLUMN_NAME.fullmatch(cell) for cell in cells if cell)
