"""Merge the activities of an attack whose flows were given two classes into one incident."""

from collections.abc import Mapping

import numpy as np

from nadscan.core.flow import SECOND_US
from nadscan.incidents.activity import Activity
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.incident import Incident, IncidentKey, is_incident, make_incident

_MAX_GAP_US = 60 * SECOND_US
_MAX_PACKETS_RATIO = 3  # A part may have at most this many times the packets of the whole.

Ended = list[tuple[IncidentKey, Activity]]
_Indexed = dict[IncidentKey, dict[int, Activity]]  # The inner keys are indices into an `Ended`.


def merge_parts(ended: Ended) -> list[Incident]:
    """Return the incidents in these activities, which must be in order of time for each key."""
    wholes, merged_classes = _incidents(ended), dict[int, tuple[str, ...]]()
    for index, (key, activity) in enumerate(ended):
        if (whole := _whole_of(key, activity, wholes)) is not None:
            ended[whole][1].merge(activity)
            merged_classes[whole] = (key.kind.name,)
            wholes.get(key, {}).pop(index, None)
    return [
        make_incident(key, activity, merged_classes.get(index, ()))
        for key, activities in wholes.items()
        for index, activity in activities.items()
    ]


def without_allowed_parts(ended: Ended, allowed: Ended) -> tuple[Ended, Ended]:
    """Split off the parts of allowed incidents that the allowlist missed only by their class."""
    wholes, rest, parts = _incidents(allowed), Ended(), Ended()
    for key, activity in ended:
        is_covered = NO_ENTRY not in activity.tallies["parent_entries"].values
        is_part = is_covered and _whole_of(key, activity, wholes) is not None
        (parts if is_part else rest).append((key, activity))
    return rest, parts


def may_yet_merge(ended: Ended, ongoing: Mapping[IncidentKey, Activity]) -> set[bytes]:
    """Return the addresses of the ended activities that are adjacent to an ongoing one."""
    kinds = {key.kind for key in ongoing}
    return {
        key.address
        for key, activity in ended
        for kind in kinds
        if key.kind.part_of == kind or kind.part_of == key.kind
        if (other := ongoing.get(key._replace(kind=kind)))
        and other.first_us - activity.last_us <= _MAX_GAP_US
    }


def _incidents(ended: Ended) -> _Indexed:
    found: _Indexed = {}
    for index, (key, activity) in enumerate(ended):
        if is_incident(key.kind, activity):
            found.setdefault(key, {})[index] = activity
    return found


def _whole_of(key: IncidentKey, part: Activity, wholes: _Indexed) -> int | None:
    kind = key.kind
    candidates = wholes.get(key._replace(kind=kind.part_of), {}).items() if kind.part_of else ()
    return next((n for n, whole in candidates if _is_part(part, whole, kind.by_victim)), None)


def _is_part(part: Activity, whole: Activity, by_victim: bool) -> bool:
    return (
        part.gap_us(whole) <= _MAX_GAP_US
        and part.count("packets") <= _MAX_PACKETS_RATIO * whole.count("packets")
        and all(
            np.isin(part.tallies[name].values, whole.tallies[name].values).all()
            for name in ("protocols", "targets")
        )
        and (not by_victim or _has_same_source_ports(part, whole))
    )


def _has_same_source_ports(part: Activity, whole: Activity) -> bool:
    """Exporters give port 0 to the later fragments of large replies."""
    return not np.setdiff1d(part.ports("src"), whole.ports("src")).any()
