"""Group findings into incidents, one time range after another."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from nadscan.core.addresses import packed_addresses
from nadscan.core.columns import by_column
from nadscan.core.flow import Array, Flows, concat_flows, ends_us
from nadscan.core.hashes import combine_hashes
from nadscan.engine.grouping import group_ids, rows_by_group
from nadscan.features.keys import DERIVED_PARTS, Keys, columns_of, key_hashes
from nadscan.features.predicates import is_session
from nadscan.incidents.activity import Activity
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import WITHDRAWN, Findings, concat_findings
from nadscan.incidents.hosts import HostEvidence, ranked
from nadscan.incidents.incident import (
    Ended,
    Incident,
    IncidentKey,
    handovers,
    is_incident,
    make_incident,
)
from nadscan.incidents.known_hosts import KnownHost
from nadscan.incidents.sessions import Guesses, with_later_sessions
from nadscan.inputs.names.machines import Machines


@dataclass(frozen=True)
class Outcome:
    incidents: list[Incident] = field(default_factory=list)  # The most severe first.
    suppressed: list[Incident] = field(default_factory=list)  # The incidents in the allowed flows.
    hits: Counter[int] = field(default_factory=Counter)  # Allowed flows, by their entry's index.


class IncidentTracker:
    """How the findings are split between calls makes no difference to the incidents or ids."""

    def __init__(
        self, classes: Sequence[IncidentClass], machines: Machines, hosts: Sequence[KnownHost] = ()
    ) -> None:
        self._classes, self._machines = classes, machines
        self.on_grouped: Callable[[Findings], None] = lambda found: None
        self._tracks_sessions = np.array([kind.tracks_sessions for kind in classes])
        self._guesses = Guesses()
        self._waiting: list[Findings] = []
        self._reported, self._allowed = _Grouping(classes, machines), _Grouping(classes, machines)
        self._hits: Counter[int] = Counter()
        self._hosts = HostEvidence(hosts)
        self._previews: dict[bytes, list[Incident]] = {}  # By address, while nothing changes there.

    def add(self, findings: Findings) -> None:
        if (is_withdrawn := findings.scores == WITHDRAWN).any():
            keys = _flows_and_labels(findings)[is_withdrawn]
            self._waiting = [w.filter(~np.isin(_flows_and_labels(w), keys)) for w in self._waiting]
            findings = findings.filter(~is_withdrawn)
        guesses = findings.filter(self._tracks_sessions[findings.labels] & (findings.scores > 0))
        self._guesses.add(guesses.flows, guesses.labels)
        self._waiting.append(findings)

    def advance(self, until_us: int) -> None:
        """Group the findings before this time, as no later ones will compete for their flows."""
        if not self._waiting:
            return
        found = concat_findings(self._waiting)
        is_due = found.flows["start_us"] < until_us
        self._waiting = [found.filter(~is_due)]
        found = self.without_unrelated_sessions(found.filter(is_due))
        found = _without_repeats(found, self._classes)
        self.on_grouped(found)
        is_allowed = found.entries != NO_ENTRY
        self._reported.add(found.filter(~is_allowed), until_us)
        self._allowed.add(found.filter(is_allowed), until_us)
        hits = np.bincount(found.entries[is_allowed & (found.indices >= 0)])
        self._hits.update(dict(enumerate(hits.tolist())))

    def without_unrelated_sessions(self, found: Findings) -> Findings:
        """An unflagged session belongs in an incident only if its client had guessed there."""
        is_unrelated = self._tracks_sessions[found.labels] & (found.scores == 0)
        is_unrelated &= is_session(found.flows)
        sessions = found.filter(is_unrelated)
        is_unrelated[is_unrelated] = ~self._guesses.precede(sessions.flows, sessions.labels)
        return found.filter(~is_unrelated)

    def guessers_with_sessions(self, flows: Flows) -> set[bytes]:
        """Return the packed addresses of the guessers that have a session among these flows."""
        sessions, found = flows.compress(is_session(flows)), set[bytes]()
        for label in np.flatnonzero(self._tracks_sessions).tolist():
            matching = sessions.compress(self._guesses.precede(sessions, label))
            found.update(packed_addresses(matching, "src").tolist())
        return found

    def reopen(self, outcome: Outcome) -> None:
        """Take back incidents that `take_ended` has returned."""
        for incident in outcome.incidents + outcome.suppressed:
            self._previews.pop(incident.key.address, None)
        self._reported.ended += [(i.key, i.activity) for i in outcome.incidents]
        self._allowed.ended += [(i.key, i.activity) for i in outcome.suppressed]

    def take_ended(self, held: Collection[bytes] = ()) -> Outcome:
        """Remove and return the incidents that have ended, except those of the `held` addresses."""
        held = {*held, *self._awaiting_sessions()}
        ended = self._reported.take_ended(held), self._allowed.take_ended(held)
        reported, allowed = (
            [
                make_incident(key, activity)
                for key, activity in own
                if is_incident(key.kind, activity)
            ]
            for own in with_later_sessions(*ended)
        )
        hits, self._hits = self._hits, Counter()
        return Outcome(ranked(self._hosts.weigh(reported)), allowed, hits)

    def finish(self) -> Outcome:
        self.advance(np.iinfo(np.int64).max)
        return self.take_ended()

    def preview(self, parts: Sequence[Findings]) -> list[Incident]:
        """Return the incidents that `finish` would give with these further findings.

        An incident stays open for a day, so only the addresses with news are worked out again.
        """
        trial = IncidentTracker(self._classes, self._machines)
        trial._guesses, trial._waiting = copy.copy(self._guesses), list(self._waiting)
        trial._hosts = copy.copy(self._hosts)
        for part in parts:
            trial.add(part)
        active = {
            key.address
            for found in map(trial.without_unrelated_sessions, trial._waiting)
            for label in np.unique(found.labels)
            for key, _ in _groups(self._classes[label], found.filter(found.labels == label).flows)
        }
        stale = active | self._reported.take_changed() | self._allowed.take_changed()
        known = {address: own for address, own in self._previews.items() if address not in stale}
        trial._reported, trial._allowed = self._reported.copy(known), self._allowed.copy(known)
        incidents = trial.finish().incidents
        self._previews = {address: [] for address in self._reported.addresses()} | known
        for incident in incidents:
            self._previews.setdefault(incident.key.address, []).append(incident)
        for address in active:
            self._previews.pop(address, None)
        return ranked(incidents + [incident for own in known.values() for incident in own])

    def possible_top_flows(self, others: Sequence[Activity] = ()) -> tuple[Array, Flows]:
        """Return the row indices and flows that may yet be among an incident's top flows."""
        activities = [*self._reported.activities(), *self._allowed.activities(), *others]
        indices = [part.indices for part in self._waiting]
        indices += [activity.top_members["index"] for activity in activities]
        flows = [part.flows for part in self._waiting] + [a.top_flows for a in activities]
        return np.concatenate([np.empty(0, np.int64), *indices]), concat_flows(flows)

    def forget(self, max_guessed_services: int) -> None:
        """Bound a live scan's memory: drop the oldest guesses, and the lists of member flows."""
        self._guesses.keep_latest(max_guessed_services)
        for activity in self._reported.activities() + self._allowed.activities():
            activity.member_parts.clear()

    def _awaiting_sessions(self) -> set[bytes]:
        """Return the guessers whose sessions must wait, as they or the guesses are ongoing."""
        ongoing = [*self._reported.ongoing.items(), *self._allowed.ongoing.items()]
        with_sessions = {
            key
            for key, activity in ongoing + self._reported.ended + self._allowed.ended
            if activity.count("sessions") and key.kind.tracks_sessions
        }
        return {key.address for key, _ in ongoing if key in with_sessions}


