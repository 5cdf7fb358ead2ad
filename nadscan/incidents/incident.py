"""An incident, as it is reported."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from nadscan.core.flow import Array
from nadscan.core.formatting import list_briefly
from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.endpoints import Role
from nadscan.incidents.evidence import why_unverified
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import Technique
from nadscan.model.explain import Reason

# One mistake about a busy host would otherwise gather hundreds of its earlier flows.
_MIN_FLAGGED, _MIN_FLAGGED_SHARE = 3, 0.1
_MAX_ROWS_NAMED = 8


class IncidentKey(NamedTuple):
    kind: IncidentClass
    address: bytes  # Packed: the source's or, if the class does not group by that, the victim's.
    others: tuple[int, ...]  # The values of the rest of the class's `group_by`.


@dataclass(frozen=True)
class Incident:
    id: str
    key: IncidentKey
    severity: Severity
    evidence: str
    activity: Activity
    source_role: Role
    technique: Technique | None
    merged_classes: tuple[str, ...] = ()  # Others that the model gave to some of its flows.
    reasons: tuple[Reason, ...] = ()  # The weightiest first.
    uids: tuple[str, ...] = ()  # Zeek's, of its top flows.
    revision: int = 0  # How often a live scan has reported it before.
    is_repeat: bool = False  # A live scan's update that is no more severe than the last.
    is_withdrawn: bool = False  # Reported live, and then undone by later traffic.

    @property
    def kind(self) -> IncidentClass:
        return self.key.kind

    @property
    def class_name(self) -> str:
        return self.kind.name

    @property
    def flows(self) -> int:
        return self.activity.count("flows")

    @property
    def top_index(self) -> int:
        return int(self.activity.top_members["index"][0])


@dataclass(frozen=True)
class RowIncident:
    """Flagged rows of KDD features with the same file, class and service."""

    id: str
    class_name: str
    severity: Severity
    service: str | None
    file: str
    time_us: int  # When the file was last changed.
    rows: Array
    score: float  # The highest of any row.

    @property
    def flows(self) -> int:
        return len(self.rows)

    @property
    def evidence(self) -> str:
        return f"row{'s' * (len(self.rows) > 1)} {list_briefly(self.rows, _MAX_ROWS_NAMED)}"


def is_incident(kind: IncidentClass, activity: Activity) -> bool:
    """Not if it is too small for its class, or is a few flagged flows among many related ones."""
    part, unit = ("flagged_packets", "packets") if kind.by_victim else ("flagged", "flows")
    total = _size(kind, activity, unit)
    is_stray = activity.count(part) < min(total, max(_MIN_FLAGGED, _MIN_FLAGGED_SHARE * total))
    return not is_stray and kind.severity_at(_size(kind, activity, kind.size_unit)) is not None


def _size(kind: IncidentClass, activity: Activity, unit: str) -> int:
    """A guesser's first session is the try that worked. The later ones are no tries."""
    return activity.count(unit) - max(activity.count("sessions") - 1, 0) * kind.tracks_sessions


def make_incident(key: IncidentKey, activity: Activity, merged: tuple[str, ...]) -> Incident:
    kind = key.kind
    identity = incident_id(kind.name, key.address.hex(), *key.others or [0], activity.first_us)
    role = kind.source_role(activity) if callable(kind.source_role) else kind.source_role
    technique = kind.technique(activity) if callable(kind.technique) else kind.technique
    evidence = kind.evidence(activity) + (
        why_unverified(activity) if role is Role.UNVERIFIED else ""
    )
    return Incident(
        identity, key, _severity(kind, activity), evidence, activity, role, technique, merged
    )


def _severity(kind: IncidentClass, activity: Activity) -> Severity:
    severity = kind.severity_at(_size(kind, activity, kind.size_unit)) or Severity.LOW
    if kind.is_worse_from_inside and activity.direction.is_from_inside:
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
