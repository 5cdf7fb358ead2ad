"""Decide when a live scan reports an incident again, and under which id."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

from nadscan.core.flow import SECOND_US
from nadscan.incidents.activity import Activity
from nadscan.incidents.history import Extent
from nadscan.incidents.hosts import ranked
from nadscan.incidents.incident import Incident, IncidentKey
from nadscan.incidents.severity import Severity

MAX_PAST_INCIDENTS = 10_000
# How long to wait after each report of an incident before reporting mere growth, in traffic time.
_PAUSES_S = (30, 300, 3600, 6 * 3600, 24 * 3600)

Describe = Callable[[Sequence[Incident]], list[Incident]]


class PastGuessing:
    """Holds ended password-guessing incidents. Past the limit, it forgets the oldest."""

    def __init__(self) -> None:
        self._incidents: deque[Incident] = deque(maxlen=MAX_PAST_INCIDENTS)

    def add(self, incidents: list[Incident]) -> None:
        self._incidents.extend(i for i in incidents if i.kind.tracks_sessions)

    def take(self, is_wanted: Callable[[Incident], bool]) -> list[Incident]:
        """Remove and return the incidents that match."""
        if taken := list(filter(is_wanted, self._incidents)):
            self._incidents = deque(filterfalse(is_wanted, self._incidents), MAX_PAST_INCIDENTS)
        return taken

    def activities(self) -> list[Activity]:
        return [incident.activity for incident in self._incidents]


@dataclass(frozen=True)
class _Report:
    incident: Incident
    at_us: int

    def is_outdated_by(self, incident: Incident, clock_us: int | None) -> bool:
        """Return whether the incident needs a new report. With no clock, any change does."""
        if _reported_values(incident) == _reported_values(self.incident):
            return False
        is_urgent = Extent.of(incident).is_urgent_after(Extent.of(self.incident))
        if clock_us is None or self.incident.is_withdrawn or is_urgent:
            return True
        pause_s = _PAUSES_S[min(self.incident.revision, len(_PAUSES_S) - 1)]
        return abs(clock_us - self.at_us) >= pause_s * SECOND_US


class Updates:
    def __init__(self) -> None:
        self._reports: dict[IncidentKey, list[_Report]] = {}
        self._closed = PastGuessing()  # As they were last reported.

    @property
    def ongoing(self) -> list[Incident]:
        """The incidents that have not ended or been withdrawn, as they were last reported."""
        return [report.incident for report in self._all() if not report.incident.is_withdrawn]

    def _all(self) -> list[_Report]:
        return [report for reports in self._reports.values() for report in reports]

    def close(
        self, ended: Sequence[Incident], describe: Describe
    ) -> tuple[list[Incident], list[Incident]]:
        """Return the last updates of these incidents, and all of them under their live ids."""
        changed, unchanged = [], []
        for incident in ended:
            report = self._take(incident)
            if report and not report.is_outdated_by(incident, None):
                unchanged.append(report.incident)
            else:
                changed.append(_next_revision(report, incident))
        updates = describe(changed)
        self._closed.add(updates + unchanged)
        return updates, updates + unchanged

    def reopen(self, incidents: Sequence[Incident]) -> set[str]:
        """Make these closed incidents ongoing again, and return the ids that they were given."""
        if not incidents:
            return set()
        starts = {(incident.key, incident.activity.first_us) for incident in incidents}
        reopened = self._closed.take(lambda past: (past.key, past.activity.first_us) in starts)
        for past in reopened:
            self._reports.setdefault(past.key, []).append(_Report(past, past.activity.last_us))
        return {past.id for past in reopened}

    def review(
        self, ongoing: Sequence[Incident], clock_us: int, describe: Describe
    ) -> list[Incident]:
        """Return the updates, given all ongoing incidents. Any that is missing is withdrawn."""
        changed, kept = [], []
        for incident in ongoing:
            report = self._take(incident)
            if report and not report.is_outdated_by(incident, clock_us):
                kept.append(report)
            else:
                changed.append(_next_revision(report, incident))
        updates, withdrawn = describe(changed), list(map(_withdrawn, self.ongoing))
        # An incident that returns after its withdrawal keeps its id and its count of revisions.
        kept += [
            report
            for report in self._all()
            if report.incident.is_withdrawn
            and abs(clock_us - report.at_us) < report.incident.kind.max_gap_us
        ]
        self._reports = {}
        for report in kept + [_Report(incident, clock_us) for incident in updates + withdrawn]:
            self._reports.setdefault(report.incident.key, []).append(report)
        return updates + ranked(withdrawn)

    def _take(self, incident: Incident) -> _Report | None:
        """Pop the incident's last report. It is matched by time, as late flows may change ids."""
        now, candidates = incident.activity, self._reports.get(incident.key, [])
        candidates.sort(key=lambda report: abs(report.incident.activity.first_us - now.first_us))
        for index, report in enumerate(candidates):
            if now.gap_us(report.incident.activity) < incident.kind.max_gap_us:
                candidates.pop(index)
                if not candidates:
                    del self._reports[incident.key]
                return report
        return None


def _next_revision(report: _Report | None, incident: Incident) -> Incident:
    if not report:
        return incident
    last = report.incident
    is_repeat = not (last.is_withdrawn or Extent.of(incident).is_news_after(Extent.of(last)))
    return replace(incident, id=last.id, revision=last.revision + 1, is_repeat=is_repeat)


def _withdrawn(incident: Incident) -> Incident:
    """The severity is low, so that a consumer which ignores withdrawals pages nobody again."""
    low = replace(incident, severity=Severity.LOW, revision=incident.revision + 1)
    return replace(low, is_repeat=True, is_withdrawn=True)


def _reported_values(incident: Incident) -> tuple[object, ...]:
    activity = incident.activity
    counts = map(activity.count, ("flows", "packets", "sources", "targets"))
    span_us = activity.first_us, activity.last_us
    return (
        incident.is_withdrawn,
        incident.severity,
        incident.evidence,
        span_us,
        activity.score,
        *counts,
    )
