"""Long flows whose first part is already in an incident. What follows counts as a further flow."""

import numpy as np

from nadscan.addresses import flow_numbers
from nadscan.flow import COUNT_COLUMNS, SECOND_US, Array, Flows, blank_flows, ends_us, join_flows


class Remainders:
    def __init__(self) -> None:
        self._counted = blank_flows(0)  # Each from its true start, as far as it has been counted.
        self._whole = self._rest = blank_flows(0)  # The open flows last seen, in both forms.

    def of(self, ended: Flows, going: Flows) -> tuple[Flows, Flows]:
        """Without the parts that have been counted."""
        rest_of_ended = self._less_counted(ended)[1]
        rows, self._rest = self._less_counted(going)
        self._whole = going.take(rows)
        self._counted = self._counted.take(_common(self._counted, going)[0])
        return rest_of_ended, self._rest

    def count(self, rest: Flows) -> None:
        """Of the open flows that `of` last gave."""
        if len(rest):
            whole = self._whole.take(_common(self._rest, rest)[0])
            earlier = np.delete(self._counted, _common(self._counted, whole)[0])
            self._counted = join_flows([earlier, whole])

    def _less_counted(self, flows: Flows) -> tuple[Array, Flows]:
        """The rows of which anything is left, and what is."""
        known, rows = _common(self._counted, flows)
        counted, flows = self._counted.take(known), flows.copy()
        for column in COUNT_COLUMNS:
            flows[column][rows] = (flows[column][rows] - counted[column]).clip(0)
        left_us = ends_us(flows.take(rows)) - ends_us(counted)
        flows["start_us"][rows], flows["duration_s"][rows] = ends_us(counted), left_us / SECOND_US
        left = np.delete(np.arange(len(flows)), rows[left_us <= 0])
        return left, flows.take(left)


def _common(some: Flows, others: Flows) -> tuple[Array, Array]:
    """The rows, in each, of the flows that are in both."""
    numbers = flow_numbers(some), flow_numbers(others if len(some) else some)
    return np.intersect1d(*numbers, return_indices=True)[1:]
