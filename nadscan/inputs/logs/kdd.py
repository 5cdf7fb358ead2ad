"""Rows that are already KDD features, with or without a header, a label and a difficulty."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.columns import kdd
from nadscan.flow import Array, Mask
from nadscan.inputs.logs.dialect import plain_name
from nadscan.inputs.logs.layout import HEADER_WITHIN_LINES, SEPARATORS, cells_of
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.report import InputReport
from nadscan.table import LABEL, Column, Table, join_tables

_PROTOCOL = r"(?i)\b(tcp|udp|icmp)\b"
_MAY_BEGIN = re.compile(rf"{_PROTOCOL}|protocol.?type")
_FLAG = re.compile(r"(?i)\s*(s[0-3fh]|rej|rst[or]|rstos0|oth)\s*")
_LABEL_NAMES = ("label", "labels", "class", "attack", "attacktype", "outcome", "target")
_HEADER_MARKS = {"protocoltype", "service", "flag", "srvcount"}
_BLANK = r'^[\s,;|"\x1a]*$'
_CELL_END = "\x1f"


@dataclass(frozen=True)
class KddLayout:
    separator: str
    places: dict[str, int]  # By column, the label's included.
    fewest_cells: int
    most_cells: int
    first_line: int  # Titles and the header come before it.


def find_layout(text: str) -> KddLayout | None:
    """None for any other kind of text."""
    for number, line in enumerate(text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]):
        for separator in SEPARATORS if _MAY_BEGIN.search(line) else ():
            cells = cells_of(line, separator)
            if len(cells) < len(kdd.FROM_HEADERS) // 2:
                continue
            if places := _named_places(cells):
                return _layout(separator, places, len(cells), number + 1)
            if places := _counted_places(cells):
                after_label = places[LABEL] + 2 if LABEL in places else 0  # The difficulty.
                return _layout(separator, places, max(len(cells), after_label), number)
    return None


def _layout(separator: str, places: dict[str, int], width: int, first_line: int) -> KddLayout:
    fewest = 1 + max(place for name, place in places.items() if name != LABEL)
    return KddLayout(separator, places, fewest, width, first_line)


def _named_places(header: list[str]) -> dict[str, int]:
    names = list(map(plain_name, header))
    if not _HEADER_MARKS.issubset(names):
        return {}
    places = {name: names.index(plain_name(name)) for name in kdd.ALL if plain_name(name) in names}
    labels = [names.index(name) for name in _LABEL_NAMES if name in names]
    return places | {LABEL: labels[0] if labels else max(places.values()) + 1}


def _counted_places(cells: list[str]) -> dict[str, int]:
    """A row number may come first. Extractors that read only headers write just 28 columns."""
    for first in (0, 1):
        if re.fullmatch(_PROTOCOL, cells[first + 1].strip()) and _FLAG.fullmatch(cells[first + 3]):
            width = max(place for place, cell in enumerate(cells) if cell.strip()) + 1 - first
            for names in (kdd.ALL, kdd.FROM_HEADERS):
                if len(names) <= width <= len(names) + 2:
                    return {name: first + place for place, name in enumerate((*names, LABEL))}
    return {}


def read_kdd(blocks: Iterable[str], layout: KddLayout, report: InputReport) -> tuple[Table, Array]:
    """The usable rows, and their numbers. These count from 1, and count damaged rows too."""
    report.kind = "KDD rows"
    tables, usable = [], []
    for number, block in enumerate(blocks):
        lines = pa.array(block.split("\n")[0 if number else layout.first_line :], pa.string())
        lines = lines.filter(pc.invert(pc.match_substring_regex(lines, _BLANK)))
        is_row = pc.or_(
            pc.match_substring_regex(lines, rf"{_PROTOCOL}.*\d"),
            pc.match_substring_regex(lines, r'^["\s,;|]*\d'),
        )
        report.skip("line of text", is_row.false_count)
        if is_row.true_count:
            table, is_usable = _read_rows(lines.filter(is_row), layout, report)
            tables.append(table)
            usable.append(is_usable)
    if not tables:
        return Table({LABEL: np.empty(0)}), np.empty(0, np.int64)
    table = join_tables(tables)
    report.used = len(table)
    return _without_empty_content(table), np.flatnonzero(np.concatenate(usable)) + 1


def _read_rows(lines: pa.Array, layout: KddLayout, report: InputReport) -> tuple[Table, Mask]:
    cut, separator = lines, layout.separator
    if separator == " " or pc.match_substring(lines, '"').true_count:
        cut = pa.array([_CELL_END.join(cells_of(line, separator)) for line in lines.to_pylist()])
        separator = _CELL_END
    cells = np.asarray(pc.count_substring(cut, separator)) + 1
    filled = np.asarray(pc.count_substring(pc.utf8_rtrim(cut, f"{separator} "), separator)) + 1
    usable = (cells >= layout.fewest_cells) & (filled <= layout.most_cells)
    _lose(report, "wrong number of columns", lines, ~usable)

    padded = pc.binary_join_element_wise(cut, separator * layout.most_cells, "")
    split = pc.split_pattern(padded, separator, max_splits=layout.most_cells + 1)
    rows = Rows(
        {name: pc.list_element(split, place) for name, place in layout.places.items()},
        {name: name for name in layout.places},
    )
    table = Table({name: _column(rows, name) for name in layout.places})
    for name, which, reason in rows.unreadable:
        _lose(report, reason, rows.text(name), usable & which)
        usable &= ~which
    return table[usable], usable


def _column(rows: Rows, name: str) -> Column:
    if name == LABEL:
        return rows.words(name, lambda label: label.lower().rstrip("."))  # As KDD Cup 1999 ends it.
    if name in kdd.SPELLINGS:
        return rows.words(name, kdd.SPELLINGS[name])
    is_share = name.endswith("_rate") or name == "duration"
    return (rows.decimals(name) if is_share else rows.counts(name)).astype(np.float32)


def _lose(report: InputReport, reason: str, texts: pa.Array, which: Mask) -> None:
    if which.any():
        report.lose(reason, int(which.sum()), texts[int(which.argmax())].as_py() or "")


def _without_empty_content(table: Table) -> Table:
    return Table(
        {
            name: column
            for name, column in table.columns.items()
            if name not in kdd.CONTENT or not np.isnan(np.asarray(column)).all()
        }
    )
