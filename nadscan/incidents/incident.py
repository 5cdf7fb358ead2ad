"""An incident, as it is reported."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import incident_class
from nadscan.incidents.severity import Severity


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
    """None if the activity is too small to be what its class says."""
    kind = incident_class(key.class_name)
    size = activity.count(kind.size)
    reached = [severity for least, severity in kind.severities if size >= least]
    if not reached:
        return None
    identity = f"{key.class_name} {key.address.hex()} {key.protocol} {activity.first_us}"
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    return Incident(digest, key.class_name, reached[-1], kind.evidence(activity), activity)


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
