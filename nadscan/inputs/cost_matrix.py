"""A cost matrix from a file: the predicted classes in a header, then a row for each true class."""

import re

from nadscan.errors import InputError
from nadscan.inputs.logs.dialect import plain_name
from nadscan.inputs.logs.layout import SEPARATORS, cells_of
from nadscan.inputs.logs.spelling import decimal
from nadscan.inputs.logs.text import Block, text_blocks
from nadscan.inputs.report import InputReport
from nadscan.inputs.sources import Source, open_source

# By the true class and then the predicted one, each as its `plain_name`.
CostMatrix = dict[str, dict[str, float]]

_LARGEST_COST = 1e12
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = ("total", "sum")
_UNNAMED_ALARMS = ("attack", "anomaly")  # These may have a column and no row.


def read_cost_matrix(path: str) -> CostMatrix:
    try:
        with open_source(Source(path)) as stream:
            blocks = text_blocks(stream, report := InputReport(path))
            lines = next(blocks, Block(1, "")).text.splitlines()
            if next(blocks, None) or report.damage:
                raise InputError("far too large for a cost matrix")
            if stream.failure:
                raise InputError(stream.failure)
        return _parsed(lines)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parsed(lines: list[str]) -> CostMatrix:
    """The word "normal" shows which line is the header, and which column holds the rows' names."""
    for separator in SEPARATORS:
        table = [cells_of(line, separator) for line in lines]
        naming = [n for n, cells in enumerate(table) if "normal" in map(plain_name, cells)]
        if len(naming) > 1 and len(header := table[naming[0]]) > 1:
            of_normal = list(map(plain_name, table[naming[1]]))
            if len(of_normal) == len(header) + 1:  # The corner was left out.
                header = ["", *header]
            return _matrix(header, table[naming[0] + 1 :], of_normal.index("normal"))
    raise InputError(
        "not a cost matrix. It needs a header of predicted classes, normal among them, "
        "and then a row for each true class: its name and its costs"
    )


def _matrix(header: list[str], lines: list[list[str]], name_at: int) -> CostMatrix:
    """A class has both a row and a column. A remark has only one of them."""
    names = [plain_name(name) * (place != name_at) for place, name in enumerate(header)]
    rows = [
        (name, cells + [""] * len(header))
        for cells in lines
        if cells != header and (name := plain_name("".join(cells[name_at : name_at + 1])))
        if name in names and name not in _TOTALS
    ]
    columns = [name for name in names if name in dict(rows) or name in _UNNAMED_ALARMS]
    if len(columns) < 2 or len(set(columns)) < len(columns) or len(dict(rows)) < len(rows):
        raise InputError("normal and each other class need one row and one column")
    return {
        row: {column: _cost(cells[names.index(column)].strip(), row) for column in columns}
        for row, cells in rows
    }


def _cost(cell: str, row: str) -> float:
    if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        raise InputError(f'"{cell}" could be thousands or decimals. Write it in another way')
    if not 0 <= (cost := decimal(cell)) <= _LARGEST_COST:
        raise InputError(f'the row of {row[:30]} has "{cell[:30]}" for a cost of zero or more')
    return cost
