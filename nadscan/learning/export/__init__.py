"""Convert fitted estimators into scorers that need no training library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nadscan.learning.estimators.greedy import OrderedVote
from nadscan.learning.estimators.hybrid import HybridClassifier
from nadscan.learning.estimators.wrappers import untuned
from nadscan.learning.export import trees
from nadscan.model.classifiers import Binary, GreedyVote, Hybrid
from nadscan.model.distances import Centres, KernelMachine, LocalOutlier, Mahalanobis, Neighbours
from nadscan.model.ensembles import Layer, Network, Scaled, Stack, Vote
from nadscan.model.scorer import BOUNDARY, Classifier, Scorer


def export_classifier(estimator: Any) -> Classifier:
    """The exported classifier predicts indices into the estimator's `classes_`."""
    estimator = untuned(estimator)
    if isinstance(estimator, OrderedVote):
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


def export_vote(greedy: OrderedVote, order: Any) -> GreedyVote:
    """Export a vote among the sub-models whose indices are in `order`."""
    members = tuple(export_scorer(greedy.estimators_[index]) for index in order)
    return GreedyVote(members, order.astype(np.int32), greedy.thresholds_[order])


def export_scorer(estimator: Any) -> Scorer:
    """Export a fitted binary classifier or outlier detector."""
    return _EXPORTERS[type(estimator).__name__](estimator)


def _members(ensemble: Any) -> tuple[Scorer, ...]:
    return tuple(map(export_scorer, ensemble.estimators_))


def _from_stacking(stack: Any) -> Stack:
    regression = stack.final_estimator_
    weights = regression.coef_[0].astype(np.float64)
    return Stack(_members(stack), weights, float(regression.intercept_[0]))


def _from_pipeline(pipeline: Any) -> Scaled:
    selection, estimator = pipeline
    factors, offsets = np.array([selection.scaler_.scale_, selection.scaler_.min_], np.float32)
    features = selection.features_.astype(np.int32)
    return Scaled(export_scorer(estimator), features, False, factors, offsets)


def _from_guard(guard: Any) -> Scaled:
    centres, count = Centres(guard.centres_, -float(guard.offset_)), guard.n_features_in_
    factors, offsets = np.ones(count, np.float32), np.zeros(count, np.float32)
    return Scaled(centres, np.arange(count, dtype=np.int32), True, factors, offsets)


def _from_regression(regression: Any) -> Network:
    weights, biases = regression.coef_.astype(np.float64), regression.intercept_.astype(np.float64)
    return Network((Layer(weights, biases, "logistic"),))


def _from_neural(classifier: Any) -> Network:
    """Dropout does nothing once a network is trained, and ReLU follows every inner dense layer."""
    layers = []
    for module in classifier.network_:
        if cell := getattr(module, "cell", None):
            biases = cell.bias_ih + cell.bias_hh
            layers.append(Layer(cell.weight_ih.numpy(), biases.numpy(), "lstm"))
        elif hasattr(module, "weight"):
            activation = "logistic" if module is classifier.network_[-1] else "relu"
            layers.append(Layer(module.weight.numpy(), module.bias.numpy(), activation))
    return Network(tuple(layers))


def _from_svm(svm: Any) -> KernelMachine:
    return KernelMachine(
        vectors=svm.support_vectors_.astype(np.float32),
        weights=svm.dual_coef_[0],
        gamma=float(svm.gamma),
        threshold=-float(svm.intercept_[0]),
        is_one_class=hasattr(svm, "offset_"),
    )


# scikit-learn has no public name for the rows that its neighbour models keep.
def _from_neighbours(knn: Any) -> Neighbours:
    return Neighbours(knn._fit_X.astype(np.float32), knn._y == 1, int(knn.n_neighbors))


def _from_local_outlier(detector: Any) -> LocalOutlier:
    return LocalOutlier(
        points=detector._fit_X.astype(np.float32),
        reaches=detector._distances_fit_X_[:, -1].astype(np.float64),
        densities=detector._lrd.astype(np.float64),
        count=int(detector.n_neighbors_),
        limit=-float(detector.offset_),
    )


# The keys are class names, so that the other exporters work without PyTorch.
_EXPORTERS: dict[str, Callable[[Any], Scorer]] = {
    "RandomForestClassifier": trees.from_forest,
    "XGBClassifier": trees.from_xgboost,
    "LGBMClassifier": trees.from_lightgbm,
    "IsolationForest": trees.from_isolation_forest,
    "LogisticRegression": _from_regression,
    "FullyConnectedClassifier": _from_neural,
    "LSTMClassifier": _from_neural,
    "SVC": _from_svm,
    "OneClassSVM": _from_svm,
    "KNeighborsClassifier": _from_neighbours,
    "LocalOutlierFactor": _from_local_outlier,
    "EllipticEnvelope": lambda fit: Mahalanobis(fit.location_, fit.precision_, -float(fit.offset_)),
    "NoveltyGuard": _from_guard,
    "StackingClassifier": _from_stacking,
    "HoldOutStack": lambda stack: Stack(_members(stack), stack.weights_, stack.bias_),
    "CrossFitStack": lambda stack: Stack(_members(stack), stack.weights_, stack.bias_),
    "Pipeline": _from_pipeline,
    "VoteClassifier": lambda vote: Vote(_members(vote), vote.needed),
    "OnSample": lambda wrapper: export_scorer(wrapper.estimator_),
    "Tuned": lambda wrapper: export_scorer(wrapper.estimator_),
    "OneClass": lambda wrapper: export_scorer(wrapper.detector_),
}
