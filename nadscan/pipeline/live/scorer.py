"""Scores live flows twice: at once, as they stand, and for good when the lateness is up."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, SECOND_US, Array, Flows, Mask, concat_flows
from nadscan.core.hashes import combine_hashes, flow_hashes
from nadscan.detectors.classifier.answers import may_be_answer
from nadscan.features.predicates import is_to_login_port
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.details import with_uids
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import END_OF_TIME_US, Snapshot
from nadscan.pipeline.live.continued import ContinuedFlows
from nadscan.pipeline.live.old_detector import Detector, Slice, Verdicts
from nadscan.pipeline.live.updates import MAX_GUESSED_SERVICES, PastGuessing
from nadscan.pipeline.live.window import FlowWindow, WindowState
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.totals import TrafficTotals

_CAUSE_WITHIN_US = 10 * SECOND_US


# Fewer are all scored again in each round, which also takes in the flows that came out of order.
MIN_SKIPPED = 20_000


@dataclass(frozen=True)
class RoundResult:
    reopened: Outcome  # Given as over before, but a guesser's session has come since.
    over: Outcome  # What no other later flow can change.
    going_on: list[Incident] | None  # The rest as it stands, if that was asked for.


class LiveScorer:
    """For one stretch of time. It adds to the result's `traffic`, `drift` and `lag`."""

    def __init__(self, result: ScanResult, lateness_us: int) -> None:
        assert result.model
        assert result.lag
        self._result, self._model, self._uids = result, result.model.model, result.inputs.uids
        self._recent, self._remainders = FlowWindow(lateness_us, result.lag), ContinuedFlows()
        self._detector = self._trial = Detector(self._model, result.site)
        self._cleared = Cleared()
        self._past_reported, self._past_allowed = PastGuessing(), PastGuessing()
        self._stage: WindowState | None = None
        self._is_uncounted = np.zeros(0, np.bool_)  # Of the stage's flows.
        self._uids_kept = 0

    def add(self, snapshot: Snapshot, *, as_it_stands: bool) -> RoundResult:
        assert snapshot.clock_us is not None
        self._forget(snapshot)
        stage = self._recent.stage(
            *self._remainders.of(snapshot.ended, snapshot.open), snapshot.clock_us
        )
        is_wanted = stage.is_unsettled if as_it_stands else stage.is_old
        verdicts = self._judge(
            stage, is_wanted & ~_awaits_its_cause(stage.flows, snapshot.clock_us)
        )

        is_found = self._old_findings(stage, verdicts)
        self._remainders.count(stage.flows.compress(is_found))
        is_settled = stage.is_due | is_found
        settled = verdicts.filter(is_settled)
        self._detector.add(settled, self._recent.settle(stage, is_settled))
        self._result.traffic.add(stage.flows.compress(is_settled))
        self._is_uncounted = stage.is_unsettled & ~is_settled
        if len(settled.rows):
            self._result.drift.add(self._model, settled.table, settled.rows)
        self._stage = stage
        reopened, over = self._reopened_and_over(stage, snapshot.clock_us == END_OF_TIME_US)
        if not as_it_stands:
            self._trial = self._detector
            return RoundResult(reopened, over, None)
        self._trial = self._detector.fork()
        self._trial.add(verdicts.filter(~is_settled), 0)
        return RoundResult(reopened, over, self._trial.tracker.finish().incidents)

    def traffic(self) -> TrafficTotals:
        """With the flows that are not settled, as they stand."""
        traffic = copy.copy(self._result.traffic)
        if self._stage:
            traffic.add(self._stage.flows.compress(self._is_uncounted))
        return traffic

    def described(self, incidents: Sequence[Incident]) -> list[Incident]:
        """Some of the last picture's, with their reasons and uids."""
        return with_uids(self._trial.explained(incidents), self._uids)

    def _reopened_and_over(self, stage: WindowState, is_last: bool) -> tuple[Outcome, Outcome]:
        tracker = self._detector.tracker
        guessers = tracker.guessers_with_sessions(stage.flows)
        reopened = Outcome()
        if guessers:
            reported, allowed = (
                past.take(lambda incident: incident.key.address in guessers)
                for past in (self._past_reported, self._past_allowed)
            )
            reopened = Outcome(reported, allowed)
            tracker.reopen(copy.deepcopy(reopened))
        tracker.forget(MAX_GUESSED_SERVICES)
        over = tracker.take_ended(held=() if is_last else guessers)
        self._past_reported.add(over.incidents)
        self._past_allowed.add(over.suppressed)
        return reopened, over

    def _judge(self, stage: WindowState, is_wanted: Mask) -> Verdicts:
        """The flows that are due, and those of the wanted that have not been cleared."""
        is_due = stage.is_due
        is_wanted = is_wanted & ~is_due
        is_wanted[is_wanted] = ~self._cleared.among(stage.flows.compress(is_wanted))
        rows = np.flatnonzero(is_due | is_wanted)
        table = SCHEMAS[self._model.schema].compute(stage.flows, rows)
        verdicts = self._detector.judge(Slice(stage.flows, stage.indices, rows), table)
        self._cleared.add(stage.flows.take(rows[is_wanted[rows] & (verdicts.classes == 0)]))
        return verdicts

    def _old_findings(self, stage: WindowState, verdicts: Verdicts) -> Mask:
        """They cannot wait for their end, as the flows that they were found among are going."""
        is_old = stage.is_old
        if is_old.any():
            found = self._detector.findings(verdicts.filter(is_old))
            found = self._detector.tracker.without_unrelated_sessions(found)
            is_old[is_old] = np.isin(stage.indices[is_old], found.indices)
        return is_old

    def _forget(self, snapshot: Snapshot) -> None:
        past = self._past_reported.activities() + self._past_allowed.activities()
        indices, flows = self._detector.tracker.held(past)
        self._detector.explainer.keep_only(indices)
        is_last = snapshot.clock_us == END_OF_TIME_US  # Another scorer may have a use for the rest.
        if self._stage and len(self._uids) > 2 * self._uids_kept and not is_last:
            self._uids.keep_only(
                concat_flows([flows, self._stage.flows, snapshot.ended, snapshot.open])
            )
            self._uids_kept = len(self._uids)


def _awaits_its_cause(flows: Flows, clock_us: int) -> Mask:
    """One flow holds all of a victim's ICMP errors so far, but the youngest causes are not in."""
    is_young = flows["start_us"] > clock_us - _CAUSE_WITHIN_US
    is_young[is_young] = may_be_answer(flows.compress(is_young))
    return np.asarray(is_young)


class Cleared:
    def __init__(self) -> None:
        self._numbers = np.empty(0, np.int64)

    def among(self, flows: Flows) -> Mask:
        """Also forgets those that are not among these."""
        numbers = _numbers(flows)
        is_cleared = np.isin(numbers, self._numbers) & (len(flows) >= MIN_SKIPPED)
        self._numbers = numbers[is_cleared]
        return np.asarray(is_cleared)

    def add(self, flows: Flows) -> None:
        """A harmless session may still be a guesser's success, so it is looked at every time."""
        self._numbers = np.append(self._numbers, _numbers(flows.compress(~is_to_login_port(flows))))


def _numbers(flows: Flows) -> Array:
    numbers = flow_hashes(flows)
    for column in COUNT_COLUMNS:
        numbers = combine_hashes(numbers, flows[column].view(np.int64))
    return numbers
