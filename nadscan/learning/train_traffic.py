"""The recipe of the bundled `traffic` model: `greedy`, on simulated attacks among real flows.

Unlike the other recipes it is taught unknown values as such, and is refitted on its held-out rows.
"""

import numpy as np

from nadscan.features import behaviour
from nadscan.learning.card import versions
from nadscan.learning.datasets.examples import Request
from nadscan.learning.datasets.traffic import simulate
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import light_tree_stack
from nadscan.learning.export import export_classifier
from nadscan.learning.fingerprints import sketch_of
from nadscan.learning.metrics import measure
from nadscan.learning.simulate.episode import CLASSES, HARMLESS
from nadscan.model.model import NORMAL, Fit, Model

# Attacks are a quarter of the training rows and far rarer on a network, so an alarm needs odds of
# nine to one: either for one attack, or against `normal` when the attacks are hard to tell apart.
_THRESHOLDS = tuple(0.1 if name == NORMAL else 0.9 for name in CLASSES)


def train_traffic(request: Request) -> Model:
    (recordings, rows), seed = simulate(request), request.seed
    held_out, groups = rows.groups()
    greedy = GreedyClassifier(
        light_tree_stack(seed), threshold=_THRESHOLDS, n_jobs=-1, random_state=seed
    ).fit(np.ascontiguousarray(rows.features.matrix(behaviour.NAMES).T), rows.targets, groups)

    validated, predicted = greedy.validation_rows_, greedy.validation_predictions_
    is_real = rows.is_real[validated]
    report = {
        "features": len(behaviour.NAMES),
        "order": [CLASSES[place] for place in greedy.order_],
        "real_rows": int(np.sum(is_real)),
        "real_rows_flagged": int(np.sum(predicted[is_real] != HARMLESS)),
        "validation": measure(rows.targets[validated], CLASSES, predicted, CLASSES),
    }
    card = {
        "seed": seed,
        "training_rows": len(rows.targets),
        "attack_types": CLASSES[1:],
        "held_out": held_out,
        "simulated_scenes": len(np.unique(rows.scenes[~rows.is_real])),
        "fits": [report],
        "versions": versions(),
        "sources": [recording.description() for recording in recordings],
        "fingerprints": sketch_of(rows.fingerprints),
    }
    fit = Fit(behaviour.NAMES, export_classifier(greedy))
    return Model("traffic", "greedy", "behaviour", CLASSES, (fit,), card)
