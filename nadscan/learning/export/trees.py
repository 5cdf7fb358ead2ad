"""Export each library's fitted binary trees in the one format that `model.trees` evaluates."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.trees import LEAF, Trees


@dataclass(frozen=True)
class _Tree:
    """The fields of `Trees`, for a single tree. A negative `left` marks a leaf."""

    feature: Any
    threshold: Array
    left: Any
    right: Any
    missing_left: Any
    value: Any


def from_forest(forest: Any) -> Trees:
    count = len(forest.estimators_)
    trees = _scikit_learn_trees(forest, lambda tree: tree.value[:, 0, 1] / count)
    return _join(trees, bias=0.0, is_margin=False)


def from_isolation_forest(forest: Any) -> Trees:
    # The anomaly score is 2 ** -(mean depth / expected depth). The log of its ratio to the limit is
    # a sum over the trees, so it can be stored as a margin.
    per_level = -np.log(2) / (len(forest.estimators_) * _expected_depth(forest.max_samples_))

    def values(tree: Any) -> Any:
        return per_level * (tree.compute_node_depths() - 1 + _expected_depth(tree.n_node_samples))

    bias = -float(np.log(-forest.offset_))
    return _join(_scikit_learn_trees(forest, values), bias, is_margin=True)


def _scikit_learn_trees(forest: Any, values: Callable[[Any], Array]) -> list[_Tree]:
    return [
        _Tree(
            tree.feature,
            _rounded_down(tree.threshold),
            tree.children_left,
            tree.children_right,
            tree.missing_go_to_left,
            values(tree),
        )
        for tree in (estimator.tree_ for estimator in forest.estimators_)
    ]


def _expected_depth(rows: Any) -> Array:
    """Return the expected path length in a random tree over this many rows."""
    harmonic = np.log(np.maximum(rows - 1, 1)) + np.euler_gamma
    return np.asarray(np.where(rows > 2, 2 * harmonic - 2 * (rows - 1) / rows, rows - 1))


def from_xgboost(classifier: Any) -> Trees:
    learner = json.loads(classifier.get_booster().save_raw("json"))["learner"]
    trees = [
        _Tree(
            tree["split_indices"],
            # XGBoost tests for "less than", which is "at most the float just below".
            np.nextafter(np.array(tree["split_conditions"], np.float32), np.float32(-np.inf)),
            tree["left_children"],
            tree["right_children"],
            tree["default_left"],
            tree["split_conditions"],  # A leaf keeps its value here.
        )
        for tree in learner["gradient_booster"]["model"]["trees"]
    ]
    prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
    return _join(trees, bias=float(np.log(prior / (1 - prior))), is_margin=True)


def from_lightgbm(classifier: Any) -> Trees:
    dumped = classifier.booster_.dump_model()["tree_info"]
    return _join([_lightgbm_tree(tree["tree_structure"]) for tree in dumped], 0.0, is_margin=True)


def _lightgbm_tree(root: dict[str, Any]) -> _Tree:
    nodes, rows = [root], []
    for node in nodes:  # Breadth first: the list grows as it is read.
        if "leaf_value" in node:
            rows.append((LEAF, 0.0, LEAF, LEAF, False, node["leaf_value"]))
            continue
        # A split on a feature that was never missing in training treats NaN as zero.
        saw_missing = node["missing_type"] == "NaN"
        missing_left = node["default_left"] if saw_missing else node["threshold"] >= 0
        left = len(nodes)
        rows.append((node["split_feature"], node["threshold"], left, left + 1, missing_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    feature, threshold, *rest = zip(*rows, strict=True)
    return _Tree(feature, _rounded_down(np.array(threshold)), *rest)


def _rounded_down(thresholds: Array) -> Array:
    """Round each threshold down to a float32, which splits float32 values in the same way."""
    limit = np.finfo(np.float32).max
    nearest = thresholds.clip(-limit, limit).astype(np.float32)
    too_high = nearest > thresholds
    nearest[too_high] = np.nextafter(nearest[too_high], np.float32(-np.inf))
    return np.asarray(nearest)


def _join(trees: list[_Tree], bias: float, is_margin: bool) -> Trees:
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def column(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_leaf, offsets = column("left") < 0, np.repeat(roots, sizes)
    return Trees(
        roots=roots.astype(np.int32),
        feature=np.where(is_leaf, LEAF, column("feature")).astype(np.int32),
        threshold=np.where(is_leaf, 0, column("threshold")).astype(np.float32),
        left=np.where(is_leaf, LEAF, column("left") + offsets).astype(np.int32),
        right=np.where(is_leaf, LEAF, column("right") + offsets).astype(np.int32),
        missing_left=column("missing_left").astype(np.bool_),
        value=np.where(is_leaf, column("value"), 0).astype(np.float64),
        bias=bias,
        is_margin=is_margin,
    )