class _Grouping:
    def __init__(self, classes: Sequence[IncidentClass], machines: Machines) -> None:
        self._classes, self._machines = classes, machines
        self.ongoing: dict[IncidentKey, Activity] = {}
        self.ended: Ended = []
        self._changed: set[bytes] = set()

    def add(self, found: Findings, until_us: int) -> None:
        """Add findings, which must be all that remain before `until_us`."""
        for label in np.unique(found.labels):
            of_class = found.filter(found.labels == label)
            for key, activity in _activities(self._classes[label], of_class, self._machines):
                self._extend(key, activity)
        for key, activity in list(self.ongoing.items()):
            if activity.last_us + key.kind.max_gap_us <= until_us:
                self._end(key)

    def take_ended(self, held: Collection[bytes]) -> Ended:
        """Remove and return the ended activities, except those of the held addresses."""
        taken = [pair for pair in self.ended if pair[0].address not in held]
        self.ended = [pair for pair in self.ended if pair[0].address in held]
        self._changed.update(key.address for key, _ in taken)
        return taken

    def take_changed(self) -> set[bytes]:
        """Return the addresses whose activities have grown or gone since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def addresses(self) -> set[bytes]:
        return {key.address for key in chain(self.ongoing, (key for key, _ in self.ended))}

    def copy(self, without: Collection[bytes]) -> "_Grouping":
        other = _Grouping(self._classes, self._machines)
        for key, activity in self.ongoing.items():
            if key.address not in without:
                other.ongoing[key] = copy.deepcopy(activity)
        other.ended = [(k, copy.deepcopy(a)) for k, a in self.ended if k.address not in without]
        return other

    def activities(self) -> list[Activity]:
        return [*self.ongoing.values(), *(activity for _, activity in self.ended)]

    def _extend(self, key: IncidentKey, activity: Activity) -> None:
        self._changed.add(key.address)
        if earlier := self.ongoing.get(key):
            times_us = handovers(key, self._machines)
            is_handed_over = any(earlier.first_us < at <= activity.first_us for at in times_us)
            if is_handed_over or activity.first_us - earlier.last_us >= key.kind.max_gap_us:
                self._end(key)
        if key in self.ongoing:
            self.ongoing[key].merge(activity)
        else:
            self.ongoing[key] = activity

    def _end(self, key: IncidentKey) -> None:
        if (activity := self.ongoing.pop(key)).count("flagged") or activity.count("sessions"):
            self.ended.append((key, activity))


def _flows_and_labels(found: Findings) -> Array:
    return combine_hashes(found.indices, found.labels)


def _without_repeats(found: Findings, classes: Sequence[IncidentClass]) -> Findings:
    """Keep one finding for each flow and class, or for each flow if exclusive, in order of time.

    The highest precedence wins, then the highest score, and then the first class.
    """
    rivals = np.array([0 if kind.is_exclusive else n for n, kind in enumerate(classes, 1)])
    keys = found.indices * (len(classes) + 1) + rivals[found.labels]
    if (is_listed := np.array([kind.is_listed for kind in classes])[found.labels]).any():
        # One flow may ask for several listed names.
        keys = group_ids(keys, is_listed * key_hashes(found.flows, ("site",)))
        keys = found.indices * len(keys) + keys
    precedences = np.array([kind.precedence for kind in classes])[found.labels]
    order = np.lexsort([found.labels, -found.scores, -precedences, keys])
    is_first = np.diff(keys[order], prepend=keys[order[:1]] - 1) > 0
    rows = order[is_first]
    # Only a flow that reached a live scan late has an index out of the order of time.
    return found.take(rows[np.argsort(found.flows["start_us"][rows], kind="stable")])


def _groups(kind: IncidentClass, flows: Flows) -> Iterator[tuple[IncidentKey, Array]]:
    columns = by_column(flows, DERIVED_PARTS)
    others = [columns[c] for part in kind.group_by if part != kind.host for c in columns_of(part)]
    addresses = packed_addresses(columns, kind.host)
    for rows in rows_by_group(Keys(flows)[kind.group_by]):
        values = tuple(int(column[rows[0]]) for column in others)
        yield IncidentKey(kind, addresses[rows[0]].tobytes(), values), rows


def _activities(
    kind: IncidentClass, found: Findings, machines: Machines
) -> Iterator[tuple[IncidentKey, Activity]]:
    starts_us, finishes_us = found.flows["start_us"], ends_us(found.flows)
    keys, runs = list[IncidentKey](), list[Array]()
    for key, rows in _groups(kind, found.flows):
        gaps_us = starts_us[rows[1:]] - np.maximum.accumulate(finishes_us[rows[:-1]])
        is_end = gaps_us >= kind.max_gap_us
        if times_us := handovers(key, machines):
            is_end |= np.diff(np.searchsorted(times_us, starts_us[rows], "right")) > 0
        runs += np.split(rows, np.flatnonzero(is_end) + 1)
        keys += [key] * (len(runs) - len(keys))
    found, firsts = found.take(np.concatenate(runs)), np.cumsum([0, *map(len, runs[:-1])])
    columns = found.flows, found.indices, found.scores, found.are_replies
    return zip(keys, Activity.of_runs(*columns, found.are_predicted, firsts), strict=True)
