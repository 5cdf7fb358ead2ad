"""From recordings to a finished `traffic` model."""

from collections.abc import Sequence
from importlib import import_module

import numpy as np

from nadscan import __version__
from nadscan.features import behaviour
from nadscan.learning.export import export_greedy
from nadscan.learning.greedy import GreedyClassifier
from nadscan.learning.metrics import measure
from nadscan.learning.simulate.episode import CLASSES, HARMLESS
from nadscan.learning.stack import tree_stack
from nadscan.learning.traffic import Recording, Rows
from nadscan.model.model import NORMAL, Fit, Model

_LIBRARIES = ("numpy", "sklearn", "xgboost", "lightgbm")
_FEWEST_RECORDINGS_TO_HOLD_OUT = 8

# Attacks are a quarter of the training rows and far rarer on a network, so an alarm needs odds of
# nine to one: either for one attack, or against `normal` when the attacks are hard to tell apart.
_THRESHOLDS = tuple(0.1 if name == NORMAL else 0.9 for name in CLASSES)


def train_traffic(recordings: Sequence[Recording], rows: Rows, seed: int) -> Model:
    by_recording = len(recordings) >= _FEWEST_RECORDINGS_TO_HOLD_OUT
    greedy = GreedyClassifier(
        tree_stack(seed), threshold=_THRESHOLDS, n_jobs=-1, random_state=seed
    ).fit(rows.features, rows.targets, rows.recordings if by_recording else rows.scenes)

    held_out, predicted = greedy.validation_rows_, greedy.validation_predictions_
    is_real = rows.is_real[held_out]
    card = {
        "seed": seed,
        "simulated_scenes": len(np.unique(rows.scenes[~rows.is_real])),
        "training_rows": len(rows.targets),
        "order": [CLASSES[place] for place in greedy.order_],
        "validation": {
            "held_out": "whole recordings" if by_recording else "whole scenes",
            "real_rows": int(np.sum(is_real)),
            "real_rows_flagged": int(np.sum(predicted[is_real] != HARMLESS)),
            **measure(rows.targets[held_out], predicted, CLASSES),
        },
        "versions": {
            "nadscan": __version__,
            **{name: import_module(name).__version__ for name in _LIBRARIES},
        },
        "sources": [recording.description() for recording in recordings],
    }
    fit = Fit(behaviour.NAMES, export_greedy(greedy))
    return Model("traffic", "greedy", "behaviour", CLASSES, (fit,), card)
