"""The cost-matrix score of the NCTU challenge, which is the second paper's equation 5."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from nadscan.core.errors import InputError
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.dialects.base import normalise_name
from nadscan.inputs.logs.fields.number_parsing import decimal
from nadscan.inputs.logs.syntax.header import SEPARATORS, split_cells
from nadscan.inputs.logs.syntax.text import Block, text_blocks
from nadscan.inputs.sources import Source, open_source
from nadscan.learning.metrics import Confusion
from nadscan.learning.names import Dataset
from nadscan.model.model import ATTACK, NORMAL

_COST_WEIGHT = 0.3


# By the true class and then the predicted one, each as its `normalise_name`.
CostMatrix = dict[str, dict[str, float]]

_MAX_COST = 1e12
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = ("total", "sum")
_UNNAMED_ALARMS = ("attack", "anomaly")  # These may have a column and no row.


def _matrix(rows: Mapping[str, Sequence[float]]) -> CostMatrix:
    names = list(map(normalise_name, rows))
    return {
        name: dict(zip(names, costs, strict=True))
        for name, costs in zip(names, rows.values(), strict=True)
    }


# The truth is in the rows, and the columns follow the same order.
USUAL_COSTS = {
    # Pan, Chen and Qian, table 2.
    Dataset.NCTU: _matrix(
        {
            "normal": (0, 1, 1, 1, 2),
            "probing-nmap": (2, 0, 1, 1, 2),
            "probing-port-sweep": (2, 1, 0, 1, 2),
            "probing-ip-sweep": (2, 1, 1, 0, 2),
            "ddos-smurf": (3, 2, 2, 2, 0),
        }
    ),
    # That of the KDD Cup 1999 contest, from which NSL-KDD has its classes.
    Dataset.NSLKDD: _matrix(
        {
            "normal": (0, 1, 2, 2, 2),
            "probe": (1, 0, 2, 2, 2),
            "dos": (2, 1, 0, 2, 2),
            "u2r": (3, 2, 2, 0, 2),
            "r2l": (4, 2, 2, 2, 0),
        }
    ),
}


def cost_figures(results: Mapping[str, Any], costs: CostMatrix) -> dict[str, float] | None:
    """From `measure`'s results. None for a binary model, unless the matrix is binary too.

    An alarm of a class that the matrix lacks, such as `anomaly`, costs what the dearest wrong
    alarm in that row does. Raises InputError if a class that occurs has no row.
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
        unnamed = max(cost for column, cost in row.items() if column != NORMAL)
        total += sum(n * row.get(normalise_name(column), unnamed) for column, n in counts.items())
    most = results["rows"] * max(max(row.values()) for row in costs.values())
    share = math.log(total) / math.log(most) if total > 1 else 0
    score = _COST_WEIGHT * (1 - share) + (1 - _COST_WEIGHT) * confusion.macro()["f2"]
    return {"total_cost": total, "cost_score": score}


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
        table = [split_cells(line, separator) for line in lines]
        naming = [n for n, cells in enumerate(table) if "normal" in map(normalise_name, cells)]
        if len(naming) > 1 and len(header := table[naming[0]]) > 1:
            of_normal = list(map(normalise_name, table[naming[1]]))
            if len(of_normal) == len(header) + 1:  # The corner was left out.
                header = ["", *header]
            return _costs_by_class(header, table[naming[0] + 1 :], of_normal.index("normal"))
    raise InputError(
        "not a cost matrix. It needs a header of predicted classes, normal among them, "
        "and then a row for each true class: its name and its costs"
    )


def _costs_by_class(header: list[str], lines: list[list[str]], name_at: int) -> CostMatrix:
    """A class has both a row and a column. A remark has only one of them."""
    names = [normalise_name(name) * (place != name_at) for place, name in enumerate(header)]
    rows = [
        (name, cells + [""] * len(header))
        for cells in lines
        if cells != header and (name := normalise_name("".join(cells[name_at : name_at + 1])))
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
    if not 0 <= (cost := decimal(cell)) <= _MAX_COST:
        raise InputError(f'the row of {row[:30]} has "{cell[:30]}" for a cost of zero or more')
    return cost
