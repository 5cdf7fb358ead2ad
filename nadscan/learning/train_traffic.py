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
from nadscan.learning.card import versions
from nadscan.learning.datasets.examples import Request, sketch_of
from nadscan.learning.datasets.traffic import Origin, Rows, Traffic, for_training
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import HoldOutStack, light_tree_stack
from nadscan.learning.export import export_vote
from nadscan.learning.limits import limits_of
from nadscan.learning.metrics import measure
from nadscan.learning.names import Algorithm, Dataset
from nadscan.learning.simulate.episode import HARMLESS
from nadscan.learning.site_novelty import baseline_values, fit_novelty_detector
from nadscan.model.classifiers import GreedyVote, VoteWithNovelty
from nadscan.model.ensembles import Stack
from nadscan.model.model import ANOMALY, Fit, Model

# In each held-out network, `normal` may mistake at most these shares of the real flows and of the
# simulated lookalikes, which are far harder. So may the attack classes together.
_FALSE_ALARMS = {Origin.RECORDED: 0.001, Origin.LOOKALIKE: 0.005}
# Attacks are far rarer on a network than in the training rows, so a probability of 0.5 is never
# enough. A regression over three members' probabilities seldom exceeds the maximum.
_MIN_THRESHOLD, _MAX_THRESHOLD = 0.8, 0.97

# Nearly every flow is plainly harmless, so the vote first tests `normal` against this threshold.
_PLAINLY_HARMLESS = 0.95
# Before that, its first member alone clears the flows that it is surest of, in a third of the time.
_PREFILTER_THRESHOLD = 0.99
# Doubt that a flow is normal is not enough: some attack must be more likely than not.
_MIN_SCORE = 0.5

_log = logging.getLogger(__name__)


def train_traffic(request: Request, algorithm: Algorithm, budget: float) -> Model:
    """`budget` is the share of harmless flows that `hybrid` may flag as anomalies."""
    traffic, seed = for_training(request), request.seed
    rows, classes, features = traffic.rows, traffic.classes, behaviour.NAMES
    stack = HoldOutStack(light_tree_stack(seed).estimators)
    greedy = GreedyClassifier(stack, validation_folds=2, n_jobs=-1, random_state=seed)
    try:
        greedy.fit(
            np.ascontiguousarray(rows.features.matrix(features).T), rows.targets, rows.groups
        )
    except ValueError as error:
        raise ModelError(f"{algorithm} cannot learn from these rows: {error}") from None
    held_out = rows[greedy.validation_rows_]
    greedy.thresholds_ = _thresholds(greedy.validation_probabilities_, held_out)
    # With its low threshold, `normal` would take flows that a later class is sure of.
    greedy.order_ = np.append(greedy.order_[greedy.order_ != HARMLESS], HARMLESS)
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

    vote = _vote_of(greedy)
    is_harmless = (rows.origins == Origin.RECORDED) & (rows.targets == HARMLESS)
    harmless = rows.features[np.flatnonzero(is_harmless)]
    fit = Fit(features, vote, usual=baseline_values(harmless.matrix(features)))
    if algorithm is Algorithm.HYBRID:
        _log.info("fitting the novelty detector")
        features, classes = (*features, behaviour.PORT), (*classes, ANOMALY)
        novelty = fit_novelty_detector(harmless, features, budget, seed)
        baseline = baseline_values(harmless.matrix(features))
        baseline[-1] = next(iter(novelty.outline.usual_ports), baseline[-1])
        classifier = VoteWithNovelty(vote, novelty.outline, novelty.scorer, len(classes) - 1)
        fit = Fit(features, classifier, usual=baseline)
        card |= {"false_alarm_budget": budget, "guard": {"held_out_share": novelty.held_out_share}}
    model = Model(Dataset.TRAFFIC, algorithm, "behaviour", classes, (fit,), card)
    _log.info("finding the smallest and slowest attacks that it reports")
    return replace(model, card=card | {"limits": limits_of(model)})


def _vote_of(greedy: GreedyClassifier) -> GreedyVote:
    vote = export_vote(greedy, np.append([HARMLESS, HARMLESS], greedy.order_))
    vote.thresholds[:2] = _PREFILTER_THRESHOLD, _PLAINLY_HARMLESS
    prefilter = cast(Stack, vote.members[0]).members[0]
    return replace(vote, members=(prefilter, *vote.members[1:]), min_score=_MIN_SCORE)


def _thresholds(probabilities: Array, rows: Rows) -> Array:
    """Return the lowest thresholds that meet `_FALSE_ALARMS`, split evenly among the attacks.

    A row is normal unless its attack probability is above the threshold found for `normal`.
    """
    is_harmless, attacks = rows.targets == HARMLESS, probabilities.shape[1] - 1
    limits = [
        [
            np.quantile(1 - probabilities[subset, 0], 1 - share),
            *np.quantile(probabilities[subset, 1:], 1 - share / attacks, axis=0),
        ]
        for group in np.unique(rows.groups)
        for origin, share in _FALSE_ALARMS.items()
        if (subset := (rows.origins == origin) & (rows.groups == group) & is_harmless).any()
    ]
    thresholds = np.max(limits, axis=0).clip(_MIN_THRESHOLD, _MAX_THRESHOLD)
    return np.append(1 - thresholds[0], thresholds[1:])


def _report(greedy: GreedyClassifier, rows: Rows, traffic: Traffic) -> dict[str, Any]:
    predicted, classes = greedy.vote(greedy.validation_probabilities_), traffic.classes
    predicted[greedy.validation_probabilities_[:, HARMLESS] > _PLAINLY_HARMLESS] = HARMLESS
    predicted[greedy.validation_probabilities_[:, 1:].max(axis=1) < _MIN_SCORE] = HARMLESS
    is_flagged, is_harmless = predicted != HARMLESS, rows.targets == HARMLESS

    def share(which: Array) -> float | None:
        return float(is_flagged[which].mean()) if which.any() else None

    def summarise(name: str, in_group: Array) -> dict[str, Any]:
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
        "groups": [summarise(name, rows.groups == n) for n, name in enumerate(traffic.group_names)],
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
    return shlex.join([*arguments, *(request.options.as_arguments() if request.options else ())])
