"""How good a set of predictions is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from nadscan.flow import Array


def measure(truth: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Figures for attack against normal (class 0), and for each class against the rest."""
    is_attack, is_alarm = truth != 0, predicted != 0
    precision, recall, f1, _ = precision_recall_fscore_support(
        is_attack, is_alarm, average="binary", zero_division=0
    )
    by_class = precision_recall_fscore_support(
        truth, predicted, labels=range(len(classes)), zero_division=0
    )
    return {
        "rows": len(truth),
        "accuracy": float(np.mean(is_attack == is_alarm)),
        "precision": float(precision),
        "recall": float(recall),
        "f1": float(f1),
        "false_alarm_rate": float(np.sum(is_alarm & ~is_attack) / max(np.sum(~is_attack), 1)),
        "classes": {
            name: {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(rows)}
            for name, p, r, f, rows in zip(classes, *by_class, strict=True)
        },
    }
