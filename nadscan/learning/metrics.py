"""Compute the confusion matrix and the scores of a set of predictions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.model import ANOMALY, ATTACK, NORMAL


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix. Both lists of classes begin with NORMAL."""

    truth: Sequence[str]
    predicted: Sequence[str]
    counts: list[list[int]]  # A row for each true class.

    def rows(self) -> dict[str, dict[str, int]]:
        """Return the counts by true and then predicted class, for the true classes that occur."""
        return {
            name: dict(zip(self.predicted, row, strict=True))
            for name, row in zip(self.truth, self.counts, strict=True)
            if any(row)
        }

    @property
    def names_attacks(self) -> bool:
        """Whether the model knows by name any of the attacks that occur."""
        return bool(set(self.rows()).intersection(self.predicted) - {NORMAL, ATTACK, ANOMALY})

    def as_binary(self) -> "Confusion":
        counts = np.array(self.counts)
        by_truth = counts[0], counts[1:].sum(axis=0)
        pairs = [[int(row[0]), int(row[1:].sum())] for row in by_truth]
        return Confusion((NORMAL, ATTACK), (NORMAL, ATTACK), pairs)

    def by_class(self) -> dict[str, dict[str, float]]:
        """Score each class that occurs against the rest. One never predicted has precision 0."""
        rows, figures = self.rows(), {}
        for name, row in rows.items():
            correct, actual = row.get(name, 0), sum(row.values())
            predicted = sum(other.get(name, 0) for other in rows.values())
            figures[name] = {
                "precision": correct / max(predicted, 1),
                "recall": correct / actual,
                "f1": 2 * correct / (actual + predicted),
                "f2": 5 * correct / (4 * actual + predicted),
                "rows": actual,
            }
        return figures

    def macro(self) -> dict[str, float]:
        classes = self.by_class().values()
        return {
            figure: sum(scores[figure] for scores in classes) / len(classes)
            for figure in ("precision", "recall", "f1", "f2")
        }


def measure(
    truth: Array, classes: Sequence[str], predicted: Array, model_classes: Sequence[str]
) -> dict[str, Any]:
    """Score attack against normal, and each class. A binary score that is undefined is None.

    A model that knows none of the attacks by name is judged on the classes NORMAL and ATTACK.
    """
    shape = len(classes), len(model_classes)
    counts = np.bincount(truth * shape[1] + predicted, minlength=np.prod(shape)).reshape(shape)
    confusion = Confusion(list(classes), list(model_classes), counts.tolist())
    judged = confusion if confusion.names_attacks else confusion.as_binary()
    (cleared, false_alarms), (missed, found) = confusion.as_binary().counts
    return {
        "rows": len(truth),
        "accuracy": _share(cleared + found, len(truth)),
        "precision": _share(found, found + false_alarms),
        "recall": _share(found, found + missed),
        "f1": _share(2 * found, 2 * found + missed + false_alarms) if found + missed else None,
        "false_alarm_rate": _share(false_alarms, cleared + false_alarms),
        "names_attacks": confusion.names_attacks,
        "macro": judged.macro(),
        "classes": judged.by_class(),
        "confusion_matrix": asdict(confusion),
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
