"""The recipe of the bundled `traffic` model and of a site's own.

It is `greedy`, on simulated attacks among real flows. Unlike the other recipes it is taught unknown
values as such, holds out every part of its rows in turn, and is then refitted on all of them.
"""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.flow import Array
from nadscan.features import behaviour
from nadscan.learning.card import versions
from nadscan.learning.datasets.examples import Request, sketch_of
from nadscan.learning.datasets.traffic import Origin, Rows, Traffic, for_training
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import light_tree_stack
from nadscan.learning.export import export_vote
from nadscan.learning.limits import limits_of
from nadscan.learning.metrics import measure
from nadscan.learning.names import Algorithm, Dataset
from nadscan.learning.prefilter import with_prefilter
from nadscan.learning.simulate.episode import HARMLESS
from nadscan.learning.site_novelty import baseline_values, fit_novelty_detector
from nadscan.model.classifiers import VoteWithNovelty
from nadscan.model.model import ANOMALY, Fit, Model

# In no network that is left out may `normal`, or the attacks together, mistake more than these
# shares of the real flows and of the simulated lookalikes, which are far harder.
_FALSE_ALARMS = {Origin.RECORDED: 0.001, Origin.LOOKALIKE: 0.005}
# Attacks are far rarer on a network than in the training rows, so even odds are never enough. And
# a regression over three members' probabilities seldom gets beyond the second.
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.8, 0.97

# Nearly every flow is plainly harmless, so `normal` is asked first whether it is this sure.
_PLAINLY_HARMLESS = 0.95

_log = logging.getLogger(__name__)


def train_traffic(request: Request, algorithm: Algorithm, budget: float) -> Model:
    """`budget` is the share of harmless flows that `hybrid` may take for anomalies."""
    traffic, seed = for_training(request), request.seed
    rows, classes, features = traffic.rows, traffic.classes, behaviour.NAMES
    greedy = GreedyClassifier(light_tree_stack(seed), n_jobs=-1, random_state=seed)
    try:
        greedy.fit(
            np.ascontiguousarray(rows.features.matrix(features).T), rows.targets, rows.groups
        )
    except ValueError as error:
        raise ModelError(f"{algorithm} cannot learn from these rows: {error}") from None
    held_out = rows[greedy.validation_rows_]
    greedy.thresholds_ = _thresholds(greedy.validation_probabilities_, held_out)
    card = {
        "seed": seed,
        "command": _command(request, algorithm, budget),
        "training_rows": len(rows.targets),
        "attack_types": classes[1:],
        "held_out": traffic.held_out,
        **traffic.card,
        "fits": [_report(greedy, held_out, traffic)],
        "versions": versions(),
        "sources": traffic.sources,
        "fingerprints": sketch_of(rows.fingerprints),
    }

    vote = export_vote(greedy, np.append(HARMLESS, greedy.order_))
    vote.thresholds[0] = _PLAINLY_HARMLESS
    is_real = np.isin(rows.origins, (Origin.RECORDED, Origin.BACKGROUND))
    vote = with_prefilter(
        vote, rows.features.matrix(features), is_real, rows.targets != HARMLESS, seed
    )
    harmless = rows.features[
        np.flatnonzero((rows.origins == Origin.RECORDED) & (rows.targets == HARMLESS))
    ]
    fit = Fit(features, vote, usual=baseline_values(harmless.matrix(features)))
    if algorithm is Algorithm.HYBRID:
        _log.info("fitting the novelty guard")
        features, classes = (*features, behaviour.PORT), (*classes, ANOMALY)
        guard = fit_novelty_detector(harmless, features, budget, seed)
        usual = baseline_values(harmless.matrix(features))
        usual[-1] = next(iter(guard.outline.usual_ports), usual[-1])
        fit = Fit(
            features,
            VoteWithNovelty(vote, guard.outline, guard.scorer, len(classes) - 1),
            usual=usual,
        )
        card |= {"false_alarm_budget": budget, "guard": {"held_out_share": guard.held_out_share}}
    model = Model(Dataset.TRAFFIC, algorithm, "behaviour", classes, (fit,), card)
    _log.info("finding the smallest and slowest attacks that it reports")
    return replace(model, card=card | {"limits": limits_of(model)})


def _thresholds(probabilities: Array, rows: Rows) -> Array:
    """The lowest that keep to the shares, of which each attack has an equal part.

    `normal` claims a row unless its doubt is above such a threshold.
    """
    is_harmless, attacks = rows.targets == HARMLESS, probabilities.shape[1] - 1
    limits = [
        [
            np.quantile(1 - probabilities[some, 0], 1 - share),
            *np.quantile(probabilities[some, 1:], 1 - share / attacks, axis=0),
        ]
        for group in np.unique(rows.groups)
        for origin, share in _FALSE_ALARMS.items()
        if (some := (rows.origins == origin) & (rows.groups == group) & is_harmless).any()
    ]
    thresholds = np.max(limits, axis=0).clip(_MIN_THRESHOLD, _MAX_THRESHOLD)
    return np.append(1 - thresholds[0], thresholds[1:])


def _report(greedy: GreedyClassifier, rows: Rows, traffic: Traffic) -> dict[str, Any]:
    predicted, classes = greedy.vote(greedy.validation_probabilities_), traffic.classes
    predicted[greedy.validation_probabilities_[:, HARMLESS] > _PLAINLY_HARMLESS] = HARMLESS
    is_flagged, is_harmless = predicted != HARMLESS, rows.targets == HARMLESS

    def share(which: Array) -> float | None:
        return float(is_flagged[which].mean()) if which.any() else None

    def of_group(name: str, own: Array) -> dict[str, Any]:
        recorded = own & is_harmless & (rows.origins == Origin.RECORDED)
        return {
            "name": name,
            "real_rows": int(recorded.sum()),
            "real_rows_flagged": int(is_flagged[recorded].sum()),
            "lookalikes_flagged": share(own & (rows.origins == Origin.LOOKALIKE)),
            "attacks_found": share(own & ~is_harmless),
        }

    return {
        "features": len(behaviour.NAMES),
        "order": [classes[place] for place in greedy.order_],
        "thresholds": dict(zip(classes, greedy.thresholds_.tolist(), strict=True)),
        "validation": measure(rows.targets, classes, predicted, classes),
        "groups": [of_group(name, rows.groups == n) for n, name in enumerate(traffic.group_names)],
    }


def _command(request: Request, algorithm: Algorithm, budget: float) -> str:
    """A model may be handed on, so of a full path it keeps only the last part."""

    def short(path: str) -> str:
        return Path(path).name if Path(path).is_absolute() else path

    words = ["nadscan", "train", "--dataset", Dataset.TRAFFIC]
    words += [word for path in request.paths for word in ("--data", short(path))]
    is_hybrid = algorithm is Algorithm.HYBRID
    options = {
        "--networks": request.networks and short(request.networks),
        "--algorithm": is_hybrid and algorithm,
        "--false-alarms": is_hybrid and str(budget),
        "--scenes": request.scenes,
        "--seed": request.seed,
        "--keep-flagged": request.keep_flagged,
        "--learn-labels": request.learn_labels,
    }
    for option, value in options.items():
        words += [option] if value is True else [option, str(value)] if value else []
    return shlex.join([*words, *(request.options.as_arguments() if request.options else ())])
