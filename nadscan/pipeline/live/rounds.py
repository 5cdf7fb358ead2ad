"""One round of a live scan: from the flows that have come to the news that they make."""

from dataclasses import replace

from nadscan.core.flow import SECOND_US, blank_flows
from nadscan.incidents.incident import Incident, ranked
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import END_OF_TIME_US, Snapshot
from nadscan.inputs.loaded import LoadedInputs
from nadscan.pipeline.live.scorer import LiveScorer
from nadscan.pipeline.live.updates import Updates
from nadscan.pipeline.result import Lag, ScanResult
from nadscan.pipeline.settings import ScanConfig


class Rounds:
    def __init__(
        self, config: ScanConfig, reading: LoadedInputs, lateness_s: float, most_listed: int
    ) -> None:
        self._max_listed = most_listed
        self.lag = Lag(lateness_s)
        self._result = ScanResult(config.model, reading, config.site, lag=self.lag)
        self._min_severity, self._lateness_us = config.min_severity, round(lateness_s * SECOND_US)
        self._scorer, self._updates = self._new_scorer(), Updates()
        self._listed: list[Incident] = []

    def play(self, snapshot: Snapshot, *, as_it_stands: bool = True) -> list[Incident]:
        """Without `as_it_stands`, the news is only of incidents that are over."""
        if snapshot.clock_us is None:
            return []
        news = []
        if snapshot.left_behind is not None:  # What follows is a scan of its own.
            news = self._news(Snapshot(END_OF_TIME_US, snapshot.left_behind, blank_flows(0)), True)
            self._scorer = self._new_scorer()
        return news + self._news(snapshot, as_it_stands)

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

    def _news(self, snapshot: Snapshot, as_it_stands: bool) -> list[Incident]:
        assert snapshot.clock_us is not None
        is_last = snapshot.clock_us == END_OF_TIME_US
        picture = self._scorer.add(snapshot, as_it_stands=as_it_stands or is_last)
        counts, describe = self._result.counts, self._scorer.described
        self._reopen(picture.reopened)
        counts.suppressed.update(one.severity for one in picture.over.suppressed)
        counts.hits.update(picture.over.hits)
        over = [one for one in picture.over.incidents if counts.admit(one, self._min_severity)]
        news, closed = self._updates.close(over, describe)
        if closed and self._max_listed:
            # A pipe that ends in its first round is listed whole, as its file would be.
            most = max(self._max_listed, len(closed) * is_last)
            self._listed = ranked(self._listed + closed)[:most]
        if picture.going_on is not None:
            going_on = [one for one in picture.going_on if one.severity >= self._min_severity]
            news += self._updates.review(going_on, snapshot.clock_us, describe)
        return news
