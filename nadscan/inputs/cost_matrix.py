"""A cost matrix from a file: the predicted classes in a header, then a row for each true class."""

import math

from nadscan.errors import InputError
from nadscan.inputs.logs.dialect import plain_name
from nadscan.inputs.logs.layout import SEPARATORS, cells_of
from nadscan.inputs.logs.rows import decimal
from nadscan.inputs.logs.text import text_blocks
from nadscan.inputs.sources import Source, open_source

# By the true class and then the predicted one, each as its `plain_name`.
CostMatrix = dict[str, dict[str, float]]

_LARGEST_COST = 1e12


def read_cost_matrix(path: str) -> CostMatrix:
    try:
        with open_source(Source(path), lambda size: None) as stream:
            blocks = text_blocks(stream)
            lines = next(blocks, "").splitlines()
            if next(blocks, None):
                raise InputError("far too large for a cost matrix")
            if stream.failure:
                raise InputError(stream.failure)
        return _parsed(lines)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parsed(lines: list[str]) -> CostMatrix:
    """The header is the line above the first row of costs."""
    for separator in SEPARATORS:
        rows = [[c.strip() for c in cells_of(line, separator) if c.strip()] for line in lines]
        rows = [cells for cells in rows if len(cells) > 1 and not cells[0].startswith("#")]
        first = next((number for number, cells in enumerate(rows) if _holds_costs(cells)), 0)
        if first and "normal" in map(plain_name, rows[first - 1]):
            return _matrix(rows[first - 1], rows[first:])
    raise InputError(
        "not a cost matrix. It needs a header of predicted classes, normal among them, "
        "and then a row for each true class: its name and its costs"
    )


def _holds_costs(cells: list[str]) -> bool:
    return len(cells) > 2 and all(math.isfinite(decimal(cell)) for cell in cells[1:])


def _matrix(header: list[str], rows: list[list[str]]) -> CostMatrix:
    width = len(rows[0]) - 1
    columns = list(map(plain_name, header[-width:]))  # The corner may hold a word.
    if len(header) > width + 1 or len(set(columns)) < width or "normal" not in columns:
        raise InputError(f"the header does not name {width} different classes, normal among them")
    matrix: CostMatrix = {}
    for name, *cells in rows:
        costs = list(map(decimal, cells))
        if not any(map(math.isfinite, costs)):
            continue  # A remark, or the header again.
        if len(costs) != width or not all(0 <= cost <= _LARGEST_COST for cost in costs):
            raise InputError(f"the row of {name[:30]} needs {width} costs, of zero or more")
        if (
            matrix.setdefault(plain_name(name), row := dict(zip(columns, costs, strict=True)))
            != row
        ):
            raise InputError(f"{name[:30]} has two different rows")
    return matrix
