"""One round of a live scan: from the flows that have come to the news that they make."""

from dataclasses import replace

from nadscan.core.flow import END_OF_TIME_US, SECOND_US, blank_flows
from nadscan.incidents.incident import Incident, ranked
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import Snapshot
from nadscan.inputs.loaded import LoadedInputs
from nadscan.pipeline.live.scorer import LiveScorer
from nadscan.pipeline.live.updates import Updates
from nadscan.pipeline.result import Lag, ScanResult
from nadscan.pipeline.settings import ScanConfig


class Rounds:
    def __init__(
        self, config: ScanConfig, inputs: LoadedInputs, lateness_s: float, max_listed: int
    ) -> None:
        self._max_listed = max_listed
        self.lag = Lag(lateness_s)
        self._result = ScanResult(config.model, inputs, config.site, lag=self.lag)
        self._min_severity, self._lateness_us = config.min_severity, round(lateness_s * SECOND_US)
        self._scorer, self._updates = self._new_scorer(), Updates()
        self._listed: list[Incident] = []

    def run(self, snapshot: Snapshot, *, provisional: bool = True) -> list[Incident]:
        """Without `provisional`, the news is only of incidents that are over."""
        if snapshot.clock_us is None:
            return []
        news = []
        if snapshot.left_behind is not None:  # What follows is a scan of its own.
            news = self._news(Snapshot(END_OF_TIME_US, snapshot.left_behind, blank_flows(0)), True)
            self._scorer = self._new_scorer()
        return news + self._news(snapshot, provisional)

    @property
    def flows(self) -> int:
        """How many have been scored for good."""
        return self._result.size

    def result(self) -> ScanResult:
        """So far. It lists the most severe incidents, and counts them all."""
        standing, counts = self._updates.standing, self._result.counts
        counts = replace(counts, reported=counts.reported.copy())
        for incident in standing:
            counts.admit(incident, self._min_severity)
        listed = ranked(self._listed + standing)[: max(self._max_listed, len(self._listed))]
        return replace(
            self._result,
            incidents=[replace(i, revision=0) for i in listed],
            counts=counts,
            traffic=self._scorer.traffic(),
        )

    def _new_scorer(self) -> LiveScorer:
        return LiveScorer(self._result, self._lateness_us)

    def _reopen(self, reopened: Outcome) -> None:
        """They will be counted and listed again when they are over."""
        counts = self._result.counts
        counts.suppressed.subtract(one.severity for one in reopened.suppressed)
        for incident in reopened.incidents:
            counts.retract(incident, self._min_severity)
        if ids := self._updates.reopen(reopened.incidents):
            self._listed = [one for one in self._listed if one.id not in ids]

    def _news(self, snapshot: Snapshot, provisional: bool) -> list[Incident]:
        assert snapshot.clock_us is not None
        is_last = snapshot.clock_us == END_OF_TIME_US
        scored = self._scorer.add(snapshot, provisional=provisional or is_last)
        describe = self._scorer.describe
        self._reopen(scored.reopened)
        over = self._result.counts.add(scored.over, self._min_severity)
        news, closed = self._updates.close(over, describe)
        if closed and self._max_listed:
            # A pipe that ends in its first round is listed whole, as its file would be.
            most = max(self._max_listed, len(closed) * is_last)
            self._listed = ranked(self._listed + closed)[:most]
        if scored.ongoing is not None:
            ongoing = [one for one in scored.ongoing if one.severity >= self._min_severity]
            news += self._updates.review(ongoing, snapshot.clock_us, describe)
        return news
