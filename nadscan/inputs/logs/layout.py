"""The header of a delimited log, and the cells of one of its lines."""

import csv
import re
from dataclasses import dataclass, replace

from nadscan.errors import OtherZeekLogError
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.dialects import dialect_of, not_a_flow_log

SEPARATORS = "\t,;| "
HEADER_WITHIN_LINES = 100

_LONGEST_HEADER_CHARACTERS = 20_000
_ZEEK_FIELDS = re.compile(r"^#fields\W+", re.IGNORECASE)
_OTHER_ZEEK_PATH = re.compile(r"#path\t(?!conn)")
_CLOCK_OR_EPOCH = re.compile(r"\d:\d\d|\d{9}")
_COLUMN_NAME = re.compile(r"\s*[^\W\d][\w .()/-]{0,40}")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    separator: str
    width: int
    names: dict[str, str]  # By role.
    places: dict[str, int]  # By role.


def cells_of(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def is_text(line: str) -> bool:
    return line.replace("\t", " ").isprintable()


def names_other_zeek_log(line: str) -> bool:
    return bool(_OTHER_ZEEK_PATH.match(line))


def as_header(line: str) -> Layout | None:
    """Raises OtherZeekLogError for the header of such a log."""
    if len(line) > _LONGEST_HEADER_CHARACTERS or _CLOCK_OR_EPOCH.search(line):
        return None
    for separator in SEPARATORS:
        header = cells_of(_ZEEK_FIELDS.sub("", line), separator)
        header = header[1:] if header[:1] == ["#fields"] else header
        if len(header) > 2 and (dialect := dialect_of(header)):
            names = dialect.roles(header)
            places = {role: header.index(name) for role, name in names.items()}
            return Layout(dialect, separator, len(header), names, places)
    return None


def find_header(text: str) -> tuple[Layout | None, str]:
    """The first header's layout and the text under it. No layout means another of Zeek's logs."""
    *lines, rest = (text + "\n").split("\n", HEADER_WITHIN_LINES)
    for number, line in enumerate(lines):
        below = number + 1
        try:
            layout = as_header(line)
            if not layout and not names_other_zeek_log(line):
                continue
        except OtherZeekLogError:
            layout = None
        if below < len(lines) and lines[below].startswith("#types"):
            below += 1
        if layout and line.startswith("#") and below < len(lines):
            layout = _with_separator_of(lines[below], layout)
        return layout, "\n".join([*lines[below:], rest])[:-1]
    candidates = [
        cells_of(line[:_LONGEST_HEADER_CHARACTERS], separator)
        for line in lines
        for separator in SEPARATORS[:-1]
    ]
    raise not_a_flow_log([cells for cells in candidates if _could_be_names(cells)])


def _with_separator_of(row: str, layout: Layout) -> Layout:
    """A tool that saves a Zeek log with another separator may leave its comments as they were."""
    for separator in (layout.separator, *SEPARATORS):
        if len(cells_of(row, separator)) == layout.width:
            return replace(layout, separator=separator)
    return layout


def _could_be_names(cells: list[str]) -> bool:
    return len(cells) > 2 and all(_COLUMN_NAME.fullmatch(cell) for cell in cells if cell)
