"""Read rows of KDD features, with or without a header, a label and a difficulty column."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core import dataset_columns
from nadscan.core.dataset_columns import KDD_COLUMNS, KDD_CONTENT, KDD_FROM_HEADERS
from nadscan.core.flow import Array, Mask
from nadscan.core.table import LABEL, Column, Table, concat_tables
from nadscan.inputs.accounting import LINE_OF_TEXT, InputReport
from nadscan.inputs.logs.dialects.base import normalise_name
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.syntax.header import first_lines, split_cells
from nadscan.inputs.logs.syntax.patterns import SEPARATORS
from nadscan.inputs.logs.syntax.tables import lose_rows, split_lines
from nadscan.inputs.logs.syntax.text import Block

_PROTOCOL = r"(?i)\b(tcp|udp|icmp)\b"
_MAY_BE_HEADER = re.compile(r"srv|dst.?host")
_MIN_SEPARATORS = len(KDD_FROM_HEADERS) - 1
_FLAG = re.compile(r"(?i)\s*(s[0-3fh]|rej|rst[or]|rstos0|oth)\s*")
_LABEL_NAMES = ("label", "labels", "class", "attack", "attacktype", "outcome", "target")
_DISTINCTIVE_NAMES = set(map(normalise_name, (*KDD_CONTENT, *dataset_columns.KDD_WINDOWS)))
_MIN_DISTINCTIVE_NAMES = 3
_MANY_NUMBERS = r"(\d\W+){10}"
_LOOKS_LIKE_ROW = rf'{_PROTOCOL}.*\d|^["\s,;|]*\d|{_MANY_NUMBERS}'
_COLUMN_NUMBERS = re.compile(r"\W*0\W+1\W+2\W+3\W+4\W")  # pandas' default header.
_SINGLE_QUOTED = re.compile(r"(?:\bb)?'([^',;\n]*)'")  # ARFF has 'tcp', and SciPy makes it b'tcp'.


@dataclass(frozen=True)
class KddLayout:
    separator: str
    positions: dict[str, int]  # The index of each column, including the label.
    max_cells: int
    first_line: int  # Titles and the header come before it.


def find_layout(text: str) -> KddLayout | None:
    """Return None unless the text starts with a KDD header or KDD rows."""
    lines = list(map(_unquoted, first_lines(text)))
    head = "\n".join(lines).lower()
    has_header = ("srv" in head or "host" in head) and _MAY_BE_HEADER.search(head)
    frequent = (s for s in SEPARATORS if s in head and head.count(s) >= _MIN_SEPARATORS)
    wide = {s for s in frequent if max(map(methodcaller("count", s), lines)) >= _MIN_SEPARATORS}
    for number, line in enumerate(lines if has_header or wide else ()):
        may_be_header = has_header and _MAY_BE_HEADER.search(line.lower())
        for separator in SEPARATORS if may_be_header else filter(wide.__contains__, SEPARATORS):
            cells = split_cells(line, separator)
            if positions := _positions_from_header(cells) if may_be_header else {}:
                return KddLayout(separator, positions, len(cells), number + 1)
            if positions := _positions_from_row(cells):
                width = max(len(cells), positions[LABEL] + 2)  # Allow for the difficulty column.
                # An earlier line may be a row that was too irregular to show the layout.
                first = next((n for n in range(number) if _is_row(lines[n])), number)
                return KddLayout(separator, positions, width, first)
    return None


def _is_row(line: str) -> bool:
    return bool(re.search(_MANY_NUMBERS, line) and not _COLUMN_NUMBERS.match(line))


def _unquoted(text: str) -> str:
    return _SINGLE_QUOTED.sub(r"\1", text) if "'" in text else text


def _positions_from_header(header: list[str]) -> dict[str, int]:
    names = list(map(normalise_name, header))
    if len(_DISTINCTIVE_NAMES.intersection(names)) < _MIN_DISTINCTIVE_NAMES:
        return {}
    normalised = {column: normalise_name(column) for column in KDD_COLUMNS}
    positions = {column: names.index(name) for column, name in normalised.items() if name in names}
    labels = [names.index(name) for name in _LABEL_NAMES if name in names]
    return positions | {LABEL: labels[0] if labels else max(positions.values()) + 1}


def _positions_from_row(cells: list[str]) -> dict[str, int]:
    """A row number may come first. Extractors that read only headers write just 28 columns."""
    for first in (0, 1) if len(cells) >= len(KDD_FROM_HEADERS) else ():
        if re.fullmatch(_PROTOCOL, cells[first + 1].strip()) and _FLAG.fullmatch(cells[first + 3]):
            width = max(index for index, cell in enumerate(cells) if cell.strip()) + 1 - first
            for names in (KDD_COLUMNS, KDD_FROM_HEADERS):
                if len(names) <= width <= len(names) + 2:
                    return {name: first + index for index, name in enumerate((*names, LABEL))}
    return {}


def read_kdd(
    blocks: Iterable[Block], layout: KddLayout, report: InputReport
) -> tuple[Table, Array]:
    """Return the usable rows and their row numbers, which start at 1 and count damaged rows."""
    report.kind = "KDD rows"
    tables, usable = [], []
    for block in blocks:
        lines, numbers = Block(block.first_line, _unquoted(block.text)).lines()
        is_below = numbers > layout.first_line
        is_row = is_below & matches(lines, _LOOKS_LIKE_ROW)
        report.skip(LINE_OF_TEXT, int(np.sum(is_below & ~is_row)))
        if is_row.any():
            table, is_usable = _read_rows(lines.filter(is_row), numbers[is_row], layout, report)
            tables.append(table)
            usable.append(is_usable)
    is_usable = np.concatenate([np.empty(0, np.bool_), *usable])
    # In a scaled file, the few rows that hold only zeros and ones would look unscaled.
    if not tables or is_usable.mean() < 0.5:
        report.lose("most other rows are unusable", int(is_usable.sum()), layout.first_line + 1)
        return Table({LABEL: np.empty(0)}), np.empty(0, np.int64)
    table = concat_tables(tables)
    report.used = len(table)
    columns = table.columns
    empty = {name for name in columns.keys() & KDD_CONTENT if np.isnan(table.matrix([name])).all()}
    return Table({n: columns[n] for n in columns if n not in empty}), np.flatnonzero(is_usable) + 1


def _read_rows(
    lines: pa.Array, numbers: Array, layout: KddLayout, report: InputReport
) -> tuple[Table, Mask]:
    split, cells, filled = split_lines(lines, layout.separator, layout.max_cells)
    last_feature = max(index for name, index in layout.positions.items() if name != LABEL)
    usable = (cells > last_feature) & (filled <= layout.max_cells)
    lose_rows(report, "wrong number of columns", lines, numbers, ~usable)

    columns = {name: pc.list_element(split, index) for name, index in layout.positions.items()}
    rows = Rows(columns, {name: name for name in columns}, numbers)
    table = Table({name: _column(rows, name) for name in layout.positions})
    for _, reason, name, which in rows.faults:
        lose_rows(report, reason, rows.text(name), numbers, usable & which)
        usable &= ~which
    return table[usable], usable


def _column(rows: Rows, name: str) -> Column:
    """Parse one column. Reject values that were encoded or scaled for some other model."""
    if name == LABEL:
        return rows.categories(name, str.lower)
    if name in dataset_columns.KDD_NORMALISERS:
        is_number = rows.mapped(name, lambda value: value[:1].isdigit())
        rows.reject(name, is_number, "a number in place of")
        return rows.categories(name, dataset_columns.KDD_NORMALISERS[name])
    is_rate = name.endswith("_rate")
    numbers = rows.decimals(name) if is_rate else rows.counts(name)
    is_scaled = numbers > 1 if is_rate else (numbers % 1 > 0) & (name != "duration")
    is_negative = np.isnan(numbers) & rows.is_set(name)
    rows.reject(name, is_scaled | is_negative, "scaled")
    return numbers.astype(np.float32)
