"""Long flows whose first part is already in an incident. What follows is scored by itself."""

import numpy as np

from nadscan.core.flow import (
    COUNT_COLUMNS,
    SECOND_US,
    Array,
    Flows,
    blank_flows,
    concat_flows,
    ends_us,
)
from nadscan.core.hashes import unique_flow_hashes


class ContinuedFlows:
    def __init__(self) -> None:
        self._counted = blank_flows(0)  # Each from its true start, as far as it has been counted.
        # With a row for each open flow last seen: all of it, what is counted, and the rest.
        self._whole = self._part = self._rest = blank_flows(0)

    def subtract_counted(self, ended: Flows, going: Flows) -> tuple[Flows, Flows]:
        """Without the parts that have been counted."""
        rest = concat_flows([ended, going])
        known, rows = _common(self._counted, rest)
        parts, counted = rest.copy(), self._counted.take(known)
        parts[rows] = counted
        for column in COUNT_COLUMNS:
            rest[column][rows] = (rest[column][rows] - counted[column]).clip(0)
        left_us = ends_us(rest.take(rows)) - ends_us(counted)
        rest["start_us"][rows], rest["duration_s"][rows] = ends_us(counted), left_us / SECOND_US
        rest["is_continuation"][rows] = True

        first_open = len(ended)
        self._whole, self._part, self._rest = going, parts[first_open:], rest[first_open:]
        self._counted = self._part.compress(self._rest["is_continuation"])
        is_left = ~rest["is_continuation"] | (rest["duration_s"] > 0)
        return rest[:first_open][is_left[:first_open]], self._rest[is_left[first_open:]]

    def mark_counted(self, found: Flows) -> None:
        """Of the open flows that `subtract_counted` last gave."""
        if len(found):
            has_part = self._rest["is_continuation"].copy()
            # Of flows that are alike, those with nothing left cannot be the ones found.
            rows = np.flatnonzero(~has_part | (self._rest["duration_s"] > 0))
            rows = rows[_common(self._rest.take(rows), found)[0]]
            self._part[rows], has_part[rows] = self._whole[rows], True
            self._counted = self._part.compress(has_part)


def _common(some: Flows, others: Flows) -> tuple[Array, Array]:
    """The rows, in each, of the flows that are in both."""
    numbers = unique_flow_hashes(some), unique_flow_hashes(others if len(some) else some)
    return np.intersect1d(*numbers, return_indices=True)[1:]
