"""Build the incidents that get reported, with their ids and severities."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from nadscan.core.addresses import UNSPECIFIED
from nadscan.core.errors import UsageError
from nadscan.core.flow import Array
from nadscan.core.formatting import list_briefly, pluralise
from nadscan.core.names import NO_DOMAIN
from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.endpoints import Role, describe_hosts
from nadscan.incidents.evidence import why_unverified
from nadscan.incidents.known_hosts import Machine
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.techniques import Technique
from nadscan.inputs.names.machines import Machines
from nadscan.inputs.owners import Owner

# Without these minimums, one false alarm on a busy host would gather hundreds of related flows.
_MIN_FLAGGED, _MIN_FLAGGED_SHARE = 3, 0.1
STRONG_SCORE = 0.98  # From here on, a lead asks for action.
_MAX_ROWS_NAMED, _MAX_NAMES, _MAX_NAME_SHOWN = 8, 3, 80


class Reason(NamedTuple):
    """Something that weighed in a verdict."""

    feature: str
    value: float
    weight: float
    text: str


class Status(StrEnum):
    """How an incident relates to those in a state file."""

    NEW = "new"
    ONGOING = "ongoing"
    RETURNING = "returning"


class IncidentKey(NamedTuple):
    kind: IncidentClass
    address: bytes  # The packed source address, or the victim's if the class is `by_victim`.
    others: tuple[int, ...]  # The values of the rest of the class's `group_by`.


Ended = list[tuple[IncidentKey, Activity]]  # Activities that no later flow can extend.


@dataclass(frozen=True)
class Incident:
    id: str
    key: IncidentKey
    severity: Severity
    evidence: str
    activity: Activity
    source_role: Role
    technique: Technique | None

    reasons: tuple[Reason, ...] = ()  # The highest weight first.
    uids: tuple[str, ...] = ()  # Zeek's uids of the top flows.
    names: tuple[str, ...] = ()  # The commonest names of the targets, or that were asked for.
    other_sessions: tuple[str, ...] = ()  # Hosts that a guesser got into without guessing there.
    machine: Machine | None = None  # The one own host that it comes from.
    owner: Owner | None = None  # Of the outside hosts, if they have only one.
    revision: int = 0  # How often a live scan has reported it before.
    is_repeat: bool = False  # It has been reported before, and nothing that matters has changed.
    status: Status | None = None  # This and the next are set only with a state file.
    first_seen_us: int | None = None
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

    @property
    def is_lead(self) -> bool:
        return self.kind.gives_leads and self.severity is Severity.LOW

    @property
    def is_background(self) -> bool:
        """What any public address gets all day."""
        is_minor = self.severity <= Severity.MEDIUM and bool(self.kind.background_flows)
        return is_minor and not self.activity.direction.is_from_inside

    @property
    def own_host(self) -> bytes | None:
        """The packed address of the one attacker, if that is inside."""
        is_own = self.kind.host == "src" and self.activity.direction.is_from_inside
        return self.key.address if is_own else None

    @property
    def host_key(self) -> bytes | None:
        """This is the same for all addresses of an own machine, once it has been described."""
        return self.machine.key if self.machine else self.own_host

    @property
    def known_targets(self) -> Tally:
        """A log of names may give no address for the other end."""
        return self.activity.tallies["targets"].without(UNSPECIFIED)

    @property
    def target_label(self) -> str:
        if self.known_targets:
            return describe_hosts(self.known_targets)
        count = self.activity.count("names")
        if self.names and count == 1:
            return self.names[0][-_MAX_NAME_SHOWN:]
        return pluralise(count, "name") if count else "unknown"

    @property
    def full_evidence(self) -> str:
        """For where no heading says which machine the host is."""
        machine = self.machine and self.machine.description
        return f"{self.evidence}; the host is {machine}" if machine else self.evidence

    def named(self, texts: Mapping[int, str]) -> "Incident":
        """Add its commonest names, also to the evidence."""
        tally = self.activity.tallies["names"]
        found = [texts[one] for one in tally.commonest(_MAX_NAMES).tolist() if one in texts]
        if not found:
            return self
        shown = ", ".join("..." * (len(n) > _MAX_NAME_SHOWN) + n[-_MAX_NAME_SHOWN:] for n in found)
        more = f" and {len(tally) - len(found):,} more" * (len(tally) > len(found))
        label = "" if found == [NO_DOMAIN] else "name: " if len(tally) == 1 else "names: "
        names = tuple(name for name in found if name != NO_DOMAIN)
        return replace(self, names=names, evidence=f"{self.evidence}; {label}{shown}{more}")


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
    score: float  # The highest score of any row.

    @property
    def flows(self) -> int:
        return len(self.rows)

    @property
    def evidence(self) -> str:
        return f"row{'s' * (len(self.rows) > 1)} {list_briefly(self.rows, _MAX_ROWS_NAMED)}"


def is_incident(kind: IncidentClass, activity: Activity) -> bool:
    """Reject an activity that is too small, or that has few flagged flows among many related."""
    is_by_packets = kind.size_unit == "packets"
    part, unit = ("flagged_packets", "packets") if is_by_packets else ("flagged", "flows")
    total = _size(kind, activity, unit)
    is_stray = activity.count(part) < min(total, max(_MIN_FLAGGED, _MIN_FLAGGED_SHARE * total))
    if kind.needs_openings:
        is_stray |= kind.severity_at(total - activity.count("late")) is None
    return not is_stray and kind.severity_at(_size(kind, activity, kind.size_unit)) is not None


def _size(kind: IncidentClass, activity: Activity, unit: str) -> int:
    """A guesser's first session counts as the guess that worked. Later sessions do not count."""
    return activity.count(unit) - max(activity.count("sessions") - 1, 0) * kind.tracks_sessions


