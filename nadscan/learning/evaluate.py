"""Measure a saved model on labelled examples."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import Mask
from nadscan.core.table import column_names
from nadscan.learning.cost import DEFAULT_COSTS, CostMatrix, cost_figures
from nadscan.learning.datasets.examples import Examples, share_in
from nadscan.learning.datasets.traffic import Origin
from nadscan.learning.metrics import measure
from nadscan.model.classifiers import VoteWithNovelty
from nadscan.model.drift import Drift
from nadscan.model.model import Model

# Disjoint splits of a data set share some duplicate rows, so only a larger overlap shows that the
# model learnt from this file, or from this time range of it.
_OVERLAP_LIMIT, _SPAN_OVERLAP_LIMIT = 0.7, 0.15


def evaluate_model(model: Model, examples: Examples, costs: CostMatrix | None) -> dict[str, Any]:
    """Without `costs`, use the data set's default matrix if it covers these classes."""
    fit, drift = model.fit_for(examples.table), Drift()
    fit.classify(examples.table[:1])  # Load the compiled code before the timing starts.
    began = time.perf_counter()
    predicted = fit.classify(examples.table)[0]
    scoring_s = time.perf_counter() - began
    drift.add(model, examples.table)

    fingerprints = examples.fingerprints
    if examples.origins is not None:
        is_simulated = examples.origins != Origin.RECORDED
        fingerprints = fingerprints[~is_simulated]
        if isinstance(fit.classifier, VoteWithNovelty):  # Any simulated row would be novel.
            predicted[is_simulated & (predicted == fit.classifier.guard_class)] = 0

    results = measure(examples.targets, examples.classes, predicted, model.classes)
    cost = cost_figures(results, costs) if costs else None
    if not costs and examples.dataset in DEFAULT_COSTS:
        with suppress(InputError):
            cost = cost_figures(results, DEFAULT_COSTS[examples.dataset])
    learnt_share = share_in(model.card.get("fingerprints"), fingerprints)
    return {
        "algorithm": model.algorithm,
        "features": len(column_names(fit.features)),
        **results,
        **(cost or {"total_cost": None, "cost_score": None}),
        **_by_attack_type(model, examples, predicted > 0),
        "scoring_seconds": scoring_s,
        "rows_per_second": len(examples) / scoring_s,
        "learnt_share": learnt_share,
        "learnt_from_this_data": (learnt_share or 0) >= _OVERLAP_LIMIT,
        **drift.figures(),
    }


def _by_attack_type(model: Model, examples: Examples, is_alarm: Mask) -> dict[str, Any]:
    """Compute recall by attack type. `seen` is None if the training labels named no types."""
    is_attack, seen = examples.targets > 0, model.card.get("attack_types")
    found = examples.attack_types[is_attack & is_alarm].counts()
    is_comparable = seen and isinstance(seen, list) and model.dataset == examples.dataset
    counts = examples.attack_types[is_attack].counts()
    was_seen = {name: name in (seen or ()) if is_comparable else None for name in counts}
    figures: dict[str, Any] = {}
    for prefix, is_seen in (("seen", True), ("unseen", False)):
        names = [name for name in counts if was_seen[name] is is_seen]
        rows, hits = sum(counts[name] for name in names), sum(found.get(name, 0) for name in names)
        figures |= {f"{prefix}_rows": rows, f"{prefix}_recall": hits / rows if rows else None}
    figures["attack_types"] = {
        name: {"rows": rows, "recall": found.get(name, 0) / rows, "seen": was_seen[name]}
        for name, rows in counts.items()
    }
    return figures


def fair_rows(models: Sequence[Model], examples: Examples) -> Mask:
    """Exclude each model's training time range, if its rows here are the ones that it learnt."""
    is_fair = np.ones(len(examples), np.bool_)
    for model in models:
        match model.card.get("learnt_span_us"), examples.times_us:
            case [int(first_us), int(last_us)], np.ndarray() as times_us:
                within = (first_us <= times_us) & (times_us <= last_us)
                share = share_in(model.card.get("fingerprints"), examples.fingerprints[within])
                if share is None or share >= _SPAN_OVERLAP_LIMIT:
                    is_fair &= ~within
    if not is_fair.any():
        raise InputError("the model learnt from all of these rows. Name later files with --data")
    return is_fair
