"""Each library's fitted binary trees, rewritten in the one form that `model.trees` walks."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.trees import LEAF, Trees


@dataclass(frozen=True)
class _Tree:
    """As `Trees`, for one tree. A negative `left` marks a leaf."""

    feature: Any
    threshold: Array
    left: Any
    right: Any
    missing_left: Any
    value: Any


def from_forest(forest: Any) -> Trees:
    count = len(forest.estimators_)
    trees = _scikit_learn_trees(forest, lambda tree: tree.value[:, 0, 1] / count)
    return _joined(trees, bias=0.0, is_margin=False)


def from_isolation_forest(forest: Any) -> Trees:
    # Its measure is 2 to the power of minus the mean depth, in units of the usual depth. The log
    # of that over its limit is a sum over the trees, and so a margin.
    per_level = -np.log(2) / (len(forest.estimators_) * _usual_depth(forest.max_samples_))

    def values(tree: Any) -> Any:
        return per_level * (tree.compute_node_depths() - 1 + _usual_depth(tree.n_node_samples))

    bias = -float(np.log(-forest.offset_))
    return _joined(_scikit_learn_trees(forest, values), bias, is_margin=True)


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


def _usual_depth(rows: Any) -> Array:
    """Of a random tree over this many rows."""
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
    return _joined(trees, bias=float(np.log(prior / (1 - prior))), is_margin=True)


def from_lightgbm(classifier: Any) -> Trees:
    dumped = classifier.booster_.dump_model()["tree_info"]
    return _joined([_lightgbm_tree(tree["tree_structure"]) for tree in dumped], 0.0, is_margin=True)


def _lightgbm_tree(root: dict[str, Any]) -> _Tree:
    nodes, rows = [root], []
    for node in nodes:  # Breadth first: the list grows as it is read.
        if "leaf_value" in node:
            rows.append((LEAF, 0.0, LEAF, LEAF, False, node["leaf_value"]))
            continue
        # A split on a feature that was never missing in training takes NaN for zero.
        saw_missing = node["missing_type"] == "NaN"
        missing_left = node["default_left"] if saw_missing else node["threshold"] >= 0
        left = len(nodes)
        rows.append((node["split_feature"], node["threshold"], left, left + 1, missing_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    feature, threshold, *rest = zip(*rows, strict=True)
    return _Tree(feature, _rounded_down(np.array(threshold)), *rest)


def _rounded_down(thresholds: Array) -> Array:
    """The largest float32 not above each, which divides float32 values in just the same way."""
    limit = np.finfo(np.float32).max
    nearest = thresholds.clip(-limit, limit).astype(np.float32)
    too_high = nearest > thresholds
    nearest[too_high] = np.nextafter(nearest[too_high], np.float32(-np.inf))
    return np.asarray(nearest)


def _joined(trees: list[_Tree], bias: float, is_margin: bool) -> Trees:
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
