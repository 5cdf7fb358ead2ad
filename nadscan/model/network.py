"""Layers of matrix products. One layer is a linear model, and several are a neural network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.scorer import logistic, require, require_numbers


def _lstm_step(gates: Array) -> Array:
    """An LSTM's first step. Its memory starts empty, so the forget gate has no effect."""
    entry, _, candidate, way_out = np.split(gates, 4)
    return np.asarray(logistic(way_out) * np.tanh(logistic(entry) * np.tanh(candidate)))


# Each with the number of sums that it takes for one output.
_ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "relu": (lambda sums: np.maximum(sums, 0), 1),
    "logistic": (logistic, 1),
    "lstm": (_lstm_step, 4),
}


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Array  # One line for each sum.
    biases: Array
    activation: str


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    def scores(self, columns: Array, rows: Array) -> Array:
        values = columns.take(rows, axis=1)
        for layer in self.layers:
            activate, _ = _ACTIVATIONS[layer.activation]
            values = activate(layer.weights @ values + layer.biases[:, None])
        return np.asarray(values[0])

    def check(self, feature_count: int) -> None:
        width = feature_count
        for layer in self.layers:
            require_numbers(layer.weights, np.float64, "weights", None, width)
            require_numbers(layer.biases, np.float64, "biases", len(layer.weights))
            require(layer.activation in _ACTIVATIONS, "a layer's activation is unknown")
            width, rest = divmod(len(layer.weights), _ACTIVATIONS[layer.activation][1])
            require(not rest, "a layer's gates differ in size")
        ends_well = self.layers and self.layers[-1].activation == "logistic"
        require(ends_well and width == 1, "the last layer does not give one score")
