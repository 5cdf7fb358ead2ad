"""The one table of how each class of flagged flows becomes incidents."""

from collections.abc import Callable
from dataclasses import dataclass

from nadscan.features.keys import Key
from nadscan.incidents import evidence
from nadscan.incidents.activity import Activity
from nadscan.incidents.severity import Severity


@dataclass(frozen=True)
class IncidentClass:
    # Flows are grouped by their source, or else by protocol and victim.
    by_victim: bool
    # What the incident's size is a count of, and the size from which each severity holds.
    # Less than the first size is a stray verdict and no incident.
    size: str
    severities: tuple[tuple[int, Severity], ...]
    evidence: Callable[[Activity], str]
    # Earlier, similar flows with the same key belong to a flagged flow's campaign, as far back as
    # this many flows would reach at its pace, up to this many seconds.
    campaign: Key = ()
    reach_flows: int = 0
    longest_reach_s: int = 0

    def severity_at(self, size: int) -> Severity | None:
        return next((level for least, level in self.severities[::-1] if size >= least), None)


_CLASSES = {
    "port-scan": IncidentClass(
        by_victim=False,
        size="ports",
        severities=((10, Severity.LOW), (100, Severity.MEDIUM), (10_000, Severity.HIGH)),
        evidence=evidence.of_port_scan,
        campaign=("src", "protocol", "dst"),
        reach_flows=400,
        longest_reach_s=3600,
    ),
    "host-sweep": IncidentClass(
        by_victim=False,
        size="targets",
        severities=((10, Severity.LOW), (100, Severity.MEDIUM), (10_000, Severity.HIGH)),
        evidence=evidence.of_host_sweep,
        campaign=("src", "protocol", "service"),
        reach_flows=500,
        longest_reach_s=3600,
    ),
    "flood": IncidentClass(
        by_victim=True,
        size="packets",
        severities=((200, Severity.HIGH), (1_000_000, Severity.CRITICAL)),
        evidence=evidence.of_flood,
        campaign=("protocol", "dst"),
        reach_flows=1000,
        longest_reach_s=60,
    ),
}


def _by_flows(*severities: tuple[int, Severity], by_victim: bool = False) -> IncidentClass:
    return IncidentClass(by_victim, "flows", severities, evidence.of_anything)


# The papers' models judge single flows, so a single flow makes an incident, if a small one.
_PROBING = _by_flows((1, Severity.LOW), (100, Severity.MEDIUM), (10_000, Severity.HIGH))
_DENIAL = _by_flows((1, Severity.LOW), (20, Severity.MEDIUM), (200, Severity.HIGH), by_victim=True)
_CLASSES |= {
    **dict.fromkeys(("probe", "probing-nmap", "probing-ip-sweep", "probing-port-sweep"), _PROBING),
    **dict.fromkeys(("dos", "ddos-smurf"), _DENIAL),
    "r2l": _by_flows((1, Severity.MEDIUM), (20, Severity.HIGH)),
    "u2r": _by_flows((1, Severity.HIGH)),
    "anomaly": _by_flows((1, Severity.LOW), (100, Severity.MEDIUM)),
}
_ANY_OTHER = _by_flows((1, Severity.MEDIUM))

LONGEST_REACH_S = max(kind.longest_reach_s for kind in _CLASSES.values())


def incident_class(name: str) -> IncidentClass:
    return _CLASSES.get(name, _ANY_OTHER)
