"""What a detector declares about each class of incident that it finds."""

from collections.abc import Callable
from dataclasses import dataclass

from nadscan.core.flow import SECOND_US, Flows, Mask
from nadscan.features.keys import HOSTS, Key
from nadscan.incidents import evidence
from nadscan.incidents.activity import Activity
from nadscan.incidents.endpoints import Role
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import Technique

BY_SOURCE, BY_VICTIM = ("src",), ("protocol", "dst")


@dataclass(frozen=True, kw_only=True)
class IncidentClass:
    """Grouping, the allowlist and every format read this. It must pickle, so avoid lambdas."""

    name: str  # As in `rule.id`, and in an allowlist's `class`.
    variant: str = ""  # Tells apart classes that share a name, a key and a unit.

    # Flows form one incident if they share this key, which must include a host or a subnet, and the
    # gaps between them are shorter than `max_gap_s`.
    group_by: Key = BY_SOURCE
    max_gap_s: int = 3600

    # The size from which each severity applies. Below the first there is no incident. The unit is
    # any name that `Activity.count` takes.
    severities: tuple[tuple[int, Severity], ...]
    size_unit: str = "flows"
    is_worse_from_inside: bool = False  # If so, an internal source adds a level, up to high.
    # From outside, an incident stays low unless its busiest hour has this many flows.
    background_flows: int = 0
    gives_leads: bool = False  # If so, its incidents are low unless the evidence is strong.

    least_severity: Callable[[Activity], Severity] | None = None
    # A list says what belongs to it. Each scan then finds it anew, also in remembered contacts.
    is_listed: bool = False

    evidence: Callable[[Activity], str] = evidence.of_anything
    technique: Technique | Callable[[Activity], Technique] | None = None
    source_role: Role | Callable[[Activity], Role] = Role.ATTACKER

    # Picks the flows whose source is the victim. Their sides are swapped before grouping.
    victim_is_source: Callable[[Flows], Mask] | None = None
    port_side: str = "dst"  # The side whose port names the service that was attacked or abused.
    names_domains: bool = False  # Its flows' names are replaced by their registered domains.
    needs_openings: bool = False  # The late packets of closed connections make no such incident.
    tracks_sessions: bool = False  # A later session of the same client is a sign of a break-in.

    # A flow can have several classes, but only one exclusive class. Among those, the highest
    # precedence wins, and then the highest score.
    is_exclusive: bool = False
    precedence: int = 0

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def signature(self) -> str:
        """What a state file knows the class by, as several classes may share a name."""
        return f"{self.name}/{'+'.join(self.group_by)}/{self.size_unit}/{self.variant}".rstrip("/")

    @property
    def host(self) -> str:
        """The part of `group_by` that gives an incident its address."""
        return next(part for part in HOSTS if part in self.group_by)

    @property
    def by_victim(self) -> bool:
        return not self.host.startswith("src")

    @property
    def is_about_a_server(self) -> bool:
        """Each incident is a host's contact with one server, which may have many addresses."""
        return not {"server", "site", "name"}.isdisjoint(self.group_by)

    @property
    def is_flood(self) -> bool:
        """Shared scans and guessing are grouped by their victim too, but are background."""
        return self.by_victim and not self.background_flows

    @property
    def max_gap_us(self) -> int:
        return self.max_gap_s * SECOND_US

    def severity_at(self, size: int) -> Severity | None:
        return next((level for limit, level in self.severities[::-1] if size >= limit), None)
