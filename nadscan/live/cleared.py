"""Unsettled flows that the model has found harmless, and that have not changed since."""

import numpy as np

from nadscan.features.traits import is_to_login_port
from nadscan.flow import COUNT_COLUMNS, Array, Flows, Mask
from nadscan.hashes import combined, flow_numbers

# Fewer are all scored again in each round, which also takes in the flows that came out of order.
FEWEST_SKIPPED = 20_000


class Cleared:
    def __init__(self) -> None:
        self._numbers = np.empty(0, np.int64)

    def among(self, flows: Flows) -> Mask:
        """Also forgets those that are not among these."""
        numbers = _numbers(flows)
        is_cleared = np.isin(numbers, self._numbers) & (len(flows) >= FEWEST_SKIPPED)
        self._numbers = numbers[is_cleared]
        return np.asarray(is_cleared)

    def add(self, flows: Flows) -> None:
        """A harmless session may still be a guesser's success, so it is looked at every time."""
        self._numbers = np.append(self._numbers, _numbers(flows.compress(~is_to_login_port(flows))))


def _numbers(flows: Flows) -> Array:
    numbers = flow_numbers(flows)
    for column in COUNT_COLUMNS:
        numbers = combined(numbers, flows[column].view(np.int64))
    return numbers
