"""Find the sessions that follow password guessing, and add them to the guesser's incident."""

import numpy as np

from nadscan.core.flow import Array, Flows, Mask, concat_rows
from nadscan.core.hashes import combine_hashes
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.incidents.activity import Activity
from nadscan.incidents.incident import IncidentKey, is_incident
from nadscan.incidents.merging import Ended

_GUESSED = np.dtype([("key", "i8"), ("first_us", "i8"), ("last_us", "i8")])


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