def make_incident(key: IncidentKey, activity: Activity) -> Incident:
    kind = key.kind
    identity = incident_id(kind.name, key.address.hex(), *key.others or [0], activity.first_us)
    role = kind.source_role(activity) if callable(kind.source_role) else kind.source_role
    technique = kind.technique(activity) if callable(kind.technique) else kind.technique
    evidence, severity = kind.evidence(activity), _severity(kind, activity)
    if role is Role.UNVERIFIED:
        evidence += why_unverified(activity)
    return Incident(identity, key, severity, evidence, activity, role, technique)


def _severity(kind: IncidentClass, activity: Activity) -> Severity:
    severity = kind.severity_at(_size(kind, activity, kind.size_unit)) or Severity.LOW
    if kind.is_worse_from_inside and activity.direction.is_from_inside:
        severity = max(severity, Severity.MEDIUM if severity is Severity.LOW else Severity.HIGH)
    elif activity.flows_in_busiest_hour < kind.background_flows:
        severity = Severity.LOW
    if kind.gives_leads and round(activity.score, 2) >= STRONG_SCORE:
        severity = max(severity, Severity.MEDIUM)
    if kind.tracks_sessions and activity.count("sessions"):
        severity = max(severity, Severity.HIGH)
    return max(severity, kind.least_severity(activity)) if kind.least_severity else severity


def incident_id(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def find_by_id(incidents: Iterable[Incident], prefix: str) -> Incident:
    matches = [incident for incident in incidents if incident.id.startswith(prefix.lower())]
    if len(matches) != 1:
        cause = (
            "several incidents have an id that begins with this"
            if matches
            else "no reported incident has this id"
        )
        raise UsageError(f"{prefix}: {cause}. Use the same inputs and options as for that scan")
    return matches[0]


def handovers(key: IncidentKey, machines: Machines) -> list[int]:
    """Return the times at which an incident must end, as its source became another machine.

    Only classes for which one flow is enough are divided, so nothing falls below a threshold.
    """
    is_divisible = key.kind.host == "src" and key.kind.severity_at(1) is not None
    return machines.handovers(key.address) if is_divisible else []


def in_order_of_time(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda one: one.activity.first_us)


def union_of(incidents: Sequence[Incident], name: str) -> Tally:
    return Tally.across([one.activity.tallies[name] for one in incidents])
