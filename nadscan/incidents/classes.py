"""The one table of how each class of flagged flows becomes incidents."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from nadscan.core.flow import Flows, Mask
from nadscan.detectors.classifier.campaigns import Campaign, is_probe, is_unwelcome
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import (
    is_amplified,
    is_short_login,
    is_unsolicited,
    sent_only_resets,
    source_receives,
)
from nadscan.incidents import evidence, techniques
from nadscan.incidents.activity import Activity
from nadscan.incidents.endpoints import Role, role_in_flood
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import Technique


@dataclass(frozen=True)
class IncidentClass:
    # What the incident's size is a count of, and the size from which each severity holds.
    # Less than the first size is a stray verdict and no incident.
    size: str
    severities: tuple[tuple[int, Severity], ...]
    evidence: Callable[[Activity], str]
    # Flows are grouped by their source or, with this, by protocol and victim. It tells in which
    # flows the victim is the source.
    victim_is_source: Callable[[Flows], Mask] | None = None
    campaign: Campaign | None = None
    part_of: str | None = None  # A class whose campaigns often begin as this one's do.
    port_side: str = "dst"  # Whose port names the service that was attacked or abused.
    tracks_sessions: bool = False  # A session that follows it is a sign of success.
    technique: Callable[[Activity], Technique | None] = lambda activity: None
    source_role: Callable[[Activity], Role] = lambda activity: Role.ATTACKER

    @property
    def by_victim(self) -> bool:
        return self.victim_is_source is not None

    def severity_at(self, size: int) -> Severity | None:
        return next((level for least, level in self.severities[::-1] if size >= least), None)


_SCANNING = ((10, Severity.LOW), (100, Severity.MEDIUM), (10_000, Severity.HIGH))
_FLOODING = ((200, Severity.HIGH), (1_000_000, Severity.CRITICAL))

_CLASSES = {
    "port-scan": IncidentClass(
        size="ports",
        severities=_SCANNING,
        evidence=evidence.of_port_scan,
        technique=techniques.of_port_scan,
        campaign=Campaign(("src", "protocol", "dst"), is_probe, 400, 3600),
    ),
    "host-sweep": IncidentClass(
        size="targets",
        severities=_SCANNING,
        evidence=evidence.of_host_sweep,
        technique=techniques.of_host_sweep,
        campaign=Campaign(("src", "protocol", "service"), is_probe, 500, 3600),
        part_of="port-scan",
    ),
    "flood": IncidentClass(
        size="packets",
        severities=_FLOODING,
        evidence=evidence.of_flood,
        technique=techniques.of_flood,
        source_role=role_in_flood,
        victim_is_source=lambda flows: is_unsolicited(flows) | sent_only_resets(flows),
        campaign=Campaign(("protocol", "dst"), is_unwelcome, 1000, 60),
        part_of="reflection",
    ),
    "reflection": IncidentClass(
        size="packets",
        severities=_FLOODING,
        evidence=evidence.of_reflection,
        technique=techniques.of_reflection,
        source_role=lambda activity: Role.REFLECTOR,
        victim_is_source=source_receives,
        campaign=Campaign(("protocol", "receiver"), is_amplified, 1000, 60),
        port_side="src",
    ),
    "password-guessing": IncidentClass(
        size="flows",
        severities=((15, Severity.LOW), (200, Severity.MEDIUM), (10_000, Severity.HIGH)),
        evidence=evidence.of_password_guessing,
        technique=techniques.of_password_guessing,
        campaign=Campaign(CONVERSATION, is_short_login, 100, 3600),
        tracks_sessions=True,
    ),
}


def _by_flows(*severities: tuple[int, Severity], by_victim: bool = False) -> IncidentClass:
    return IncidentClass(
        "flows", severities, evidence.of_anything, is_unsolicited if by_victim else None
    )


# The papers' models judge single flows, so a single flow makes an incident, if a small one.
_PROBING = _by_flows((1, Severity.LOW), (100, Severity.MEDIUM), (10_000, Severity.HIGH))
_DENIAL = _by_flows((1, Severity.LOW), (20, Severity.MEDIUM), (200, Severity.HIGH), by_victim=True)
_CLASSES |= {
    **dict.fromkeys(
        ("probe", "probing-nmap", "probing-port-sweep"),
        replace(_PROBING, technique=techniques.of_port_scan),
    ),
    "probing-ip-sweep": replace(_PROBING, technique=techniques.of_host_sweep),
    "dos": replace(_DENIAL, technique=techniques.of_flood, source_role=role_in_flood),
    "ddos-smurf": replace(
        _DENIAL, technique=techniques.of_reflection, source_role=lambda activity: Role.UNVERIFIED
    ),
    "r2l": _by_flows((1, Severity.MEDIUM), (20, Severity.HIGH)),
    "u2r": _by_flows((1, Severity.HIGH)),
    "anomaly": _by_flows((1, Severity.LOW), (100, Severity.MEDIUM)),
}
_ANY_OTHER = _by_flows((1, Severity.MEDIUM))
# A learnt label takes over the flows of the class that it resembles, so it must be grouped alike.
_KIN = {
    r"drdos|reflect|amplif|smurf": "reflection",
    r"\bd?dos\b|flood": "flood",
    r"patator|guess|(ssh|ftp|rdp|telnet).*brute|brute.*(ssh|ftp|rdp|telnet)": "password-guessing",
}

MAX_REACH_S = max(kind.campaign.max_reach_s for kind in _CLASSES.values() if kind.campaign)
KNOWN_CLASSES = tuple(_CLASSES)


def incident_class(name: str) -> IncidentClass:
    kin = (known for pattern, known in _KIN.items() if re.search(pattern, name))
    return _CLASSES.get(name) or _CLASSES.get(next(kin, ""), _ANY_OTHER)
