"""Convert fitted estimators into scorers that need no training library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.hybrid import HybridClassifier
from nadscan.learning.estimators.search import untuned
from nadscan.learning.export import matrices, trees
from nadscan.model.classifiers import Binary, GreedyVote, Hybrid
from nadscan.model.ensembles import Scaled, Stack, Vote
from nadscan.model.scorer import BOUNDARY, Classifier, Scorer


def export_classifier(estimator: Any) -> Classifier:
    """The exported classifier predicts indices into the estimator's `classes_`."""
    estimator = untuned(estimator)
    if isinstance(estimator, GreedyClassifier):
        return export_vote(estimator, estimator.order_)
    if isinstance(estimator, HybridClassifier):
        greedy = untuned(estimator.greedy_)
        return Hybrid(
            normal=export_scorer(greedy.estimators_[0]),
            threshold=estimator.threshold_,
            attacks=export_vote(greedy, greedy.order_[greedy.order_ != 0]),
            guard=export_scorer(estimator.guard_),
            guard_class=int(estimator.anomaly_label),
        )
    return Binary(export_scorer(estimator), BOUNDARY)


def export_scorer(estimator: Any) -> Scorer:
    """Export a fitted binary classifier or outlier detector."""
    return _EXPORTERS[type(estimator).__name__](estimator)


def export_vote(greedy: GreedyClassifier, order: Any) -> GreedyVote:
    """Export a vote among the sub-models whose indices are in `order`."""
    return GreedyVote(
        members=tuple(export_scorer(greedy.estimators_[index]) for index in order),
        classes=order.astype(np.int32),
        thresholds=greedy.thresholds_[order],
    )


def _from_stack(stack: Any) -> Stack:
    return Stack(
        members=tuple(map(export_scorer, stack.estimators_)),
        weights=stack.final_estimator_.coef_[0].astype(np.float64),
        bias=float(stack.final_estimator_.intercept_[0]),
    )


def _from_pipeline(pipeline: Any) -> Scaled:
    selection, estimator = pipeline
    return Scaled(
        member=export_scorer(estimator),
        features=selection.features_.astype(np.int32),
        takes_log=False,
        factors=selection.scaler_.scale_.astype(np.float32),
        offsets=selection.scaler_.min_.astype(np.float32),
    )


# The keys are class names, so that the other exporters work without PyTorch.
_EXPORTERS: dict[str, Callable[[Any], Scorer]] = {
    "RandomForestClassifier": trees.from_forest,
    "XGBClassifier": trees.from_xgboost,
    "LGBMClassifier": trees.from_lightgbm,
    "IsolationForest": trees.from_isolation_forest,
    "LogisticRegression": matrices.from_regression,
    "FullyConnectedClassifier": matrices.from_neural,
    "LSTMClassifier": matrices.from_neural,
    "SVC": matrices.from_svm,
    "OneClassSVM": matrices.from_svm,
    "KNeighborsClassifier": matrices.from_neighbours,
    "LocalOutlierFactor": matrices.from_local_outlier,
    "EllipticEnvelope": matrices.from_envelope,
    "NoveltyGuard": matrices.from_guard,
    "StackingClassifier": _from_stack,
    "HoldOutStack": _from_stack,
    "CrossFitStack": lambda s: Stack(tuple(map(export_scorer, s.estimators_)), s.weights_, s.bias_),
    "Pipeline": _from_pipeline,
    "VoteClassifier": lambda vote: Vote(tuple(map(export_scorer, vote.estimators_)), vote.needed),
    "OnSample": lambda wrapper: export_scorer(wrapper.estimator_),
    "Tuned": lambda wrapper: export_scorer(wrapper.estimator_),
    "OneClass": lambda wrapper: export_scorer(wrapper.detector_),
}
