"""The cost-matrix score of the NCTU challenge, which is the second paper's equation 5."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nadscan.errors import InputError
from nadscan.inputs.cost_matrix import CostMatrix
from nadscan.inputs.logs.dialect import plain_name
from nadscan.learning.metrics import Confusion
from nadscan.learning.names import Dataset
from nadscan.model.model import ATTACK, NORMAL

_COST_WEIGHT = 0.3


def _matrix(rows: Mapping[str, Sequence[float]]) -> CostMatrix:
    names = list(map(plain_name, rows))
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
        if (row := costs.get(plain_name(name))) is None:
            raise InputError(f"the cost matrix needs a row and a column for the class {name}")
        unnamed = max(cost for column, cost in row.items() if column != NORMAL)
        total += sum(n * row.get(plain_name(column), unnamed) for column, n in counts.items())
    most = results["rows"] * max(max(row.values()) for row in costs.values())
    share = math.log(total) / math.log(most) if total > 1 else 0
    score = _COST_WEIGHT * (1 - share) + (1 - _COST_WEIGHT) * confusion.macro()["f2"]
    return {"total_cost": total, "cost_score": score}
