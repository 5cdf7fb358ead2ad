"""The first paper's two neural networks, in PyTorch."""

import copy
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import nn

from nadscan.core.flow import Array
from nadscan.learning.estimators.base import BinaryClassifier
from nadscan.learning.estimators.sampling import last_of_each_class

_HELD_OUT_PARTS = 10
_PYTORCH = threading.Lock()  # PyTorch's seed and thread count are global to the process.

_log = logging.getLogger(__name__)


class OneStepLSTM(nn.Module):
    """The rows have no order, so each is a sequence of its own, one step long."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, outputs)

    def forward(self, rows: torch.Tensor) -> Any:
        return self.cell(rows)[0]


@dataclass(eq=False, repr=False)
class _NeuralClassifier(BinaryClassifier):
    """Trains with Adam on binary cross-entropy, and keeps the weights with the lowest loss.

    That loss is measured on the last tenth of each class's rows, which is held out.
    """

    _: KW_ONLY
    batch_size: int = 32
    epochs: int = 20
    patience: int = 5  # Training stops when the loss has not fallen for this many epochs.
    dropout: float = 0.5
    learning_rate: float = 0.001
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, labels = self._validate_fit(X, y)
        rows, targets = torch.tensor(X.astype(np.float32)), torch.tensor(labels[:, None]).float()
        held_out = torch.tensor(last_of_each_class(labels, _HELD_OUT_PARTS))
        learnt = torch.nonzero(~held_out).ravel()
        loss_of = nn.BCEWithLogitsLoss()  # This includes the output's sigmoid.
        self.losses_: list[float] = []
        with _seeded(check_random_state(self.random_state).randint(2**31)):
            network = nn.Sequential(*self._layers(X.shape[1]))
            optimiser = torch.optim.Adam(network.parameters(), self.learning_rate, fused=True)
            for epoch in range(self.epochs):
                network.train()
                for batch in torch.split(learnt[torch.randperm(len(learnt))], self.batch_size):
                    optimiser.zero_grad()
                    loss_of(network(rows[batch]), targets[batch]).backward()
                    optimiser.step()
                network.eval()
                self.losses_.append(loss_of(network(rows[held_out]), targets[held_out]).item())
                _log.info(f"epoch {epoch + 1} of at most {self.epochs} done")
                best = np.argmin(self.losses_)
                if best == epoch:
                    self.network_ = copy.deepcopy(network).double().requires_grad_(False)
                elif epoch - best >= self.patience:
                    break
        return self

    def _scores(self, X: Array) -> Array:
        return np.asarray(torch.sigmoid(self.network_(torch.tensor(X.astype(np.float64))))[:, 0])

    def _layers(self, inputs: int) -> list[nn.Module]:
        raise NotImplementedError


class FullyConnectedClassifier(_NeuralClassifier):
    def _layers(self, inputs: int) -> list[nn.Module]:
        return [
            *(nn.Linear(inputs, 30), nn.ReLU(), nn.Dropout(self.dropout)),
            *(nn.Linear(30, 60), nn.ReLU()),
            *(nn.Linear(60, 90), nn.ReLU(), nn.Dropout(self.dropout)),
            nn.Linear(90, 1),
        ]


class LSTMClassifier(_NeuralClassifier):
    def _layers(self, inputs: int) -> list[nn.Module]:
        return [
            *(OneStepLSTM(inputs, 60), nn.Dropout(self.dropout)),
            *(OneStepLSTM(60, 30), nn.Dropout(self.dropout)),
            nn.Linear(30, 1),
        ]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch and use one thread, which is repeatable and is quickest for small batches."""
    with _PYTORCH, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
