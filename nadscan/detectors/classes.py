"""Grouping, severity, evidence and ATT&CK technique for each class that a model can name."""

import re
from dataclasses import replace
from enum import IntEnum, auto

from nadscan.features.predicates import is_unsolicited, source_only_replies, source_receives
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import BY_VICTIM, IncidentClass
from nadscan.incidents.endpoints import Role, role_in_flood
from nadscan.incidents.severity import Severity
from nadscan.model.model import ANOMALY, ATTACK

_LOW, _MEDIUM, _HIGH, _CRITICAL = Severity
_SCANNING = ((10, _LOW), (100, _MEDIUM), (10_000, _HIGH))
_FLOODING = ((200, _HIGH), (1_000_000, _CRITICAL))


class Precedence(IntEnum):
    """Of the classes that would explain a flow, the most specific takes it."""

    ANOMALY = -1
    FLOOD = auto()
    REFLECTION = auto()
    NETWORK_FLOOD = auto()
    SWEEP = auto()
    PORT_SCAN = auto()
    SHARED_SWEEP = auto()
    SHARED_SCAN = auto()
    SHARED_GUESSING = auto()
    GUESSING = auto()
    USERS_LABEL = auto()
    COMPROMISE = auto()


# Every public address is probed all day, but an internal host that attacks has been compromised.
_TRAFFIC = IncidentClass(name="", severities=(), is_exclusive=True, is_worse_from_inside=True)
# Scanners and guessers pause for hours and then go on, so the slowest of them grow large too.
_PATIENT = replace(_TRAFFIC, max_gap_s=86_400, background_flows=100)
PORT_SCAN = replace(
    _PATIENT,
    name="port-scan",
    severities=_SCANNING,
    size_unit="ports",
    evidence=evidence.of_port_scan,
    technique=techniques.of_port_scan,
    precedence=Precedence.PORT_SCAN,
)
HOST_SWEEP = replace(
    _PATIENT,
    name="host-sweep",
    severities=_SCANNING,
    size_unit="targets",
    evidence=evidence.of_host_sweep,
    technique=techniques.of_host_sweep,
    needs_openings=True,
    precedence=Precedence.SWEEP,
)
REFLECTION = replace(
    _TRAFFIC,
    name="reflection",
    group_by=BY_VICTIM,
    severities=_FLOODING,
    size_unit="packets",
    evidence=evidence.of_reflection,
    technique=techniques.REFLECTION,
    source_role=Role.REFLECTOR,
    victim_is_source=source_receives,
    port_side="src",
    precedence=Precedence.REFLECTION,
)
FLOOD = replace(
    _TRAFFIC,
    name="flood",
    group_by=BY_VICTIM,
    severities=_FLOODING,
    size_unit="packets",
    evidence=evidence.of_flood,
    technique=techniques.of_flood,
    source_role=role_in_flood,
    victim_is_source=source_only_replies,
)
PASSWORD_GUESSING = replace(
    _PATIENT,
    name="password-guessing",
    severities=((15, _LOW), (200, _MEDIUM), (10_000, _HIGH)),
    evidence=evidence.of_password_guessing,
    technique=techniques.PASSWORD_GUESSING,
    tracks_sessions=True,
    precedence=Precedence.GUESSING,
)
# One of the site's own hosts has been taken over. Its flows may look like any attack above.
COMPROMISE = IncidentClass(
    name="",
    max_gap_s=86_400,
    severities=((1, _HIGH),),
    is_exclusive=True,
    precedence=Precedence.COMPROMISE,
)
# What its messages or its habits give away. Each host has one incident of a class at a time.
INTRUSION = IncidentClass(
    name="",
    max_gap_s=86_400,
    severities=((1, _LOW),),
    gives_leads=True,
    evidence=evidence.of_intrusion,
)

# The papers' models judge single flows, so one flagged flow is enough for an incident.
_OTHER = IncidentClass(name=ATTACK, severities=((1, _MEDIUM),), is_exclusive=True)
_PROBE = replace(_OTHER, severities=((1, _LOW), *_SCANNING[1:]), technique=techniques.of_port_scan)
_DOS = replace(
    _OTHER,
    group_by=BY_VICTIM,
    severities=((1, _LOW), (20, _MEDIUM), (200, _HIGH)),
    victim_is_source=is_unsolicited,
)

KNOWN_CLASSES = {
    kind.name: kind
    for kind in (
        *(PORT_SCAN, HOST_SWEEP, FLOOD, REFLECTION, PASSWORD_GUESSING, _OTHER),
        *(replace(_PROBE, name=name) for name in ("probe", "probing-nmap", "probing-port-sweep")),
        replace(_PROBE, name="probing-ip-sweep", technique=techniques.of_host_sweep),
        replace(_DOS, name="dos", technique=techniques.of_flood, source_role=role_in_flood),
        replace(
            _DOS, name="ddos-smurf", technique=techniques.REFLECTION, source_role=Role.UNVERIFIED
        ),
        replace(_OTHER, name="r2l", severities=((1, _MEDIUM), (20, _HIGH))),
        replace(_OTHER, name="u2r", severities=((1, _HIGH),)),
        replace(
            _OTHER,
            name=ANOMALY,
            severities=((1, _LOW), (100, _MEDIUM)),
            precedence=Precedence.ANOMALY,
        ),
    )
}

# A user's own label takes over the flows of the class that it resembles, so it gets the same rules.
_SIMILAR_NAMES = {
    r"drdos|reflect|amplif|smurf": REFLECTION,
    r"\bd?dos\b|flood": FLOOD,
    r"patator|guess|(ssh|ftp|rdp|telnet).*brute|brute.*(ssh|ftp|rdp|telnet)": PASSWORD_GUESSING,
}


def base_class(name: str) -> IncidentClass:
    """Return the known class with this name, or else the one whose rules suit it."""
    similar = (kind for pattern, kind in _SIMILAR_NAMES.items() if re.search(pattern, name))
    return KNOWN_CLASSES.get(name) or next(similar, _OTHER)


def incident_class(name: str) -> IncidentClass:
    return KNOWN_CLASSES.get(name) or replace(
        base_class(name), name=name, precedence=Precedence.USERS_LABEL
    )
