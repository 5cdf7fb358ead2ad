"""A saved model, measured on labelled examples."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nadscan.errors import InputError
from nadscan.flow import Mask
from nadscan.inputs.cost_matrix import CostMatrix
from nadscan.learning.cost import USUAL_COSTS, cost_figures
from nadscan.learning.datasets.examples import Examples
from nadscan.learning.metrics import compare
from nadscan.model.model import Model
from nadscan.table import column_names


def evaluate_model(model: Model, examples: Examples, costs: CostMatrix | None) -> dict[str, Any]:
    """Without `costs`, the data set's usual matrix is used if it has these classes."""
    fit = model.fit_for(examples.table)
    fit.classify(examples.table[:1])  # Loading the compiled code is no part of the time.
    began = time.perf_counter()
    predicted = fit.classify(examples.table)[0]
    scoring_s = time.perf_counter() - began

    results = compare(examples, predicted, model.classes)
    cost = cost_figures(results, costs) if costs else None
    if not costs and examples.dataset in USUAL_COSTS:
        with suppress(InputError):
            cost = cost_figures(results, USUAL_COSTS[examples.dataset])
    return {
        "algorithm": model.algorithm,
        "features": len(column_names(fit.features)),
        **results,
        **(cost or {"total_cost": None, "cost_score": None}),
        **_by_attack_type(model, examples, predicted > 0),
        "scoring_seconds": scoring_s,
        "rows_per_second": len(examples) / scoring_s,
        "learnt_from_these_files": shares_a_file(model, examples),
    }


def _by_attack_type(model: Model, examples: Examples, is_alarm: Mask) -> dict[str, Any]:
    """A type is seen if the model learnt from rows with that label."""
    is_attack = examples.targets > 0
    found = examples.labels[is_attack & is_alarm].counts()
    seen = _listed(model.card, "attack_types") or model.classes
    types = {
        name: {"rows": rows, "recall": found.get(name, 0) / rows, "seen": name in seen}
        for name, rows in examples.labels[is_attack].counts().items()
    }
    figures: dict[str, Any] = {}
    for word, is_seen in (("seen", True), ("unseen", False)):
        names = [name for name, one in types.items() if one["seen"] == is_seen]
        rows = sum(types[name]["rows"] for name in names)
        hits = sum(found.get(name, 0) for name in names)
        figures |= {f"{word}_rows": rows, f"{word}_recall": hits / rows if rows else None}
    return figures | {"attack_types": types}


def shares_a_file(model: Model, examples: Examples) -> bool:
    def identity(source: Any) -> Any:
        return isinstance(source, Mapping) and (source.get("sha256") or source)

    learnt = list(map(identity, _listed(model.card, "sources")))
    return any(identity(source) in learnt for source in examples.sources)


def first_fair_row(models: Sequence[Model], examples: Examples) -> int:
    """Of files that a model learnt from up to some time, only the later rows are a fair test."""
    times_us = [
        time_us
        for model in models
        if isinstance(time_us := model.card.get("held_out_from_us"), int)
        and shares_a_file(model, examples)
    ]
    if not times_us or examples.times_us is None:
        return 0
    first = int(np.searchsorted(examples.times_us, max(times_us)))
    if first == len(examples):
        raise InputError("the model learnt from all of these rows. Name later files with --data")
    return first


def _listed(card: Mapping[str, Any], key: str) -> list[Any]:
    return card[key] if isinstance(card.get(key), list) else []
