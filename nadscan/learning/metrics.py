"""How good a set of predictions is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nadscan.flow import Array
from nadscan.learning.datasets.examples import Examples
from nadscan.model.model import ATTACK, NORMAL

_FIGURES = ("precision", "recall", "f1", "f2")


def compare(examples: Examples, predicted: Array, model_classes: Sequence[str]) -> dict[str, Any]:
    return measure(examples.targets, examples.classes, predicted, model_classes)


def measure(
    truth: Array, classes: Sequence[str], predicted: Array, model_classes: Sequence[str]
) -> dict[str, Any]:
    """Figures for attack against normal, and for each class that occurs against the rest.

    Both lists of classes begin with NORMAL. A model that knows none of the attacks by name is
    judged on the two classes NORMAL and ATTACK.
    """
    shape = len(classes), len(model_classes)
    counts = np.bincount(truth * shape[1] + predicted, minlength=np.prod(shape)).reshape(shape)
    binary = as_binary(counts)
    attack = _against_the_rest(binary, 1, 1)
    judged, names, predictions = counts, classes, model_classes
    if not names_attacks(classes, model_classes):
        judged, names, predictions = binary, (NORMAL, ATTACK), (NORMAL, ATTACK)
    by_class = {
        name: _against_the_rest(
            judged, row, predictions.index(name) if name in predictions else None
        )
        for row, name in enumerate(names)
        if judged[row].any()
    }
    return {
        "rows": len(truth),
        "accuracy": _share(binary.trace(), len(truth)),
        **{figure: attack[figure] for figure in ("precision", "recall", "f1")},
        "false_alarm_rate": _share(binary[0, 1], binary[0].sum()),
        "macro": {
            figure: _share(sum(one[figure] for one in by_class.values()), len(by_class))
            for figure in _FIGURES
        },
        "classes": by_class,
        "confusion_matrix": {
            "truth": list(classes),
            "predicted": list(model_classes),
            "counts": counts.tolist(),
        },
    }


def names_attacks(classes: Sequence[str], model_classes: Sequence[str]) -> bool:
    return len(classes) > 2 and not set(classes[1:]).isdisjoint(model_classes)


def as_binary(counts: Array) -> Array:
    return np.array(
        [[counts[0, 0], counts[0, 1:].sum()], [counts[1:, 0].sum(), counts[1:, 1:].sum()]]
    )


def _against_the_rest(counts: Array, row: int, column: int | None) -> dict[str, Any]:
    actual = int(counts[row].sum())
    right, named = (0, 0) if column is None else (counts[row, column], counts[:, column].sum())
    return {
        "precision": _share(right, named),
        "recall": _share(right, actual),
        "f1": _share(2 * right, actual + named),
        "f2": _share(5 * right, 4 * actual + named),
        "rows": actual,
    }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
