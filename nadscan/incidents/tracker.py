"""Findings from one stretch of time after another, merged into incidents."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import Array, Flows, Mask, concat_flows, ends_us
from nadscan.features.groups import rows_by_group
from nadscan.features.predicates import is_session
from nadscan.incidents.activity import Activity
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.classes import incident_class
from nadscan.incidents.findings import QUIET_US, Findings, concat_findings, incident_groups
from nadscan.incidents.incident import Incident, IncidentKey, ranked
from nadscan.incidents.merging import Ended, may_yet_merge, merged, without_allowed_parts
from nadscan.incidents.sessions import Guesses, with_later_sessions
from nadscan.model.model import ANOMALY


@dataclass(frozen=True)
class Outcome:
    incidents: list[Incident] = field(default_factory=list)  # The most severe first.
    suppressed: list[Incident] = field(default_factory=list)  # What allowed flows would have made.
    hits: Counter[int] = field(default_factory=Counter)  # Those flows, by their entry's place.


class IncidentTracker:
    """Where the stretches were cut makes no difference to the incidents or to their ids."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self._seeks_entry = np.array([incident_class(name).tracks_sessions for name in class_names])
        self._is_anomaly = np.array(class_names) == ANOMALY
        self._guesses = Guesses()
        self._waiting: list[Findings] = []
        self._reported, self._allowed = _Grouping(class_names), _Grouping(class_names)
        self._hits: Counter[int] = Counter()

    def add(self, findings: Findings, out_of_reach_us: int) -> None:
        """Take the next findings. No later ones will claim a flow before that time."""
        guesses = findings.filter(self._seeks_entry[findings.classes] & (findings.scores > 0))
        self._guesses.add(guesses.flows, guesses.classes)
        self._waiting.append(self.without_unrelated_sessions(findings))
        self._settle(out_of_reach_us)

    def without_unrelated_sessions(self, found: Findings) -> Findings:
        """An unflagged session belongs in an incident only if its client had guessed there."""
        is_unrelated = self._seeks_entry[found.classes] & (found.scores == 0)
        is_unrelated &= is_session(found.flows)
        sessions = found.filter(is_unrelated)
        is_unrelated[is_unrelated] = ~self._guesses.precede(sessions.flows, sessions.classes)
        return found.filter(~is_unrelated)

    def guessers_with_sessions(self, flows: Flows) -> set[bytes]:
        """The packed addresses of those that have one among these flows."""
        sessions, found = flows.compress(is_session(flows)), set[bytes]()
        for label in np.flatnonzero(self._seeks_entry).tolist():
            theirs = sessions.compress(self._guesses.precede(sessions, label))
            found.update(packed_addresses(theirs, "src").tolist())
        return found

    def reopen(self, outcome: Outcome) -> None:
        """Take back incidents that were given as ended."""
        self._reported.ended += [(one.key, one.activity) for one in outcome.incidents]
        self._allowed.ended += [(one.key, one.activity) for one in outcome.suppressed]

    def take_ended(self, held: Collection[bytes] = ()) -> Outcome:
        """What no later flow can change, but for the `held` addresses. The tracker forgets it."""
        both = self._reported, self._allowed
        held = {*held, *self._awaiting_sessions()}
        for one, other in product(both, both):
            held |= may_yet_merge(one.ended, other.going_on)
        reported, allowed = with_later_sessions(*(one.take_ended(held) for one in both))
        reported, parts = without_allowed_parts(reported, allowed)
        hits, self._hits = sum((part.whole_entries for _, part in parts), self._hits), Counter()
        return Outcome(ranked(merged(reported)), merged(allowed + parts), hits)

    def finish(self) -> Outcome:
        self._settle(np.iinfo(np.int64).max)
        return self.take_ended()

    def held(self, others: Sequence[Activity] = ()) -> tuple[Array, Flows]:
        """The flows that may yet be the top ones of an incident, and first their places."""
        activities = [*self._reported.activities(), *self._allowed.activities(), *others]
        indices = [one.indices for one in self._waiting]
        indices += [one.top_members["index"] for one in activities]
        flows = [one.flows for one in self._waiting] + [one.top_flows for one in activities]
        return np.concatenate([np.empty(0, np.int64), *indices]), concat_flows(flows)

    def forget(self, max_guessed_services: int) -> None:
        """For a scan without end, which cannot keep every guess, or every flow of an incident."""
        self._guesses.keep_latest(max_guessed_services)
        for activity in self._reported.activities() + self._allowed.activities():
            activity.member_parts.clear()

    def _awaiting_sessions(self) -> set[bytes]:
        """The guessers with sessions that cannot be joined yet, as they or the guesses go on."""
        going_on = [*self._reported.going_on.items(), *self._allowed.going_on.items()]
        with_sessions = {
            key
            for key, activity in going_on + self._reported.ended + self._allowed.ended
            if activity.count("sessions") and incident_class(key.class_name).tracks_sessions
        }
        return {key.address for key, _ in going_on if key in with_sessions}

    def _settle(self, before_us: int) -> None:
        if not self._waiting:
            return
        found = _each_flow_once(concat_findings(self._waiting), self._is_anomaly)
        is_settled, is_allowed = found.flows["start_us"] < before_us, found.entries != NO_ENTRY
        self._waiting = [found.filter(~is_settled)]
        self._reported.add(found.filter(is_settled & ~is_allowed), before_us)
        self._allowed.add(found.filter(is_settled & is_allowed), before_us)
        self._hits.update(
            dict(enumerate(np.bincount(found.entries[is_settled & is_allowed]).tolist()))
        )


