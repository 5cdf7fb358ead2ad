"""Scorers that are built of parts: stacks, votes, scaled inputs and layers of a network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.model.scorer import (
    Scorer,
    logistic,
    require,
    require_array,
    require_features,
    require_numbers,
)


@dataclass(frozen=True, eq=False)
class Stack:
    members: tuple[Scorer, ...]
    weights: Array
    bias: float

    def scores(self, columns: Array, rows: Array) -> Array:
        margins = np.full(len(rows), self.bias, np.float64)
        for member, weight in zip(self.members, self.weights, strict=True):
            margins += weight * member.scores(columns, rows)
        return logistic(margins)

    def check(self, feature_count: int) -> None:
        require_array(self.weights, np.float64, "weights", len(self.members))
        require(np.isfinite([*self.weights, self.bias]).all(), "a weight is not a number")
        for member in self.members:
            member.check(feature_count)


@dataclass(frozen=True, eq=False)
class Vote:
    members: tuple[Scorer, ...]
    needed: int

    def scores(self, columns: Array, rows: Array) -> Array:
        """Return the `needed`-th highest score, which passes 0.5 only if that many members do."""
        scores = [member.scores(columns, rows) for member in self.members]
        return np.asarray(np.sort(scores, axis=0)[-self.needed])

    def check(self, feature_count: int) -> None:
        possible = isinstance(self.needed, int) and 0 < self.needed <= len(self.members)
        require(possible, "a vote needs more members than it has, or none")
        for member in self.members:
            member.check(feature_count)


@dataclass(frozen=True, eq=False)
class Scaled:
    member: Scorer
    features: Array  # For each feature of the member, its row in `columns`.
    takes_log: bool  # Whether `signed_log` comes first.
    factors: Array
    offsets: Array

    def scores(self, columns: Array, rows: Array) -> Array:
        chosen = columns[self.features].take(rows, axis=1)
        if self.takes_log:
            chosen = signed_log(chosen)
        scaled = chosen * self.factors[:, None] + self.offsets[:, None]
        return self.member.scores(scaled, np.arange(len(rows)))

    def check(self, feature_count: int) -> None:
        require_features(self.features, feature_count)
        for name, numbers in (("factors", self.factors), ("offsets", self.offsets)):
            require_numbers(numbers, np.float32, name, len(self.features))
        self.member.check(len(self.features))


def signed_log(values: Array) -> Array:
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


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
    """A linear model has one layer, and a neural network several."""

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
