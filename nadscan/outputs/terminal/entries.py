"""Choose the entries of the table: which incidents are folded into one, and under which host."""

from collections.abc import Sequence

from nadscan.incidents.hosts import hosts_at_risk, hosts_of_several_kinds
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.outputs.verdict import in_reading_order

_MAX_UNGROUPED = 5
_BEST_SHOWN = 3  # The first of a group of medium incidents, or of leads, are listed one by one.


def shown_in_table(incidents: Sequence[Incident], top: int) -> list[Incident]:
    """A folded line names no host, so it counts only for the background and for low incidents."""
    return [
        one
        for group in listed_groups(incidents, top)
        for one in group
        if len(group) == 1 or one.is_background or one.severity is Severity.LOW
    ]


def listed_groups(incidents: Sequence[Incident], top: int) -> list[list[Incident]]:
    """A host that is named has none of its incidents folded in with another's."""
    ordered = in_reading_order(incidents)
    if not top:
        return [[incident] for incident in ordered]
    groups = _folded(ordered)
    hosts = hosts_at_risk(singles(groups[:top]))
    own: dict[bytes | None, list[Incident]] = {host: [] for host in hosts}
    for one in ordered:
        own.get(one.host_key, []).append(one)
    groups = [[one for one in group if one.host_key not in own] for group in groups]
    groups = [*filter(None, groups), *(group for one in own.values() for group in _folded(one))]
    places = {one.id: place for place, one in enumerate(ordered)}
    return sorted(groups, key=lambda group: places[group[0].id])[:top]


def singles(groups: Sequence[Sequence[Incident]]) -> list[Incident]:
    return [group[0] for group in groups if len(group) == 1]


def _folded(incidents: Sequence[Incident]) -> list[list[Incident]]:
    """Group routine incidents of one severity, class and direction. The others stay alone."""
    by_key: dict[tuple[Severity, str, str, str], list[Incident]] = {}
    hosts = hosts_of_several_kinds(incidents)
    for one in (one for one in incidents if one.host_key not in hosts):
        key = one.severity, one.class_name, one.activity.direction, one.source_role
        by_key.setdefault(key, []).append(one)
    groups = [
        alike[_BEST_SHOWN * (severity is Severity.MEDIUM or alike[0].is_lead) :]
        for (severity, *_), alike in by_key.items()
        if severity <= Severity.MEDIUM and len(alike) > _MAX_UNGROUPED
    ]
    firsts = {group[0].id: group for group in groups}
    folded = {one.id for group in groups for one in group[1:]}
    return [firsts.get(one.id, [one]) for one in incidents if one.id not in folded]
