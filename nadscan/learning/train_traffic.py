"""Train the bundled `traffic` model, or a site's own.

This fits `greedy` on simulated attacks mixed with real flows. Unlike `train_model`, it does not
impute unknown values, it holds out every part of the rows in turn, and it then refits on them all.
"""

import logging
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.flow import Array
from nadscan.features import behaviour
from nadscan.inputs.sources import Source
from nadscan.learning.card import provenance
from nadscan.learning.datasets import traffic
from nadscan.learning.datasets.examples import Examples, Request
from nadscan.learning.datasets.traffic import Origin, group_names
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import HoldOutStack, light_tree_stack
from nadscan.learning.export import export_vote
from nadscan.learning.limits import limits_of
from nadscan.learning.metrics import measure
from nadscan.learning.names import Algorithm, Dataset
from nadscan.learning.simulate.episode import HARMLESS
from nadscan.learning.site_novelty import baseline_values, fit_with_novelty
from nadscan.model.classifiers import GreedyVote
from nadscan.model.ensembles import Stack
from nadscan.model.model import ANOMALY, Fit, Model

# The share of each held-out network's real flows, and of its far harder simulated lookalikes, that
# may be flagged. It holds for the sub-model of `normal`, and for those of the attacks together.
_FALSE_ALARMS = {Origin.RECORDED: 0.001, Origin.LOOKALIKE: 0.005}
# Attacks are far rarer on a network than in the training rows, so a probability of 0.5 is never
# enough. A higher threshold than the maximum would seldom be passed.
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.8, 0.97

# Nearly every flow is plainly harmless, so the vote first tests `normal` against this threshold.
_PLAINLY_HARMLESS = 0.95
# Before that, the first member of `normal` clears most flows, in a third of the time.
_PREFILTER_THRESHOLD = 0.99
# Doubt that a flow is normal is not enough: some attack must be more likely than not.
_MIN_SCORE = 0.5

_log = logging.getLogger(__name__)


def train_traffic(request: Request, algorithm: Algorithm, budget: float) -> Model:
    """`budget` is the share of harmless flows that `hybrid` may flag as anomalies."""
    rows, seed, features = traffic.load(request), request.seed, behaviour.NAMES
    stack = HoldOutStack(light_tree_stack(seed).estimators)
    greedy = GreedyClassifier(stack, validation_folds=2, n_jobs=-1, random_state=seed)
    try:
        greedy.fit(np.ascontiguousarray(rows.table.matrix(features).T), rows.targets, rows.groups)
    except ValueError as error:
        raise ModelError(f"{algorithm} cannot learn from these rows: {error}") from None
    held_out = rows[greedy.validation_rows_]
    greedy.thresholds_ = _thresholds(greedy.validation_probabilities_, held_out)
    # With its low threshold, `normal` would take flows that a later class is sure of.
    greedy.order_ = np.append(greedy.order_[greedy.order_ != HARMLESS], HARMLESS)
    card = {
        "seed": seed,
        "command": _command(request, algorithm, budget),
        "training_rows": len(rows),
        "attack_types": rows.classes[1:],
        "held_out": rows.held_out,
        **rows.card,
        "fits": [_report(greedy, held_out)],
        **provenance(rows),
    }
    classes, vote = rows.classes, _vote_of(greedy)
    harmless = rows.table[(rows.origins == Origin.RECORDED) & (rows.targets == HARMLESS)]
    fit = Fit(features, vote, usual=baseline_values(harmless.matrix(features)))
    if algorithm is Algorithm.HYBRID:
        _log.info("fitting the novelty detector")
        fit, flagged_share = fit_with_novelty(vote, len(classes), harmless, budget, seed)
        classes = (*classes, ANOMALY)
        card |= {"false_alarm_budget": budget, "guard": {"held_out_share": flagged_share}}
    model = Model(Dataset.TRAFFIC, algorithm, "behaviour", classes, (fit,), card)
    _log.info("finding the smallest and slowest attacks that the model reports")
    return replace(model, card=card | {"limits": limits_of(model)})


def _vote_of(greedy: GreedyClassifier) -> GreedyVote:
    vote = export_vote(greedy, np.append([HARMLESS, HARMLESS], greedy.order_))
    vote.thresholds[:2] = _PREFILTER_THRESHOLD, _PLAINLY_HARMLESS
    prefilter = cast(Stack, vote.members[0]).members[0]
    return replace(vote, members=(prefilter, *vote.members[1:]), min_score=_MIN_SCORE)


def _thresholds(probabilities: Array, rows: Examples) -> Array:
    """Return the lowest thresholds that meet `_FALSE_ALARMS`, split evenly among the attacks.

    A row is normal unless its attack probability is above the threshold found for `normal`.
    """
    is_harmless, attacks = rows.targets == HARMLESS, probabilities.shape[1] - 1
    limits = [
        [
            np.quantile(1 - probabilities[subset, 0], 1 - share),
            *np.quantile(probabilities[subset, 1:], 1 - share / attacks, axis=0),
        ]
        for group in range(len(group_names(rows)))
        for origin, share in _FALSE_ALARMS.items()
        if (subset := (rows.origins == origin) & (rows.groups == group) & is_harmless).any()
    ]
    thresholds = np.max(limits, axis=0).clip(_MIN_THRESHOLD, _MAX_THRESHOLD)
    return np.append(1 - thresholds[0], thresholds[1:])


def _report(greedy: GreedyClassifier, rows: Examples) -> dict[str, Any]:
    probabilities, classes = greedy.validation_probabilities_, rows.classes
    predicted = greedy.winners(probabilities)
    predicted[probabilities[:, HARMLESS] > _PLAINLY_HARMLESS] = HARMLESS
    predicted[probabilities[:, 1:].max(axis=1) < _MIN_SCORE] = HARMLESS
    is_flagged, is_harmless = predicted != HARMLESS, rows.targets == HARMLESS

    def share(which: Array) -> float | None:
        return float(is_flagged[which].mean()) if which.any() else None

    def summarise(group: int, name: str) -> dict[str, Any]:
        in_group = np.asarray(rows.groups == group)
        recorded = in_group & is_harmless & (rows.origins == Origin.RECORDED)
        return {
            "name": name,
            "real_rows": int(recorded.sum()),
            "real_rows_flagged": int(is_flagged[recorded].sum()),
            "lookalikes_flagged": share(in_group & (rows.origins == Origin.LOOKALIKE)),
            "attacks_found": share(in_group & ~is_harmless),
        }

    return {
        "features": len(behaviour.NAMES),
        "order": [classes[index] for index in greedy.order_],
        "thresholds": dict(zip(classes, greedy.thresholds_.tolist(), strict=True)),
        "validation": measure(rows.targets, classes, predicted, classes),
        "groups": [summarise(*group) for group in enumerate(group_names(rows))],
    }


def _command(request: Request, algorithm: Algorithm, budget: float) -> str:
    """Rebuild the training command. Models are shared, so absolute paths keep only their name."""

    def short(given: str | Source) -> str:
        path = given.name if isinstance(given, Source) else given
        return Path(path).name if Path(path).is_absolute() else path

    arguments = ["nadscan", "train", "--dataset", Dataset.TRAFFIC]
    arguments += [argument for path in request.paths for argument in ("--data", short(path))]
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
        arguments += [option] if value is True else [option, str(value)] if value else []
    return shlex.join([*arguments, *request.options.as_arguments()])
