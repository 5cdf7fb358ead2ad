"""The flows that a live scan keeps: those not yet scored for good, and the history behind them."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import NO_TIME, SECOND_US, Array, Flows, Mask, blank_flows, join_flows
from nadscan.core.hashes import distinct_flow_numbers
from nadscan.inputs.timeline import order_of
from nadscan.pipeline.live.old_detector import REACH_US
from nadscan.pipeline.result import Lag

MOST_PENDING, MOST_HISTORY = 200_000, 1_000_000

_SETTLED, _ENDED, _OPEN = range(3)
_UNPLACED = -1
_LONGEST_OPEN_US = 600 * SECOND_US  # Past the cut. The history is kept for this much longer.


@dataclass(frozen=True)
class Stage:
    """All flows that are kept, in order, with masks over them."""

    flows: Flows
    places: Array
    states: Array
    cut_us: int  # Whatever began earlier is taken to have arrived.
    old_before_us: int

    @property
    def is_unsettled(self) -> Mask:
        return np.asarray(self.states != _SETTLED)

    @property
    def is_due(self) -> Mask:
        return np.asarray((self.states == _ENDED) & (self.flows["start_us"] < self.cut_us))

    @property
    def is_old(self) -> Mask:
        """Open for so long that the history which its windows need is going."""
        return np.asarray((self.states == _OPEN) & (self.flows["start_us"] < self.old_before_us))


class Recent:
    """A flow gets its place when the cut passes its start, as it would in a finished file."""

    def __init__(self, lateness_us: int, lag: Lag) -> None:
        self._lateness_us, self._lag = lateness_us, lag
        self._history, self._history_places = blank_flows(0), np.empty(0, np.int64)
        self._pending = blank_flows(0)
        # Of the flows that have a place but are not settled.
        self._numbers = self._places = np.empty(0, np.int64)
        self._next_place, self._cut_us = 0, NO_TIME

    def stage(self, ended: Flows, going: Flows, clock_us: int) -> Stage:
        flows = join_flows([self._pending, ended, going])
        states = np.repeat([_ENDED, _OPEN], [len(flows) - len(going), len(going)])
        order = order_of(flows)
        flows, states = flows.take(order), states[order]
        cut_us = self._hurried(flows["start_us"][states == _ENDED], clock_us - self._lateness_us)
        places = np.append(self._history_places, self._placed(flows, cut_us))
        states = np.append(np.full(len(self._history), _SETTLED), states)
        flows = join_flows([self._history, flows])
        order = np.argsort(flows["start_us"], kind="stable")
        old_before_us = cut_us - _LONGEST_OPEN_US
        return Stage(flows.take(order), places[order], states[order], cut_us, old_before_us)

    def settle(self, stage: Stage, is_settled: Mask) -> int:
        """Move these flows into the history. Returns the time from which that is kept."""
        flows, starts_us = stage.flows, stage.flows["start_us"]
        is_left = stage.is_unsettled & ~is_settled
        self._pending = flows.compress(is_left & (stage.states == _ENDED))
        has_place = is_left & (stage.places < self._next_place)
        self._numbers = distinct_flow_numbers(flows.compress(has_place))
        self._places = stage.places[has_place]

        from_us = stage.old_before_us - REACH_US
        rows = np.flatnonzero(~is_left & (starts_us >= from_us))
        if len(rows) > MOST_HISTORY:
            rows = rows[-MOST_HISTORY:]
            from_us = int(starts_us[rows[0]])
            if (kept_s := max(stage.cut_us - from_us, 0) / SECOND_US) < REACH_US / SECOND_US:
                shortest_s = self._lag.shortest_look_back_s
                self._lag.shortest_look_back_s = (
                    kept_s if shortest_s is None else min(kept_s, shortest_s)
                )
        self._history, self._history_places = flows.take(rows), stage.places[rows]
        return from_us

    def _hurried(self, ended_starts_us: Array, cut_us: int) -> int:
        """A later cut, if too many flows would otherwise be left waiting."""
        waiting_us = ended_starts_us[ended_starts_us >= cut_us]
        if len(waiting_us) <= MOST_PENDING:
            return cut_us
        cut_us = int(waiting_us[-MOST_PENDING]) + 1
        self._lag.hurried_flows += int(waiting_us.searchsorted(cut_us))
        return cut_us

    def _placed(self, flows: Flows, cut_us: int) -> Array:
        """Those from the cut on get places that hold for this stage only."""
        places = np.full(len(flows), _UNPLACED)
        if len(self._numbers):
            _, known, rows = np.intersect1d(
                self._numbers, distinct_flow_numbers(flows), return_indices=True
            )
            places[rows] = self._places[known]
        is_new = places == _UNPLACED
        places[is_new] = self._next_place + np.arange(is_new.sum())
        starts_us = flows["start_us"][is_new]
        self._next_place += int(starts_us.searchsorted(cut_us))
        self._lag.late_flows += int(starts_us.searchsorted(min(self._cut_us, cut_us)))
        self._cut_us = max(self._cut_us, cut_us)
        return places
