"""Keep a live scan's flows: those whose score is not final, and the history behind them."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import (
    COUNT_COLUMNS,
    END_OF_TIME_US,
    MESSAGE_COLUMNS,
    NO_TIME,
    REQUEST_COLUMNS,
    SECOND_US,
    Array,
    Flows,
    Mask,
    blank_flows,
    concat_flows,
    copy_flows,
    ends_us,
)
from nadscan.core.hashes import unique_flow_hashes
from nadscan.features.behaviour import LOOK_BACK_US
from nadscan.inputs.timeline import Chunk, ScatteredChunk, argsort_flows
from nadscan.pipeline.result import Lag

MAX_PENDING, _MIN_HISTORY, MAX_HISTORY = 200_000, 200_000, 1_000_000
_MAX_FLOWS = 1_100_000  # Of all kinds, for a scan to take about 2 GB at most.

_FINAL, _ENDED, _OPEN = range(3)
_NO_INDEX = -1
_MAX_OPEN_US = 600 * SECOND_US  # Counted back from the cut. The history is kept this much longer.


@dataclass(frozen=True)
class WindowState:
    """All flows that are kept, in order, with masks over them."""

    flows: Flows
    indices: Array
    phases: Array
    cut_us: int  # Every flow that began earlier is assumed to have arrived.
    old_before_us: int

    @property
    def chunk(self) -> Chunk:
        return ScatteredChunk.of(self.flows, self.indices)

    @property
    def is_provisional(self) -> Mask:
        return np.asarray(self.phases != _FINAL)

    @property
    def is_due(self) -> Mask:
        return np.asarray((self.phases == _ENDED) & (self.flows["start_us"] < self.cut_us))

    @property
    def is_old(self) -> Mask:
        """The flows that have been open so long that their history is about to be dropped."""
        return np.asarray((self.phases == _OPEN) & (self.flows["start_us"] < self.old_before_us))


class FlowWindow:
    """A flow gets its row index when the cut passes its start, as it would in a finished file."""

    def __init__(self, lateness_us: int, lag: Lag) -> None:
        self._lateness_us, self._lag = lateness_us, lag
        self._history, self._history_indices = blank_flows(0), np.empty(0, np.int64)
        self._pending = blank_flows(0)
        # These identify the flows that have a row index but are not final.
        self._hashes = self._indices = np.empty(0, np.int64)
        self._next_index, self._cut_us = 0, NO_TIME

    def add(self, ended: Flows, ongoing: Flows, clock_us: int) -> WindowState:
        """The state takes the history over, until `finalise`."""
        flows = concat_flows([self._pending, ended, ongoing])
        phases = np.repeat([_ENDED, _OPEN], [len(flows) - len(ongoing), len(ongoing)])
        order = argsort_flows(flows)
        flows, phases = flows.take(order), phases[order]
        cut_us = self._early_cut(flows["start_us"][phases == _ENDED], clock_us - self._lateness_us)
        indices = np.append(self._history_indices, self._assign_indices(flows, cut_us))
        phases = np.append(np.full(len(self._history), _FINAL), phases)
        order = np.argsort(np.append(self._history["start_us"], flows["start_us"]), kind="stable")
        first_us = flows["start_us"].min(initial=END_OF_TIME_US)
        kept = bisect_right(self._history["start_us"], first_us)  # Most of it stays as it is.
        rest = concat_flows([self._history[kept:], flows]).take(order[kept:] - kept)
        flows, self._history = concat_flows([self._history[:kept], rest]), blank_flows(0)
        return WindowState(flows, indices[order], phases[order], cut_us, cut_us - _MAX_OPEN_US)

    def finalise(self, state: WindowState, is_final: Mask) -> int:
        """Move these flows into the history, and return the time from which the history is kept."""
        flows, starts_us = state.flows, state.flows["start_us"]
        is_left = state.is_provisional & ~is_final
        self._pending = flows.compress(is_left & (state.phases == _ENDED))
        has_index = is_left & (state.indices < self._next_index)
        self._hashes = unique_flow_hashes(flows.compress(has_index))
        self._indices = state.indices[has_index]

        from_us = state.old_before_us - LOOK_BACK_US
        rows = np.flatnonzero(~is_left & (starts_us >= from_us))
        room = min(MAX_HISTORY, max(_MAX_FLOWS - int(state.is_provisional.sum()), _MIN_HISTORY))
        if len(rows) > room:
            rows = rows[-room:]
            from_us = int(starts_us[rows[0]])
            if (kept_s := max(state.cut_us - from_us, 0) / SECOND_US) < LOOK_BACK_US / SECOND_US:
                known_s = self._lag.shortest_look_back_s
                self._lag.shortest_look_back_s = min(kept_s, kept_s if known_s is None else known_s)
        is_run = len(rows) and rows[-1] - rows[0] < len(rows)  # Under load, it needs no copy.
        self._history = flows[rows[0] : rows[-1] + 1] if is_run else flows.take(rows)
        self._history_indices = state.indices[rows]
        return from_us

    def _early_cut(self, ended_starts_us: Array, cut_us: int) -> int:
        """Return the cut, moved later if too many flows would otherwise be left waiting."""
        waiting_us = ended_starts_us[ended_starts_us >= cut_us]
        if len(waiting_us) <= MAX_PENDING:
            return cut_us
        cut_us = int(waiting_us[-MAX_PENDING]) + 1
        self._lag.hurried_flows += int(waiting_us.searchsorted(cut_us))
        return cut_us

    def _assign_indices(self, flows: Flows, cut_us: int) -> Array:
        """Flows that start at or after the cut get indices that hold for this round only."""
        indices = np.full(len(flows), _NO_INDEX)
        if len(self._hashes):
            hashes = unique_flow_hashes(flows)
            _, known, rows = np.intersect1d(self._hashes, hashes, return_indices=True)
            indices[rows] = self._indices[known]
        is_new = indices == _NO_INDEX
        indices[is_new] = self._next_index + np.arange(is_new.sum())
        starts_us = flows["start_us"][is_new]
        self._next_index += int(starts_us.searchsorted(cut_us))
        self._lag.late_flows += int(starts_us.searchsorted(min(self._cut_us, cut_us)))
        self._cut_us = max(self._cut_us, cut_us)
        return indices


class ContinuedFlows:
    def __init__(self) -> None:
        self._counted = blank_flows(0)  # Each flow from its true start, as far as it is counted.
        # These have one row per open flow: the whole flow, its counted part, and its continuation.
        self._whole = self._part = self._rest = blank_flows(0)

    def subtract_counted(self, ended: Flows, ongoing: Flows) -> tuple[Flows, Flows]:
        """Return the flows without the parts that have already been counted."""
        rest = concat_flows([ended, ongoing])
        known, rows = _common(self._counted, rest)
        parts, counted = copy_flows(rest), self._counted.take(known)
        parts[rows] = counted
        for column in (*COUNT_COLUMNS, *REQUEST_COLUMNS, *MESSAGE_COLUMNS):
            rest[column][rows] -= np.minimum(counted[column], rest[column][rows])
        left_us = ends_us(rest.take(rows)) - ends_us(counted)
        rest["start_us"][rows], rest["duration_s"][rows] = ends_us(counted), left_us / SECOND_US
        rest["is_continuation"][rows] = True

        first_open = len(ended)
        self._whole, self._part, self._rest = ongoing, parts[first_open:], rest[first_open:]
        self._counted = self._part.compress(self._rest["is_continuation"])
        is_left = ~rest["is_continuation"] | (rest["duration_s"] > 0)
        return rest[:first_open][is_left[:first_open]], self._rest[is_left[first_open:]]

    def mark_counted(self, found: Flows) -> None:
        """Record that these open flows, from the last `subtract_counted`, have been counted."""
        if len(found):
            has_part = self._rest["is_continuation"].copy()
            # Among flows with the same hash, those with nothing left cannot be the ones found.
            rows = np.flatnonzero(~has_part | (self._rest["duration_s"] > 0))
            rows = rows[_common(self._rest.take(rows), found)[0]]
            self._part[rows], has_part[rows] = self._whole[rows], True
            self._counted = self._part.compress(has_part)


def _common(left: Flows, right: Flows) -> tuple[Array, Array]:
    """Return the rows in `left`, and those in `right`, of the flows that are in both."""
    hashes = unique_flow_hashes(left), unique_flow_hashes(right if len(left) else left)
    return np.intersect1d(*hashes, return_indices=True)[1:]
