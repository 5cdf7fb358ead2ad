"""One incident for a campaign to whose flows the model gave two classes."""

from collections.abc import Mapping

import numpy as np

from nadscan.core.flow import SECOND_US
from nadscan.incidents.activity import Activity
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.incident import Incident, IncidentKey, is_incident, make_incident

_MAX_GAP_US = 60 * SECOND_US
_MAX_PACKETS_RATIO = 3  # Anything much larger is no mere part.

Ended = list[tuple[IncidentKey, Activity]]
_Numbered = dict[IncidentKey, dict[int, Activity]]  # By their places in a list.


def merged(ended: Ended) -> list[Incident]:
    """The incidents among these activities, each key's of which are in order of time."""
    wholes, taken_in = _incidents(ended), dict[int, tuple[str, ...]]()
    for number, (key, activity) in enumerate(ended):
        if (whole := _whole_of(key, activity, wholes)) is not None:
            ended[whole][1].merge(activity)
            taken_in[whole] = (key.kind.name,)
            wholes.get(key, {}).pop(number, None)
    return [
        make_incident(key, activity, taken_in.get(number, ()))
        for key, activities in wholes.items()
        for number, activity in activities.items()
    ]


def without_allowed_parts(ended: Ended, allowed: Ended) -> tuple[Ended, Ended]:
    """The rest, and the parts of allowed incidents to which only their own class was a bar."""
    wholes, rest, parts = _incidents(allowed), Ended(), Ended()
    for key, activity in ended:
        is_covered = NO_ENTRY not in activity.parent_entries
        is_part = is_covered and _whole_of(key, activity, wholes) is not None
        (parts if is_part else rest).append((key, activity))
    return rest, parts


def may_yet_merge(ended: Ended, ongoing: Mapping[IncidentKey, Activity]) -> set[bytes]:
    """The addresses of those ended activities that border on one which is not over."""
    kinds = {key.kind for key in ongoing}
    return {
        key.address
        for key, activity in ended
        for kind in kinds
        if key.kind.part_of == kind or kind.part_of == key.kind
        if (other := ongoing.get(key._replace(kind=kind)))
        and other.first_us - activity.last_us <= _MAX_GAP_US
    }


def _incidents(ended: Ended) -> _Numbered:
    found: _Numbered = {}
    for number, (key, activity) in enumerate(ended):
        if is_incident(key.kind, activity):
            found.setdefault(key, {})[number] = activity
    return found


def _whole_of(key: IncidentKey, part: Activity, wholes: _Numbered) -> int | None:
    kind = key.kind
    candidates = wholes.get(key._replace(kind=kind.part_of), {}).items() if kind.part_of else ()
    return next((n for n, whole in candidates if _is_part(part, whole, kind.by_victim)), None)


def _is_part(part: Activity, whole: Activity, by_victim: bool) -> bool:
    gap_us = max(part.first_us, whole.first_us) - min(part.last_us, whole.last_us)
    return (
        gap_us <= _MAX_GAP_US
        and part.count("packets") <= _MAX_PACKETS_RATIO * whole.count("packets")
        and all(
            np.isin(part.tallies[name].values, whole.tallies[name].values).all()
            for name in ("protocols", "targets")
        )
        and (not by_victim or _is_from_the_same_ports(part, whole))
    )


def _is_from_the_same_ports(part: Activity, whole: Activity) -> bool:
    """Exporters give port 0 to the later fragments of large replies."""
    return not np.setdiff1d(part.ports("src"), whole.ports("src")).any()
