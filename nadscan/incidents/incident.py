"""An incident, as it is reported."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import IncidentClass, incident_class
from nadscan.incidents.endpoints import Role
from nadscan.incidents.evidence import why_unverified
from nadscan.incidents.severity import Severity
from nadscan.model.explain import Reason

# One mistake about a busy host would otherwise gather hundreds of its earlier flows.
_MIN_FLAGGED, _MIN_FLAGGED_SHARE = 3, 0.1


class IncidentKey(NamedTuple):
    class_name: str
    address: bytes  # Packed: the source's, or the victim's.
    protocol: int  # Zero for classes that are grouped by source.


@dataclass(frozen=True)
class Incident:
    id: str
    key: IncidentKey
    severity: Severity
    evidence: str
    activity: Activity
    source_role: Role
    merged_classes: tuple[str, ...] = ()  # Others that the model gave to some of its flows.
    reasons: tuple[Reason, ...] = ()  # The weightiest first.
    uids: tuple[str, ...] = ()  # Zeek's, of its top flows.
    revision: int = 0  # How often a live scan has reported it before.
    is_repeat: bool = False  # A live scan's update that is no more severe than the last.
    is_withdrawn: bool = False  # Reported live, and then undone by later traffic.

    @property
    def class_name(self) -> str:
        return self.key.class_name

    @property
    def flows(self) -> int:
        return self.activity.count("flows")

    @property
    def top_index(self) -> int:
        return int(self.activity.top_members["index"][0])


def is_incident(key: IncidentKey, activity: Activity) -> bool:
    """Not if the activity is too small for its class, or rests on a few stray verdicts."""
    kind = incident_class(key.class_name)
    part, whole = ("flagged_packets", "packets") if kind.by_victim else ("flagged", "flows")
    least_flagged = max(_MIN_FLAGGED, _MIN_FLAGGED_SHARE * _size(kind, activity, whole))
    is_stray = kind.campaign and activity.count(part) < least_flagged
    return not is_stray and kind.severity_at(_size(kind, activity, kind.size)) is not None


def _size(kind: IncidentClass, activity: Activity, unit: str) -> int:
    """A guesser's first session is the try that worked. The later ones are no tries."""
    return activity.count(unit) - max(activity.count("sessions") - 1, 0) * kind.tracks_sessions


def incident_from(key: IncidentKey, activity: Activity, merged: tuple[str, ...]) -> Incident:
    kind = incident_class(key.class_name)
    identity = incident_id(key.class_name, key.address.hex(), key.protocol, activity.first_us)
    role, evidence = kind.source_role(activity), kind.evidence(activity)
    if role is Role.UNVERIFIED:
        evidence += why_unverified(activity)
    return Incident(identity, key, _severity(kind, activity), evidence, activity, role, merged)


def _severity(kind: IncidentClass, activity: Activity) -> Severity:
    severity = kind.severity_at(_size(kind, activity, kind.size)) or Severity.LOW
    # Every public address is probed all day. A host of one's own that probes has been taken over.
    if kind.campaign and activity.direction.is_from_inside:
        severity = max(severity, Severity.MEDIUM if severity is Severity.LOW else Severity.HIGH)
    if kind.tracks_sessions and activity.count("sessions"):
        severity = max(severity, Severity.HIGH)
    return severity


def incident_id(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def ranked(incidents: list[Incident]) -> list[Incident]:
    """The most severe first, and among equals the largest."""
    return sorted(
        incidents,
        key=lambda one: (
            -one.severity.rank,
            -one.flows,
            one.activity.first_us,
            one.id,
        ),
    )
