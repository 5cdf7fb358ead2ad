"""Export each library's fitted binary trees in the one format that `model.trees` evaluates."""

import json
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.trees import LEAF, Trees

# A tree's `feature`, `threshold`, `left`, `right`, `missing_left` and `value`, as in `Trees`. A
# negative `left` marks a leaf.
_Tree = tuple[Any, ...]


def from_forest(forest: Any) -> Trees:
    fitted = [estimator.tree_ for estimator in forest.estimators_]
    trees = [_scikit_learn_tree(tree, tree.value[:, 0, 1] / len(fitted)) for tree in fitted]
    return _join(trees, bias=0.0, is_margin=False)


def from_isolation_forest(forest: Any) -> Trees:
    # The anomaly score is 2 ** -(mean depth / expected depth). The log of its ratio to the limit is
    # a sum over the trees, so it can be stored as a margin.
    per_level = -np.log(2) / (len(forest.estimators_) * _expected_depth(forest.max_samples_))

    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        depths = tree.compute_node_depths() - 1 + _expected_depth(tree.n_node_samples)
        trees.append(_scikit_learn_tree(tree, per_level * depths))
    return _join(trees, bias=-float(np.log(-forest.offset_)), is_margin=True)


def _scikit_learn_tree(tree: Any, values: Array) -> _Tree:
    children = tree.children_left, tree.children_right
    return tree.feature, _rounded_down(tree.threshold), *children, tree.missing_go_to_left, values


def _expected_depth(rows: Any) -> Array:
    """Return the expected path length in a random tree over this many rows."""
    harmonic = np.log(np.maximum(rows - 1, 1)) + np.euler_gamma
    return np.asarray(np.where(rows > 2, 2 * harmonic - 2 * (rows - 1) / rows, rows - 1))


def from_xgboost(classifier: Any) -> Trees:
    learner, trees = json.loads(classifier.get_booster().save_raw("json"))["learner"], []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        conditions = tree["split_conditions"]  # A leaf keeps its value here.
        # XGBoost tests for "less than", which is "at most the float just below".
        thresholds = np.nextafter(np.array(conditions, np.float32), np.float32(-np.inf))
        children = tree["left_children"], tree["right_children"]
        trees.append(
            (tree["split_indices"], thresholds, *children, tree["default_left"], conditions)
        )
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
    return feature, _rounded_down(np.array(threshold)), *rest


def _rounded_down(thresholds: Array) -> Array:
    """Round each threshold down to a float32, which splits float32 values in the same way."""
    limit = np.finfo(np.float32).max
    nearest = thresholds.clip(-limit, limit).astype(np.float32)
    too_high = nearest > thresholds
    nearest[too_high] = np.nextafter(nearest[too_high], np.float32(-np.inf))
    return np.asarray(nearest)


def _join(trees: list[_Tree], bias: float, is_margin: bool) -> Trees:
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    columns = map(np.concatenate, zip(*trees, strict=True))
    feature, threshold, left, right, missing_left, value = columns
    is_leaf, offsets = left < 0, np.repeat(roots, sizes)
    return Trees(
        roots=roots.astype(np.int32),
        feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
        threshold=np.where(is_leaf, 0, threshold).astype(np.float32),
        left=np.where(is_leaf, LEAF, left + offsets).astype(np.int32),
        right=np.where(is_leaf, LEAF, right + offsets).astype(np.int32),
        missing_left=missing_left.astype(np.bool_),
        value=np.where(is_leaf, value, 0).astype(np.float64),
        bias=bias,
        is_margin=is_margin,
    )
