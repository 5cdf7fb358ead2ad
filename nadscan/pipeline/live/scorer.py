"""Drive the pipeline over live flows: provisionally at once, and finally after the lateness."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nadscan.core.columns import by_column
from nadscan.core.flow import COUNT_COLUMNS, END_OF_TIME_US, SECOND_US, Array, Flows, Mask
from nadscan.core.hashes import combine_hashes, flow_hashes
from nadscan.detectors.base import Context, FlowBatch
from nadscan.detectors.classifier.answers import may_be_answer
from nadscan.engine.memory import return_freed
from nadscan.features.predicates import is_to_login_port
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident
from nadscan.incidents.sessions import Sessions
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import Snapshot
from nadscan.pipeline.contacts import Contacts, contacts_of
from nadscan.pipeline.live.updates import PastGuessing
from nadscan.pipeline.live.window import ContinuedFlows, FlowWindow, WindowState
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.state.evidence import middle_us
from nadscan.pipeline.steps import Pipeline
from nadscan.pipeline.totals import TrafficTotals

MAX_GUESSED_SERVICES = 100_000  # Each client of a service counts separately.
# With fewer provisional flows than this, all are scored again in each round. That also allows
# for the flows that came out of order.
MIN_SKIPPED = 20_000
_CAUSE_WITHIN_US = 10 * SECOND_US


@dataclass(frozen=True)
class RoundResult:
    reopened: Outcome  # These were reported as ended, but a guesser's session has come since.
    ended: Outcome  # Apart from such a session, no later flow can change these.
    ongoing: list[Incident] | None  # The other incidents so far, or None if not asked for.


class LiveScorer:
    """Runs until the clock jumps far back. Adds to the result's `traffic`, `drift` and `lag`."""

    def __init__(
        self, result: ScanResult, lateness_us: int, kept_us: int, contacts: Contacts | None = None
    ) -> None:
        assert result.model
        assert result.lag
        self._result, self._model, self._uids = result, result.model.model, result.inputs.uids
        self._window, self._continued = FlowWindow(lateness_us, result.lag), ContinuedFlows()
        site = replace(result.site, names=result.inputs.names)
        context = Context(site, is_live=True, kept_us=kept_us)
        self.pipeline = self._provisional = Pipeline(result, context)  # The first has final flows.
        self._harmless, self._sessions = _HarmlessFlows(), Sessions()
        self._past_reported, self._past_allowed = PastGuessing(), PastGuessing()
        self._state: WindowState | None = None
        self._is_provisional = np.zeros(0, np.bool_)  # For each flow of that state.
        self._uids_kept, self._contacts = 0, contacts

    def add(self, snapshot: Snapshot, *, provisional: bool) -> RoundResult:
        assert snapshot.clock_us is not None
        self._prune(snapshot)
        self._state = None  # This makes room for the next.
        return_freed()
        ended, ongoing = self._continued.subtract_counted(snapshot.ended, snapshot.open)
        state = self._state = self._window.add(ended, ongoing, snapshot.clock_us)
        is_wanted = state.is_provisional if provisional else state.is_old
        batch = self._batch(state, is_wanted & ~_awaits_cause(state.flows, snapshot.clock_us))

        if reached_us := middle_us(state.flows["start_us"]):
            self.pipeline.context = replace(self.pipeline.context, reached_us=reached_us)
        is_found = self._old_findings(state, batch)
        self._continued.mark_counted(state.flows.compress(is_found))
        is_final = state.is_due | is_found
        self._is_provisional = state.is_provisional & ~is_final
        final, rest = batch.filter(is_final[batch.rows]), batch.filter(~is_final[batch.rows])
        del batch  # Under load, each of these three takes hundreds of megabytes.
        return_freed()
        self._add_final(state, is_final, final)
        del final
        return_freed()

        reopened, closed = self._reopened_and_ended(state, snapshot.clock_us == END_OF_TIME_US)
        self._provisional = self.pipeline
        if not provisional:
            return RoundResult(reopened, closed, None)
        self._provisional = copy.copy(self.pipeline)
        self._note_harmless(rest, parts := self._provisional.process(rest))
        so_far = self.pipeline.tracker.preview(parts)
        return RoundResult(reopened, closed, list(map(self._sessions.added_to, so_far)))

    def _add_final(self, state: WindowState, is_final: Mask, final: FlowBatch) -> None:
        for findings in self.pipeline.process(final):
            self.pipeline.tracker.add(findings)
        self.pipeline.tracker.advance(settled_us := self._window.finalise(state, is_final))
        self.pipeline.context = replace(self.pipeline.context, settled_us=settled_us)
        self._result.traffic.merge(TrafficTotals.of(state.flows.compress(is_final)))
        if len(final.rows):
            self._result.drift.add(self._model, final.features)
        if len(final.rows) and self._contacts:
            inputs, home = self._result.inputs, self._result.site.home
            self._contacts.add(contacts_of(final.flows, inputs, home))

    def traffic(self) -> TrafficTotals:
        """Return the totals, including the provisional flows."""
        traffic = copy.copy(self._result.traffic)
        if state := self._state:
            traffic.merge(TrafficTotals.of(state.flows.compress(self._is_provisional)))
        return traffic

    def describe(self, incidents: Sequence[Incident]) -> list[Incident]:
        """Add the reasons, names and uids to incidents of the last round."""
        return self._provisional.describe(incidents)

    def _batch(self, state: WindowState, is_wanted: Mask) -> FlowBatch:
        """Batch the flows that are due, and the wanted ones that are not known to be harmless."""
        is_due = state.is_due
        is_wanted = is_wanted & ~is_due
        is_wanted[is_wanted] = ~self._harmless.among(by_column(state.flows).compress(is_wanted))
        rows = np.flatnonzero(is_due | is_wanted)
        features = SCHEMAS[self._model.schema].compute(state.flows, rows)
        return_freed()
        return FlowBatch.of(self._model, state.flows.take(rows), features, state.chunk, rows)

    def _note_harmless(self, batch: FlowBatch, parts: list[Findings]) -> None:
        flagged = [part.indices[part.scores > 0] for part in parts]
        is_flagged = np.isin(batch.indices, np.concatenate([np.empty(0, np.int64), *flagged]))
        self._harmless.add(batch.columns.compress(~is_flagged))

    def _old_findings(self, state: WindowState, batch: FlowBatch) -> Mask:
        """Mark the long-open flows that must count now, while their incident is still open."""
        is_old, is_found = state.is_old, np.zeros(len(state.flows), np.bool_)
        if is_old.any():
            old = batch.filter(is_old[batch.rows])
            self._note_harmless(old, parts := self.pipeline.preview(old))
            for part in parts:
                indices = self.pipeline.tracker.without_unrelated_sessions(part).indices
                is_found[is_old] |= np.isin(state.indices[is_old], indices)
        return is_found

    def _reopened_and_ended(self, state: WindowState, is_last: bool) -> tuple[Outcome, Outcome]:
        tracker, reopened = self.pipeline.tracker, Outcome()
        guessers = tracker.guessers_with_sessions(state.flows)
        if clients := guessers | self._sessions.add(state.flows):
            past = self._past_reported, self._past_allowed
            reported, allowed = (one.take(lambda i: i.key.address in clients) for one in past)
            reopened = Outcome(reported, allowed)
            tracker.reopen(copy.deepcopy(reopened))
        tracker.forget(MAX_GUESSED_SERVICES)
        self._sessions.keep_latest(MAX_GUESSED_SERVICES)
        ended = tracker.take_ended(held=() if is_last else guessers)
        ended = replace(ended, incidents=list(map(self._sessions.added_to, ended.incidents)))
        self._past_reported.add(ended.incidents)
        self._past_allowed.add(ended.suppressed)
        return reopened, ended

    def _prune(self, snapshot: Snapshot) -> None:
        past = self._past_reported.activities() + self._past_allowed.activities()
        indices, flows = self.pipeline.tracker.possible_top_flows(past)
        self.pipeline.prune(indices)
        is_last = snapshot.clock_us == END_OF_TIME_US  # Another scorer may need the other uids.
        if self._state and len(self._uids) > 2 * self._uids_kept and not is_last:
            needed = [flows, self._state.flows, snapshot.ended, snapshot.open]
            self._uids.keep_only(needed)
            self._uids_kept = len(self._uids)


def _awaits_cause(flows: Flows, clock_us: int) -> Mask:
    """Mark recent ICMP errors and resets, as the flows that caused them may not have arrived."""
    is_recent = flows["start_us"] > clock_us - _CAUSE_WITHIN_US
    is_recent[is_recent] = may_be_answer(flows.compress(is_recent))
    return np.asarray(is_recent)


class _HarmlessFlows:
    """Provisional flows that no detector flagged, and that have not changed since."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.int64)

    def among(self, flows: Flows) -> Mask:
        """Return which of these flows are known to be harmless, and forget all other flows."""
        hashes = _content_hashes(flows)
        is_harmless = np.isin(hashes, self._hashes) & (len(flows) >= MIN_SKIPPED)
        self._hashes = hashes[is_harmless]
        return np.asarray(is_harmless)

    def add(self, flows: Flows) -> None:
        """A harmless session may still be a guesser's success, so it is never skipped."""
        others = flows.compress(~is_to_login_port(flows))
        self._hashes = np.append(self._hashes, _content_hashes(others))


def _content_hashes(flows: Flows) -> Array:
    hashes = flow_hashes(flows)
    for column in COUNT_COLUMNS:
        hashes = combine_hashes(hashes, flows[column].view(np.int64))
    return hashes
