"""Fitted estimators, turned into scorers that need no training library."""

from collections.abc import Callable
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from xgboost import XGBClassifier

from nadscan.learning.export_trees import from_forest, from_lightgbm, from_xgboost
from nadscan.learning.greedy import GreedyClassifier
from nadscan.model.greedy import GreedyVote
from nadscan.model.scorer import Scorer
from nadscan.model.stack import Stack


def export_scorer(estimator: Any) -> Scorer:
    """For a fitted binary classifier."""
    return _EXPORTERS[type(estimator)](estimator)


def export_greedy(greedy: GreedyClassifier) -> GreedyVote:
    """Its classes become their places in `classes_`."""
    return GreedyVote(
        members=tuple(export_scorer(greedy.estimators_[place]) for place in greedy.order_),
        classes=greedy.order_.astype(np.int32),
        thresholds=greedy.thresholds_[greedy.order_],
    )


def _from_stack(stack: Any) -> Stack:
    return Stack(
        members=tuple(map(export_scorer, stack.estimators_)),
        weights=stack.final_estimator_.coef_[0].astype(np.float64),
        bias=float(stack.final_estimator_.intercept_[0]),
    )


_EXPORTERS: dict[type, Callable[[Any], Scorer]] = {
    RandomForestClassifier: from_forest,
    XGBClassifier: from_xgboost,
    LGBMClassifier: from_lightgbm,
    StackingClassifier: _from_stack,
}
