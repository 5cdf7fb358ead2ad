"""Score with layers of matrix products: one for a linear model, several for a neural network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.scorer import logistic, require, require_numbers


def _lstm_step(gates: Array) -> Array:
    """An LSTM's first step. Its memory starts empty, so the forget gate has no effect."""
    input_gate, _, candidate, output_gate = np.split(gates, 4)
    return np.asarray(logistic(output_gate) * np.tanh(logistic(input_gate) * np.tanh(candidate)))


# Each activation function, and the number of sums that it takes for one output.
_ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "relu": (lambda sums: np.maximum(sums, 0), 1),
    "logistic": (logistic, 1),
    "lstm": (_lstm_step, 4),
}


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Array  # One row for each sum.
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
        is_logistic = self.layers and self.layers[-1].activation == "logistic"
        require(is_logistic and width == 1, "the last layer does not give one score")
