"""One round of a live scan: from the flows that have come to the news that they make."""

from dataclasses import replace

from nadscan.core.flow import SECOND_US, blank_flows
from nadscan.incidents.incident import Incident, ranked
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.live.collector import END_OF_TIME_US, Look
from nadscan.inputs.loaded import Reading
from nadscan.pipeline.live.scorer import LiveScorer
from nadscan.pipeline.live.updates import Updates
from nadscan.pipeline.result import Lag, ScanResult
from nadscan.pipeline.settings import Setup


class Rounds:
    def __init__(self, setup: Setup, reading: Reading, lateness_s: float, most_listed: int) -> None:
        self._most_listed = most_listed
        self.lag = Lag(lateness_s)
        self._result = ScanResult(setup.model, reading, setup.site, lag=self.lag)
        self._least, self._lateness_us = setup.least_severity, round(lateness_s * SECOND_US)
        self._scorer, self._updates = self._new_scorer(), Updates()
        self._listed: list[Incident] = []

    def play(self, look: Look, *, as_it_stands: bool = True) -> list[Incident]:
        """Without `as_it_stands`, the news is only of incidents that are over."""
        if look.clock_us is None:
            return []
        news = []
        if look.left_behind is not None:  # What follows is a scan of its own.
            news = self._news(Look(END_OF_TIME_US, look.left_behind, blank_flows(0)), True)
            self._scorer = self._new_scorer()
        return news + self._news(look, as_it_stands)

    @property
    def flows(self) -> int:
        """How many have been scored for good."""
        return self._result.size

    def result(self) -> ScanResult:
        """So far. It lists the most severe incidents, and counts them all."""
        standing, counts = self._updates.standing, self._result.counts
        counts = replace(counts, reported=counts.reported.copy())
        for incident in standing:
            counts.admit(incident, self._least)
        listed = ranked(self._listed + standing)[: max(self._most_listed, len(self._listed))]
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
            counts.retract(incident, self._least)
        if ids := self._updates.reopen(reopened.incidents):
            self._listed = [one for one in self._listed if one.id not in ids]

    def _news(self, look: Look, as_it_stands: bool) -> list[Incident]:
        assert look.clock_us is not None
        is_last = look.clock_us == END_OF_TIME_US
        picture = self._scorer.add(look, as_it_stands=as_it_stands or is_last)
        counts, describe = self._result.counts, self._scorer.described
        self._reopen(picture.reopened)
        counts.suppressed.update(one.severity for one in picture.over.suppressed)
        counts.hits.update(picture.over.hits)
        over = [one for one in picture.over.incidents if counts.admit(one, self._least)]
        news, closed = self._updates.close(over, describe)
        if closed and self._most_listed:
            # A pipe that ends in its first round is listed whole, as its file would be.
            most = max(self._most_listed, len(closed) * is_last)
            self._listed = ranked(self._listed + closed)[:most]
        if picture.going_on is not None:
            going_on = [one for one in picture.going_on if one.severity >= self._least]
            news += self._updates.review(going_on, look.clock_us, describe)
        return news
