"""Decide when a live scan reports an incident again, and under which id."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse

from nadscan.core.flow import SECOND_US
from nadscan.incidents.activity import Activity
from nadscan.incidents.incident import Incident, IncidentKey, ranked
from nadscan.incidents.severity import Severity

MAX_PAST_INCIDENTS = 10_000


# How long each report of an incident stands before mere growth is reported, in traffic time.
_PAUSES_S = (30, 300, 3600, 6 * 3600, 24 * 3600)

Describe = Callable[[Sequence[Incident]], list[Incident]]


class PastGuessing:
    """Past the limit, the oldest are forgotten."""

    def __init__(self) -> None:
        self._incidents: deque[Incident] = deque(maxlen=MAX_PAST_INCIDENTS)

    def add(self, incidents: list[Incident]) -> None:
        self._incidents.extend(i for i in incidents if i.kind.tracks_sessions)

    def take(self, is_wanted: Callable[[Incident], bool]) -> list[Incident]:
        """Remove these incidents, and return them."""
        if taken := list(filter(is_wanted, self._incidents)):
            self._incidents = deque(filterfalse(is_wanted, self._incidents), MAX_PAST_INCIDENTS)
        return taken

    def activities(self) -> list[Activity]:
        return [one.activity for one in self._incidents]


@dataclass(frozen=True)
class _Told:
    incident: Incident
    at_us: int

    def is_outdated_by(self, incident: Incident, clock_us: int | None) -> bool:
        """With no clock, by any change."""
        if _facts(incident) == _facts(self.incident):
            return False
        if (
            clock_us is None
            or self.incident.is_withdrawn
            or incident.severity > self.incident.severity
        ):
            return True
        pause_s = _PAUSES_S[min(self.incident.revision, len(_PAUSES_S) - 1)]
        return abs(clock_us - self.at_us) >= pause_s * SECOND_US


class Updates:
    def __init__(self) -> None:
        self._told: dict[IncidentKey, list[_Told]] = {}
        self._closed = PastGuessing()  # As they were last told.

    @property
    def standing(self) -> list[Incident]:
        """The incidents that are not over, as they were last told."""
        return [told.incident for told in self._all() if not told.incident.is_withdrawn]

    def _all(self) -> list[_Told]:
        return [told for some in self._told.values() for told in some]

    def close(
        self, over: Sequence[Incident], describe: Describe
    ) -> tuple[list[Incident], list[Incident]]:
        """The last news of these incidents, and all of them under the ids that they were given."""
        changed, unchanged = [], []
        for incident in over:
            told = self._take(incident)
            if told and not told.is_outdated_by(incident, None):
                unchanged.append(told.incident)
            else:
                changed.append(_following(told, incident))
        news = describe(changed)
        self._closed.add(news + unchanged)
        return news, news + unchanged

    def reopen(self, incidents: Sequence[Incident]) -> set[str]:
        """Let these closed incidents stand again. Returns the ids that they were given."""
        if not incidents:
            return set()
        starts = {(one.key, one.activity.first_us) for one in incidents}
        told = self._closed.take(lambda one: (one.key, one.activity.first_us) in starts)
        for one in told:
            self._told.setdefault(one.key, []).append(_Told(one, one.activity.last_us))
        return {one.id for one in told}

    def review(
        self, ongoing: Sequence[Incident], clock_us: int, describe: Describe
    ) -> list[Incident]:
        """The news in a picture of all that is not over. What it lacks is withdrawn."""
        changed, kept = [], []
        for incident in ongoing:
            told = self._take(incident)
            if told and not told.is_outdated_by(incident, clock_us):
                kept.append(told)
            else:
                changed.append(_following(told, incident))
        news, withdrawn = describe(changed), list(map(_withdrawn, self.standing))
        # One that returns after its withdrawal goes on with its id and its count of revisions.
        kept += [
            told
            for told in self._all()
            if told.incident.is_withdrawn
            and abs(clock_us - told.at_us) < told.incident.kind.max_gap_us
        ]
        self._told = {}
        for told in kept + [_Told(incident, clock_us) for incident in news + withdrawn]:
            self._told.setdefault(told.incident.key, []).append(told)
        return news + ranked(withdrawn)

    def _take(self, incident: Incident) -> _Told | None:
        """Late flows may move an incident's start, from which a finished scan takes its id."""
        now, candidates = incident.activity, self._told.get(incident.key, [])
        candidates.sort(key=lambda told: abs(told.incident.activity.first_us - now.first_us))
        for index, told in enumerate(candidates):
            then = told.incident.activity
            gap_us = max(now.first_us, then.first_us) - min(now.last_us, then.last_us)
            if gap_us < incident.kind.max_gap_us:
                candidates.pop(index)
                if not candidates:
                    del self._told[incident.key]
                return told
        return None


def _following(told: _Told | None, incident: Incident) -> Incident:
    if not told:
        return incident
    last = told.incident
    is_repeat = incident.severity <= last.severity and not last.is_withdrawn
    return replace(incident, id=last.id, revision=last.revision + 1, is_repeat=is_repeat)


def _withdrawn(incident: Incident) -> Incident:
    """As low, so that a reader which knows nothing of withdrawals does not page anyone again."""
    revision = incident.revision + 1
    return replace(
        incident, severity=Severity.LOW, revision=revision, is_repeat=True, is_withdrawn=True
    )


def _facts(incident: Incident) -> tuple[object, ...]:
    activity = incident.activity
    counts = map(activity.count, ("flows", "packets", "sources", "targets"))
    return (
        incident.is_withdrawn,
        incident.severity,
        incident.evidence,
        activity.first_us,
        activity.last_us,
        activity.score,
        *counts,
    )
