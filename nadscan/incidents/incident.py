"""An incident, as it is reported."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import incident_class
from nadscan.incidents.severity import Severity

# One mistake about a busy host would otherwise gather hundreds of its earlier flows.
_LEAST_FLAGGED_PACKETS, _LEAST_FLAGGED_SHARE = 3, 0.1


class IncidentKey(NamedTuple):
    class_name: str
    address: bytes  # Packed: the source's, or the victim's.
    protocol: int  # Zero for classes that are grouped by source.


@dataclass(frozen=True)
class Incident:
    id: str
    class_name: str
    severity: Severity
    evidence: str
    activity: Activity


def incident_from(key: IncidentKey, activity: Activity) -> Incident | None:
    """None if the activity is too small for its class, or rests on a few stray verdicts."""
    kind = incident_class(key.class_name)
    severity = kind.severity_at(activity.count(kind.size))
    least_flagged = max(_LEAST_FLAGGED_PACKETS, _LEAST_FLAGGED_SHARE * activity.count("packets"))
    if not severity or (kind.campaign and activity.count("flagged") < least_flagged):
        return None
    identity = incident_id(key.class_name, key.address.hex(), key.protocol, activity.first_us)
    return Incident(identity, key.class_name, severity, kind.evidence(activity), activity)


def incident_id(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def ranked(incidents: list[Incident]) -> list[Incident]:
    """The most severe first, and among equals the largest."""
    return sorted(
        incidents,
        key=lambda one: (
            -one.severity.rank,
            -one.activity.count("flows"),
            one.activity.first_us,
            one.id,
        ),
    )
