"""Read cost matrices, and compute the NCTU challenge's score (the second paper's equation 5)."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from nadscan.core.errors import InputError
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.dialects.base import normalise_name
from nadscan.inputs.logs.fields.number_parsing import decimal
from nadscan.inputs.logs.syntax.header import split_cells
from nadscan.inputs.logs.syntax.patterns import SEPARATORS
from nadscan.inputs.logs.syntax.text import Block, decode, line_blocks
from nadscan.inputs.sources import Source, open_source
from nadscan.learning.metrics import Confusion
from nadscan.learning.names import Dataset
from nadscan.model.model import ATTACK, NORMAL

# Costs by true class and then by predicted class. The keys have been through `normalise_name`.
CostMatrix = dict[str, dict[str, float]]

_COST_WEIGHT = 0.3
_MAX_COST = 1e12
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = ("total", "sum")
_UNNAMED_ALARMS = ("attack", "anomaly")  # These may have a column and no row.


def _matrix(**rows: Sequence[float]) -> CostMatrix:
    names = list(map(normalise_name, rows))
    return {normalise_name(name): dict(zip(names, row, strict=True)) for name, row in rows.items()}


# Rows are the true classes, and columns are the predicted classes in the same order.
DEFAULT_COSTS = {
    # Pan, Chen and Qian, table 2.
    Dataset.NCTU: _matrix(
        normal=(0, 1, 1, 1, 2),
        probing_nmap=(2, 0, 1, 1, 2),
        probing_port_sweep=(2, 1, 0, 1, 2),
        probing_ip_sweep=(2, 1, 1, 0, 2),
        ddos_smurf=(3, 2, 2, 2, 0),
    ),
    # The matrix of the KDD Cup 1999 contest, from which NSL-KDD takes its classes.
    Dataset.NSLKDD: _matrix(
        normal=(0, 1, 2, 2, 2),
        probe=(1, 0, 2, 2, 2),
        dos=(2, 1, 0, 2, 2),
        u2r=(3, 2, 2, 0, 2),
        r2l=(4, 2, 2, 2, 0),
    ),
}


def cost_figures(results: Mapping[str, Any], costs: CostMatrix) -> dict[str, float] | None:
    """Score `measure`'s results. Return None for a binary model, unless the matrix is binary too.

    An alarm of a class that the matrix lacks, such as `anomaly`, costs as much as the most
    costly alarm in that row. Raises InputError if a class that occurs has no row.
    """
    confusion = Confusion(**results["confusion_matrix"])
    if set(costs) == {NORMAL, ATTACK}:
        confusion = confusion.as_binary()
    elif not confusion.names_attacks:
        return None
    total = 0.0
    for name, counts in confusion.rows().items():
        if (row := costs.get(normalise_name(name))) is None:
            raise InputError(f"the cost matrix needs a row and a column for the class {name}")
        fallback = max(cost for column, cost in row.items() if column != NORMAL)
        total += sum(n * row.get(normalise_name(column), fallback) for column, n in counts.items())
    max_total = results["rows"] * max(max(row.values()) for row in costs.values())
    share = math.log(total) / math.log(max_total) if total > 1 else 0
    score = _COST_WEIGHT * (1 - share) + (1 - _COST_WEIGHT) * confusion.macro()["f2"]
    return {"total_cost": total, "cost_score": score}


def read_cost_matrix(path: str) -> CostMatrix:
    try:
        with open_source(Source(path)) as stream:
            blocks = line_blocks(decode(stream), stream, report := InputReport(path))
            lines = next(blocks, Block(1, "")).text.splitlines()
            if next(blocks, None) or report.damage:
                raise InputError("far too large for a cost matrix")
            if stream.failure:
                raise InputError(stream.failure)
        return _parse_matrix(lines)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_matrix(lines: list[str]) -> CostMatrix:
    """Parse a matrix. The word "normal" locates the header and the column of row names."""
    for separator in SEPARATORS:
        table = [split_cells(line, separator) for line in lines]
        with_normal = [n for n, cells in enumerate(table) if "normal" in map(normalise_name, cells)]
        if len(with_normal) > 1 and len(header := table[with_normal[0]]) > 1:
            normal_row = list(map(normalise_name, table[with_normal[1]]))
            if len(normal_row) == len(header) + 1:  # The header has no corner cell.
                header = ["", *header]
            return _costs_by_class(header, table[with_normal[0] + 1 :], normal_row.index("normal"))
    raise InputError(
        "not a cost matrix. It needs a header of predicted classes, normal among them, "
        "and then a row for each true class: its name and its costs"
    )


def _costs_by_class(header: list[str], lines: list[list[str]], name_index: int) -> CostMatrix:
    """A name is a class only if it has both a row and a column. Any other is a remark."""
    names = [normalise_name(name) * (index != name_index) for index, name in enumerate(header)]
    rows = [
        (name, cells + [""] * len(header))
        for cells in lines
        if cells != header and (name := normalise_name("".join(cells[name_index : name_index + 1])))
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
        raise InputError(f'"{cell}" could mean thousands or decimals. Write it like 1200 or 1.2')
    if not 0 <= (cost := decimal(cell)) <= _MAX_COST:
        raise InputError(f'the row of {row[:30]} has "{cell[:30]}", not a cost of 0 or more')
    return cost
