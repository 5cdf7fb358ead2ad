"""Collect what a model's card says about its training: versions, sources and fitted choices."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import compress
from typing import Any

from nadscan.learning.datasets.examples import Examples, sketch_of
from nadscan.learning.estimators.greedy import OrderedVote
from nadscan.learning.estimators.wrappers import Tuned

_LIBRARIES = ("nadscan", "numpy", "sklearn", "xgboost", "lightgbm")


def provenance(learnt: Examples) -> dict[str, Any]:
    versions = {name: import_module(name).__version__ for name in _LIBRARIES}
    sketch = sketch_of(learnt.fingerprints)
    return {"versions": versions, "sources": learnt.sources, "fingerprints": sketch}


def choices_of(estimator: Any, classes: Sequence[str]) -> dict[str, Any]:
    """Return what fitting chose: tuned parameters, and the order and winners of sub-models."""
    choices: dict[str, Any] = {}
    for part in _fitted_parts(estimator):
        if isinstance(part, Tuned):
            best = {name.rpartition("__")[2]: value for name, value in part.best_params_.items()}
            choices.setdefault("tuned", []).append(best)
        elif isinstance(part, OrderedVote):
            choices["order"] = [classes[index] for index in part.order_]
            choices["won_by_a_rival"] = list(compress(classes, getattr(part, "choices_", ())))
    return choices


def _fitted_parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    if hasattr(estimator, "steps"):
        yield from _fitted_parts(estimator[-1])
    elif not isinstance(estimator, OrderedVote):
        inner = vars(estimator)
        wrapped = [inner[name] for name in ("estimator_", "greedy_") if name in inner]
        for part in wrapped + inner.get("estimators_", []):
            yield from _fitted_parts(part)
