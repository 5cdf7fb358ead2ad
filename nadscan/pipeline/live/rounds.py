"""Run a live scan in rounds, each of which turns the newly arrived flows into incident updates."""

from dataclasses import replace

from nadscan.core.flow import END_OF_TIME_US, SECOND_US, blank_flows, concat_flows, ends_us
from nadscan.incidents.hosts import ranked
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import Snapshot
from nadscan.inputs.loaded import LoadedInputs
from nadscan.pipeline.live.scorer import LiveScorer
from nadscan.pipeline.live.updates import Updates
from nadscan.pipeline.result import Lag, ScanResult
from nadscan.pipeline.settings import ScanConfig
from nadscan.pipeline.state.evidence import KEPT_US

_KEPT_WITHOUT_STATE_US = 72 * 3600 * SECOND_US


class Rounds:
    def __init__(
        self, config: ScanConfig, inputs: LoadedInputs, lateness_s: float, max_listed: int
    ) -> None:
        self._max_listed = max_listed
        self.lag = Lag(lateness_s)
        self._result = replace(config.blank_result(inputs), lag=self.lag)
        self._config, self._is_resumed = config, False
        self._min_severity, self._lateness_us = config.min_severity, round(lateness_s * SECOND_US)
        self._scorer, self._updates = self._new_scorer(), Updates()
        self._listed: list[Incident] = []

    def run(self, snapshot: Snapshot, *, provisional: bool = True) -> list[Incident]:
        """Return this round's updates. Without `provisional`, they cover only ended incidents."""
        if snapshot.clock_us is None:
            return []
        updates = []
        if snapshot.before_clock_jump is not None:  # A new scan starts here.
            last = Snapshot(END_OF_TIME_US, snapshot.before_clock_jump, blank_flows(0))
            updates = self._round(last, provisional=True)
            self._scorer, self._is_resumed = self._new_scorer(), False
        self._resume(snapshot)
        updates += self._round(snapshot, provisional)
        if state := self._config.state:
            for incident in updates:
                state.history.add(incident)
        if self._config.only_new:
            return [one for one in updates if one.is_withdrawn or not one.is_repeat]
        return updates

    @property
    def flows(self) -> int:
        """The number of flows whose score is final."""
        return self._result.size

    def result(self) -> ScanResult:
        """Return the result so far, which lists the most severe incidents and counts them all."""
        ongoing, counts = self._updates.ongoing, self._result.counts
        counts = replace(counts, reported=counts.reported.copy())
        for incident in ongoing:
            counts.admit(incident, self._min_severity)
        listed = ranked(self._listed + ongoing)[: max(self._max_listed, len(self._listed))]
        listed = [replace(one, revision=0) for one in listed]
        return replace(
            self._result, incidents=listed, counts=counts, traffic=self._scorer.traffic()
        )

    def _new_scorer(self) -> LiveScorer:
        if not (state := self._config.state):
            return LiveScorer(self._result, self._lateness_us, _KEPT_WITHOUT_STATE_US)
        return LiveScorer(self._result, self._lateness_us, KEPT_US, state.contacts)

    def update_state(self) -> None:
        """Give the state file the evidence so far, for its next commit."""
        if (state := self._config.state) and self._is_resumed and self._result.traffic.flows:
            pipeline = self._scorer.pipeline
            state.update(pipeline.evidence(), self._result.inputs, pipeline.context.reached_us)

    def _resume(self, snapshot: Snapshot) -> None:
        if not (state := self._config.state) or self._is_resumed:
            return
        if len(flows := concat_flows([snapshot.ended, snapshot.open])):
            pipeline, first_us = self._scorer.pipeline, int(ends_us(flows).min())
            listed = pipeline.listed_contacts(state.contacts.rows).before(END_OF_TIME_US)
            pipeline.resume(state.evidence.before(first_us).followed_by(listed))
            self._is_resumed = True

    def _wanted(self, incidents: list[Incident]) -> list[Incident]:
        state, selected = self._config.state, list(filter(self._config.selection.covers, incidents))
        return state.history.resumed(selected, self._result.inputs.machines) if state else selected

    def _reopen(self, reopened: Outcome) -> None:
        """Uncount and unlist these incidents. They are added again when they end."""
        counts = self._result.counts
        counts.suppressed.subtract(incident.severity for incident in reopened.suppressed)
        for incident in reopened.incidents:
            counts.retract(incident, self._min_severity)
        if ids := self._updates.reopen(reopened.incidents):
            self._listed = [incident for incident in self._listed if incident.id not in ids]

    def _round(self, snapshot: Snapshot, provisional: bool) -> list[Incident]:
        assert snapshot.clock_us is not None
        is_last = snapshot.clock_us == END_OF_TIME_US
        scored = self._scorer.add(snapshot, provisional=provisional or is_last)
        describe = self._scorer.describe
        reopened = replace(scored.reopened, incidents=self._wanted(scored.reopened.incidents))
        over = replace(scored.ended, incidents=self._wanted(scored.ended.incidents))
        self._reopen(reopened)
        ended = self._result.counts.add(over, self._min_severity)
        updates, closed = self._updates.close(ended, describe)
        if closed and self._max_listed:
            # If a pipe ends in its first round, all its incidents are listed, as for a file.
            limit = max(self._max_listed, len(closed) * is_last)
            self._listed = ranked(self._listed + closed)[:limit]
        if scored.ongoing is not None:
            ongoing = self._wanted([i for i in scored.ongoing if i.severity >= self._min_severity])
            updates += self._updates.review(ongoing, snapshot.clock_us, describe)
        return updates
