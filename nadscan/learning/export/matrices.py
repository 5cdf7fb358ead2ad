"""Export linear, kernel, neighbour and neural models as the arrays that their scorers hold."""

from typing import Any

import numpy as np

from nadscan.model.distances import Centres, KernelMachine, LocalOutlier, Mahalanobis, Neighbours
from nadscan.model.ensembles import Scaled
from nadscan.model.network import Layer, Network


def from_regression(regression: Any) -> Network:
    weights, biases = regression.coef_.astype(np.float64), regression.intercept_.astype(np.float64)
    return Network((Layer(weights, biases, "logistic"),))


def from_neural(classifier: Any) -> Network:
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


def from_svm(svm: Any) -> KernelMachine:
    return KernelMachine(
        vectors=svm.support_vectors_.astype(np.float32),
        weights=svm.dual_coef_[0],
        gamma=float(svm.gamma),
        threshold=-float(svm.intercept_[0]),
        is_one_class=hasattr(svm, "offset_"),
    )


# scikit-learn has no public name for the rows that its neighbour models keep.
def from_neighbours(knn: Any) -> Neighbours:
    return Neighbours(knn._fit_X.astype(np.float32), knn._y == 1, int(knn.n_neighbors))


def from_local_outlier(detector: Any) -> LocalOutlier:
    return LocalOutlier(
        points=detector._fit_X.astype(np.float32),
        reaches=detector._distances_fit_X_[:, -1].astype(np.float64),
        densities=detector._lrd.astype(np.float64),
        count=int(detector.n_neighbors_),
        limit=-float(detector.offset_),
    )


def from_envelope(detector: Any) -> Mahalanobis:
    return Mahalanobis(detector.location_, detector.precision_, -float(detector.offset_))


def from_guard(guard: Any) -> Scaled:
    count = guard.n_features_in_
    return Scaled(
        member=Centres(guard.centres_, -float(guard.offset_)),
        features=np.arange(count, dtype=np.int32),
        takes_log=True,
        factors=np.ones(count, np.float32),
        offsets=np.zeros(count, np.float32),
    )