class _Grouping:
    def __init__(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self.going_on: dict[IncidentKey, Activity] = {}
        self.ended: Ended = []

    def add(self, found: Findings, until_us: int) -> None:
        """Take all the findings that are left up to a time."""
        for label in np.unique(found.classes):
            of_class = found.filter(found.classes == label)
            for key, activity in _activities(self._class_names[label], of_class):
                self._extend(key, activity)
        for key, activity in list(self.going_on.items()):
            if activity.last_us + QUIET_US <= until_us:
                self._end(key)

    def take_ended(self, held: Collection[bytes]) -> Ended:
        """But for those of these addresses."""
        over = [pair for pair in self.ended if pair[0].address not in held]
        self.ended = [pair for pair in self.ended if pair[0].address in held]
        return over

    def activities(self) -> list[Activity]:
        return [*self.going_on.values(), *(activity for _, activity in self.ended)]

    def _extend(self, key: IncidentKey, activity: Activity) -> None:
        if key in self.going_on and activity.first_us - self.going_on[key].last_us >= QUIET_US:
            self._end(key)
        if key in self.going_on:
            self.going_on[key].merge(activity)
        else:
            self.going_on[key] = activity

    def _end(self, key: IncidentKey) -> None:
        if (activity := self.going_on.pop(key)).count("flagged") or activity.count("sessions"):
            self.ended.append((key, activity))


def _each_flow_once(found: Findings, is_anomaly: Mask) -> Findings:
    """In order of time. A named attack wins, then the model's own verdict, then the first class."""
    order = np.lexsort([found.classes, -found.scores, is_anomaly[found.classes], found.indices])
    rows = order[np.diff(found.indices[order], prepend=-1) > 0]
    # Only a flow that reached a live scan late has a place out of the order of time.
    return found.take(rows[np.argsort(found.flows["start_us"][rows], kind="stable")])


def _activities(class_name: str, found: Findings) -> Iterator[tuple[IncidentKey, Activity]]:
    by_victim = incident_class(class_name).by_victim
    side, flows = "dst" if by_victim else "src", found.flows
    for rows in rows_by_group(incident_groups(flows, by_victim)):
        address = packed_addresses(flows.take(rows[:1]), side)[0].tobytes()
        key = IncidentKey(class_name, address, int(flows["protocol"][rows[0]]) if by_victim else 0)
        for stretch in np.split(rows, _after_quiet(flows.take(rows))):
            some = found.take(stretch)
            columns = some.indices, some.scores, some.whole_entries, some.are_replies
            yield key, Activity.of(some.flows, *columns)


def _after_quiet(flows: Flows) -> Array:
    busy_until_us = np.maximum.accumulate(ends_us(flows))
    return np.flatnonzero(flows["start_us"][1:] - busy_until_us[:-1] >= QUIET_US) + 1
