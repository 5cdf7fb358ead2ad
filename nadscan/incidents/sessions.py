"""Find the sessions that follow password guessing, at the guessed service or at any other host."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import Array, Flows, Mask, concat_flows, concat_rows
from nadscan.core.formatting import list_in_words
from nadscan.core.hashes import combine_hashes
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.predicates import is_session, is_to_login_port
from nadscan.incidents.activity import Activity
from nadscan.incidents.incident import Ended, Incident, IncidentKey, is_incident, union_of
from nadscan.incidents.tally import Tally
from nadscan.inputs.timeline import Timeline

_GUESSED = np.dtype([("key", "i8"), ("first_us", "i8"), ("last_us", "i8")])
_MAX_NAMED = 3
_MIN_SESSION_PACKETS = 12  # Fewer cannot have carried one, whatever their size.
_MAX_LOGIN_S, _MAX_REFUSAL_BYTES = 600, 5000  # Beyond both, a quiet login is a session too.


class Guesses:
    """Records when each client guessed at each service, for each class that tracks sessions."""

    def __init__(self) -> None:
        self._guessed = np.empty(0, _GUESSED)  # Sorted by key.

    def add(self, flows: Flows, labels: Array) -> None:
        if not len(flows):
            return
        new = np.empty(len(flows), _GUESSED)
        new["key"], new["first_us"] = _keys(flows, labels), flows["start_us"]
        new["last_us"] = new["first_us"]
        both = concat_rows([self._guessed, new], _GUESSED)
        both = both.take(both["key"].argsort(kind="stable"))
        firsts = np.flatnonzero(np.append(True, both["key"][1:] != both["key"][:-1]))
        self._guessed = both.take(firsts)
        self._guessed["first_us"] = np.minimum.reduceat(both["first_us"], firsts)
        self._guessed["last_us"] = np.maximum.reduceat(both["last_us"], firsts)

    def precede(self, flows: Flows, labels: Array | int) -> Mask:
        """Return which of these flows came after a guess, however long after."""
        if not len(self._guessed):
            return np.zeros(len(flows), np.bool_)
        keys = _keys(flows, labels)
        known = self._guessed.take(self._guessed["key"].searchsorted(keys), mode="clip")
        return np.asarray((known["key"] == keys) & (known["first_us"] <= flows["start_us"]))

    def keep_latest(self, count: int) -> None:
        if len(self._guessed) > count:
            self._guessed = self._guessed.take(np.sort(self._guessed["last_us"].argsort()[-count:]))


def _keys(flows: Flows, labels: Array | int) -> Array:
    return combine_hashes(key_hashes(flows, CONVERSATION), np.asarray(labels))


def with_later_sessions(reported: Ended, allowed: Ended) -> tuple[Ended, Ended]:
    """Add sessions to their guesses, where a quiet hour or the allowlist has separated them.

    Sessions join the source's latest incident at their service. If that incident is allowed and
    the sessions are not, it is reported after all.
    """
    incidents: dict[IncidentKey, list[Activity]] = {}
    separate = Ended()
    for key, activity in reported + allowed:
        if key.kind.tracks_sessions:
            if is_incident(key.kind, activity):
                incidents.setdefault(key, []).append(activity)
            elif activity.count("sessions"):
                separate.append((key, activity))

    to_report, joined = {activity for _, activity in reported}, set[Activity]()
    for key, sessions in separate:
        guesses = _cause_of(sessions, incidents.get(key, []))
        if guesses and (sessions in to_report or guesses not in to_report):
            guesses.merge(sessions)
            joined.add(sessions)
            if sessions in to_report:
                to_report.add(guesses)
    rest = [(key, activity) for key, activity in reported + allowed if activity not in joined]
    return (
        [(key, activity) for key, activity in rest if activity in to_report],
        [(key, activity) for key, activity in rest if activity not in to_report],
    )


def _cause_of(sessions: Activity, incidents: list[Activity]) -> Activity | None:
    """Return the last incident before the first session, or else the first before any session."""
    first_us, last_us = sessions.tallies["session_starts"].values[[0, -1]]
    related = [a for a in incidents if a.first_us <= last_us and _shares_service(a, sessions)]
    return min(
        related, key=lambda a: (a.first_us > first_us, abs(a.first_us - first_us)), default=None
    )


def _shares_service(guesses: Activity, sessions: Activity) -> bool:
    return all(
        np.isin(sessions.tallies[session_tally].values, guesses.tallies[guess_tally].values).any()
        for session_tally, guess_tally in (("session_targets", "targets"), ("ports", "ports"))
    )


class Logins(NamedTuple):
    sessions: Flows
    is_unknown: bool  # There may be others, which the input does not show.


def logins_of(guessers: Tally, timeline: Timeline) -> Logins:
    sessions, is_unknown = [], False
    for chunk in timeline.chunks:
        flows = chunk.flows.view()
        flows = flows.compress(is_to_login_port(flows))
        flows = flows.compress(np.isin(packed_addresses(flows, "src"), guessers.values))
        may_be_session = ~(flows["src_packets"] < _MIN_SESSION_PACKETS)
        sessions.append(flows.compress(_is_session(flows)))
        is_unknown |= bool(np.isnan(flows["src_bytes"] + flows["dst_bytes"])[may_be_session].any())
    return Logins(concat_flows(sessions), is_unknown)


def _is_session(flows: Flows) -> Mask:
    is_long = (flows["duration_s"] > _MAX_LOGIN_S) & (flows["dst_bytes"] > _MAX_REFUSAL_BYTES)
    is_long[is_long] = is_to_login_port(flows.compress(is_long))
    return np.asarray(is_session(flows) | is_long)


class Sessions:
    """Records on which hosts each client had a session."""

    def __init__(self) -> None:
        self._hosts: dict[bytes, set[bytes]] = {}

    def add(self, flows: Flows) -> set[bytes]:
        """Return the packed addresses of the clients that got into a further host."""
        sessions, clients = flows.compress(_is_session(flows)), set()
        sides = (packed_addresses(sessions, side).tolist() for side in ("src", "dst"))
        for client, host in zip(*sides, strict=True):
            if host not in (hosts := self._hosts.setdefault(client, set())):
                hosts.add(host)
                clients.add(client)
        return clients

    def keep_latest(self, count: int) -> None:
        if len(self._hosts) > count:
            self._hosts = dict(list(self._hosts.items())[-count // 2 :])

    def added_to(self, incident: Incident) -> Incident:
        """Add the hosts on which an outside guesser had a session that its incident lacks."""
        if not (self._hosts and _is_outside_guessing(incident)):
            return incident
        tallies = incident.activity.tallies
        found = {h for one in tallies["sources"].values.tolist() for h in self._hosts.get(one, ())}
        found.difference_update(tallies["session_targets"].values.tolist())
        if not (hosts := tuple(map(address_text, sorted(found)))):
            return incident
        evidence = f"{incident.evidence}; also had a session on {list_in_words(hosts, _MAX_NAMED)}"
        return replace(incident, other_sessions=hosts, evidence=evidence)


def with_other_sessions(incidents: list[Incident], timeline: Timeline) -> list[Incident]:
    sessions = Sessions()
    if guessing := list(filter(_is_outside_guessing, incidents)):
        sessions.add(logins_of(union_of(guessing, "sources"), timeline).sessions)
    return list(map(sessions.added_to, incidents))


def _is_outside_guessing(incident: Incident) -> bool:
    """An own host has sessions on other hosts in the course of its work."""
    return incident.kind.tracks_sessions and not incident.activity.direction.is_from_inside
