"""Train a model from a data set."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from nadscan.core.errors import InputError, ModelError
from nadscan.core.flow import Array, Mask
from nadscan.core.table import Category, Table, column_names
from nadscan.learning.algorithms import Settings, build
from nadscan.learning.card import choices_of, provenance
from nadscan.learning.datasets import load_examples
from nadscan.learning.datasets.examples import Examples, Request
from nadscan.learning.estimators.hybrid import NoveltyGuard
from nadscan.learning.estimators.sampling import rare_classes_whole
from nadscan.learning.export import export_classifier, export_scorer
from nadscan.learning.metrics import measure
from nadscan.learning.names import Algorithm, Dataset, is_fixed_recipe
from nadscan.learning.train_traffic import train_traffic
from nadscan.model.model import ANOMALY, ATTACK, NORMAL, Fit, Model

_MIN_NORMAL_ROWS, _MIN_ATTACK_ROWS = 100, 20
_MIN_CLASS_ROWS = 6  # This leaves a row of the class in every fold of the nested validation.
# Each job copies its folds. Beyond this many values, only two run at once, however many cores.
_MAX_VALUES_FOR_ALL_CORES = 25_000_000
_MIN_SHARE = 0.02
_MAX_CATEGORIES = 100  # Only the commonest values of a categorical column become features.

_log = logging.getLogger(__name__)


def train(dataset: Dataset, algorithm: Algorithm, request: Request, settings: Settings) -> Model:
    if is_fixed_recipe(dataset, algorithm):
        return train_traffic(request, algorithm, settings.false_alarm_budget)
    build(algorithm, settings, [], None)  # Fail on a missing library before reading the data.
    return train_model(load_examples(dataset, request), algorithm, settings)


def train_model(examples: Examples, algorithm: Algorithm, settings: Settings) -> Model:
    earlier, held_out = examples[: examples.first_held_out], examples[examples.first_held_out :]
    learnt = earlier[_rows_to_learn(earlier, algorithm, settings)]
    present = np.unique(learnt.targets)
    classes: tuple[str, ...] = (NORMAL, ATTACK)
    targets = np.sign(learnt.targets)
    if algorithm.names_classes:
        names = [examples.classes[index] for index in present]
        classes = tuple(dict.fromkeys(names + [ANOMALY] * (algorithm is Algorithm.HYBRID)))
        targets = np.searchsorted(present, learnt.targets)

    feature_sets = [features_of(learnt.table, columns) for columns in examples.column_sets]
    if algorithm is Algorithm.GREEDY:
        feature_sets = [_without_rare_values(one, learnt.table, targets) for one in feature_sets]
    is_large = len(learnt) * len(feature_sets[0]) > _MAX_VALUES_FOR_ALL_CORES
    settings = replace(settings, jobs=2) if is_large else settings

    def fit_on(features: tuple[str, ...]) -> tuple[Fit, dict[str, Any]]:
        count = len(column_names(features))
        _log.info(f"fitting {algorithm} on {len(learnt):,} rows of {count} features")
        rows, imputed = imputed_rows(learnt.table, features, targets == 0)
        anomaly = classes.index(ANOMALY) if ANOMALY in classes else None
        # The fits run side by side, and the first takes longest, so only it logs the time left.
        own = replace(settings, logs_steps=features is feature_sets[0])
        estimator = build(algorithm, own, one_hot_columns(features), anomaly)
        try:
            estimator.fit(rows, targets)
        except ValueError as error:
            raise ModelError(f"{algorithm} cannot learn from these rows: {error}") from None
        novelty = NoveltyGuard(256, false_alarm_rate=0.01, random_state=settings.seed).fit(rows)
        fit = Fit(features, export_classifier(estimator), imputed, export_scorer(novelty))
        predicted = fit.classify(held_out.table)[0]
        results = measure(held_out.targets, held_out.classes, predicted, classes)
        return fit, {"features": count, **choices_of(estimator, classes), "validation": results}

    # A grid search starts its own processes.
    in_threads = Parallel(1 if is_large or settings.tune else settings.jobs, prefer="threads")
    # Matrix products round differently on more threads, and scikit-learn changes the thread count
    # for the whole process as it runs. With the count fixed at one, no fit can affect another.
    with threadpool_limits(1, "blas"):
        fits, reports = zip(*in_threads(map(delayed(fit_on), feature_sets)), strict=True)
    card = {
        "seed": settings.seed,
        "training_rows": len(learnt),
        "attack_types": list(learnt.attack_types[learnt.targets > 0].counts()),
        "held_out": examples.held_out,
        "not_learnt": _absent_classes(examples, present),
        "not_validated": _absent_classes(examples, held_out.targets),
        **examples.card,
        "fits": reports,
        **provenance(earlier),
    }
    if algorithm is Algorithm.HYBRID:
        card["false_alarm_budget"] = settings.false_alarm_budget
    return Model(examples.dataset, algorithm, examples.schema, classes, fits, card)


def _rows_to_learn(rows: Examples, algorithm: Algorithm, settings: Settings) -> Array:
    counts = np.bincount(rows.targets, minlength=len(rows.classes))
    is_enough = counts >= (_MIN_CLASS_ROWS if algorithm.names_classes else 0)
    attacks = np.sum(counts[1:] * is_enough[1:])
    if counts[0] < _MIN_NORMAL_ROWS or attacks < _MIN_ATTACK_ROWS:
        raise InputError(
            f"training needs {_MIN_NORMAL_ROWS} normal rows and {_MIN_ATTACK_ROWS} attacks, "
            f"but with {rows.held_out} held out there are {counts[0]:,} and {attacks:,}"
        )
    sample = rare_classes_whole(rows.targets, settings.sample_rows, settings.seed)
    return np.asarray(sample[is_enough[rows.targets[sample]]])


def _absent_classes(examples: Examples, targets: Array) -> list[str]:
    return [examples.classes[index] for index in np.setdiff1d(examples.targets, targets)]


def features_of(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """Name a feature for each numeric column that has values, and for each category of the rest."""
    features = []
    for name in columns:
        column = table.columns[name]
        if isinstance(column, Category):
            counts = column.counts()
            commonest = sorted(counts, key=lambda value: -counts[value])[:_MAX_CATEGORIES]
            features += [f"{name}={value}" for value in sorted(commonest)]
        elif not np.isnan(column).all():
            features.append(name)
    return tuple(features)


def _without_rare_values(features: Sequence[str], table: Table, targets: Array) -> tuple[str, ...]:
    """Drop the one-hot features that are rare in every class. They cost time and tell little."""
    min_rows = _MIN_SHARE * np.bincount(targets)

    def is_common(feature: str) -> bool:
        return any(np.bincount(targets, table.matrix([feature])[0] > 0) >= min_rows)

    return tuple(one for one in features if "=" not in one or is_common(one))


def one_hot_columns(features: Sequence[str]) -> list[int]:
    return [index for index, feature in enumerate(features) if "=" in feature]


def imputed_rows(table: Table, features: Sequence[str], is_normal: Mask) -> tuple[Array, Array]:
    """Return the rows with unknown values imputed, and the imputed values: normal rows' medians."""
    rows = np.empty((len(table), len(features)), np.float32)
    imputed = np.empty(len(features), np.float32)
    for index, feature in enumerate(features):
        (values,) = table.matrix([feature])
        known = ~np.isnan(values)
        normal_values = values[known & is_normal]
        imputed[index] = np.median(normal_values) if len(normal_values) else 0
        rows[:, index] = np.where(known, values, imputed[index])
    return rows, imputed
