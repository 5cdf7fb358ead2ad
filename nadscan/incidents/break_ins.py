"""Add a guesser's later sessions to the incident of its guesses."""

import numpy as np

from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import IncidentKey, is_incident
from nadscan.incidents.merging import Ended


def with_later_sessions(reported: Ended, allowed: Ended) -> tuple[Ended, Ended]:
    """A quiet hour, or the allowlist, puts sessions in another group than their guesses.

    They join the source's latest incident at their service. If that is allowed and they are not,
    it is reported after all.
    """
    incidents: dict[IncidentKey, list[Activity]] = {}
    separate = Ended()
    for key, activity in reported + allowed:
        if incident_class(key.class_name).seeks_entry:
            if is_incident(key, activity):
                incidents.setdefault(key, []).append(activity)
            elif activity.count("sessions"):
                separate.append((key, activity))

    to_report, joined = {activity for _, activity in reported}, set[Activity]()
    for key, sessions in separate:
        guesses = _cause_of(sessions, incidents.get(key, []))
        if guesses and (sessions in to_report or guesses not in to_report):
            guesses.absorb(sessions)
            joined.add(sessions)
            if sessions in to_report:
                to_report.add(guesses)
    rest = [(key, activity) for key, activity in reported + allowed if activity not in joined]
    return (
        [(key, activity) for key, activity in rest if activity in to_report],
        [(key, activity) for key, activity in rest if activity not in to_report],
    )


def _cause_of(sessions: Activity, incidents: list[Activity]) -> Activity | None:
    """The last incident before the first session, or else the first before any of them."""
    first_us, last_us = sessions.tallies["session_starts"].values[[0, -1]]
    related = [one for one in incidents if one.first_us <= last_us and _is_there(one, sessions)]
    return min(
        related,
        key=lambda one: (one.first_us > first_us, abs(one.first_us - first_us)),
        default=None,
    )


def _is_there(guesses: Activity, sessions: Activity) -> bool:
    return all(
        np.isin(sessions.tallies[theirs].values, guesses.tallies[own].values).any()
        for theirs, own in (("session_targets", "targets"), ("ports", "ports"))
    )
