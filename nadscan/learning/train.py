"""From labelled examples to a finished model."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from nadscan import __version__
from nadscan.errors import InputError
from nadscan.flow import Array
from nadscan.learning.algorithms import Settings, build
from nadscan.learning.datasets.examples import Examples
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.guard import NoveltyGuard
from nadscan.learning.estimators.sampling import rare_classes_whole
from nadscan.learning.estimators.search import Tuned
from nadscan.learning.export import export_classifier, export_scorer
from nadscan.learning.metrics import compare
from nadscan.learning.names import DEFAULT_SAMPLE_ROWS, Algorithm
from nadscan.model.model import ANOMALY, ATTACK, NORMAL, Fit, Model
from nadscan.table import Category, Table, column_names

_FEWEST_NORMAL_ROWS, _FEWEST_ATTACK_ROWS = 100, 20
_FEWEST_CLASS_ROWS = 6  # Enough for every fold within a fold to hold one.
_MOST_WORDS = 100  # Of one category, the commonest.
_MOST_ROWS_SIDE_BY_SIDE = 1_000_000  # Beyond this, fits take turns so as to share the memory.
_LIBRARIES = ("numpy", "sklearn", "xgboost", "lightgbm")


def train_model(
    examples: Examples,
    algorithm: Algorithm,
    settings: Settings,
    sample_rows: int = DEFAULT_SAMPLE_ROWS,
) -> Model:
    learnt, held_out = examples[: examples.first_held_out], examples[examples.first_held_out :]
    learnt = learnt[rare_classes_whole(learnt.targets, sample_rows, settings.seed)]
    learnt, classes, targets = _teachable(learnt, algorithm)
    if algorithm is Algorithm.HYBRID:
        classes = tuple(dict.fromkeys([*classes, ANOMALY]))

    def fit_on(columns: Sequence[str]) -> tuple[Fit, dict[str, Any]]:
        fit, choices = _fit(learnt.table, columns, targets, classes, algorithm, settings)
        results = compare(held_out, fit.classify(held_out.table)[0], classes)
        return fit, {"features": len(column_names(fit.features)), **choices, "validation": results}

    # A search has processes of its own.
    side_by_side = len(learnt) <= _MOST_ROWS_SIDE_BY_SIDE and not settings.tune
    in_threads = Parallel(-1 if side_by_side else 1, prefer="threads")
    fits, reports = zip(*in_threads(map(delayed(fit_on), examples.column_sets)), strict=True)
    card = {
        "seed": settings.seed,
        "training_rows": len(learnt),
        "attack_types": list(learnt.labels[learnt.targets > 0].counts()),
        "held_out": examples.held_out,
        **examples.card,
        "fits": reports,
        "versions": versions(),
        "sources": examples.sources,
    }
    if algorithm is Algorithm.HYBRID:
        card["false_alarm_budget"] = settings.false_alarm_budget
    return Model(examples.dataset, algorithm, examples.schema, classes, fits, card)


def versions() -> dict[str, str]:
    return {"nadscan": __version__} | {name: import_module(name).__version__ for name in _LIBRARIES}


def _teachable(rows: Examples, algorithm: Algorithm) -> tuple[Examples, tuple[str, ...], Array]:
    """The rows that can be learnt from, the model's classes, and each row's place among those."""
    counts = np.bincount(rows.targets, minlength=len(rows.classes))
    kept = np.flatnonzero(counts >= (_FEWEST_CLASS_ROWS if algorithm.names_classes else 0))
    attacks = counts[kept[kept > 0]].sum()
    if counts[0] < _FEWEST_NORMAL_ROWS or attacks < _FEWEST_ATTACK_ROWS:
        raise InputError(
            f"training needs {_FEWEST_NORMAL_ROWS} normal rows and {_FEWEST_ATTACK_ROWS} attacks, "
            f"but with {rows.held_out} held out there are {counts[0]:,} and {attacks:,}"
        )
    if not algorithm.names_classes:
        return rows, (NORMAL, ATTACK), np.sign(rows.targets)
    rows = rows[np.isin(rows.targets, kept)]
    return rows, tuple(rows.classes[place] for place in kept), np.searchsorted(kept, rows.targets)


def features_of(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """One for each column that holds any number, and one for each word of the others."""
    features = []
    for name in columns:
        column = table.columns[name]
        if isinstance(column, Category):
            counts = column.counts()
            commonest = sorted(counts, key=lambda word: -counts[word])[:_MOST_WORDS]
            features += [f"{name}={word}" for word in sorted(commonest)]
        elif not np.isnan(column).all():
            features.append(name)
    return tuple(features)


def one_hot_places(features: Sequence[str]) -> list[int]:
    return [place for place, feature in enumerate(features) if "=" in feature]


def _fit(
    table: Table,
    columns: Sequence[str],
    targets: Array,
    classes: tuple[str, ...],
    algorithm: Algorithm,
    settings: Settings,
) -> tuple[Fit, dict[str, Any]]:
    features = features_of(table, columns)
    rows = np.empty((len(table), len(features)), np.float32)
    stand_ins = np.empty(len(features), np.float32)
    for place, feature in enumerate(features):
        (values,) = table.matrix([feature])
        known = ~np.isnan(values)
        of_normal = values[known & (targets == 0)]
        stand_ins[place] = np.median(of_normal) if len(of_normal) else 0
        rows[:, place] = np.where(known, values, stand_ins[place])

    anomaly = classes.index(ANOMALY) if ANOMALY in classes else None
    estimator = build(algorithm, settings, one_hot_places(features), anomaly).fit(rows, targets)
    familiar = NoveltyGuard(256, false_alarm_rate=0.01, random_state=settings.seed).fit(rows)
    fit = Fit(features, export_classifier(estimator), stand_ins, export_scorer(familiar))
    return fit, _choices(estimator, classes)


def _choices(estimator: Any, classes: tuple[str, ...]) -> dict[str, Any]:
    """What training decided for itself."""
    choices: dict[str, Any] = {}
    for part in _fitted_parts(estimator):
        if isinstance(part, Tuned):
            best = {name.rpartition("__")[2]: value for name, value in part.best_params_.items()}
            choices.setdefault("tuned", []).append(best)
        elif isinstance(part, GreedyClassifier):
            choices["order"] = [classes[place] for place in part.order_]
            choices["with_lightgbm"] = [classes[place] for place in np.flatnonzero(part.choices_)]
    return choices


def _fitted_parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    if hasattr(estimator, "steps"):
        yield from _fitted_parts(estimator[-1])
    elif not isinstance(estimator, GreedyClassifier):
        inner = vars(estimator)
        wrapped = [inner[name] for name in ("estimator_", "greedy_") if name in inner]
        for part in wrapped + inner.get("estimators_", []):
            yield from _fitted_parts(part)
