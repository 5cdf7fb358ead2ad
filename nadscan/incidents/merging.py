"""One incident for a campaign to whose flows the model gave two classes."""

from collections.abc import Mapping, Sequence

import numpy as np

from nadscan.flow import SECOND_US
from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import Incident, IncidentKey, incident_from, is_incident

_LONGEST_GAP_US = 60 * SECOND_US
_MOST_PACKETS_RATIO = 3  # Anything much larger is no mere part.


def merged(ended: Sequence[tuple[IncidentKey, Activity]]) -> list[Incident]:
    """The incidents among these activities, each key's of which are in order of time."""
    wholes: dict[IncidentKey, dict[int, Activity]] = {}
    for number, (key, activity) in enumerate(ended):
        if is_incident(key, activity):
            wholes.setdefault(key, {})[number] = activity

    taken_in: dict[int, tuple[str, ...]] = {}
    for number, (key, activity) in enumerate(ended):
        kind = incident_class(key.class_name)
        whole_key = key._replace(class_name=kind.part_of or "")
        for whole_number, whole in wholes.get(whole_key, {}).items():
            if _is_part(activity, whole, kind.by_victim):
                whole.absorb(activity)
                taken_in[whole_number] = (key.class_name,)
                wholes.get(key, {}).pop(number, None)
                break
    return [
        incident_from(key, activity, taken_in.get(number, ()))
        for key, activities in wholes.items()
        for number, activity in activities.items()
    ]


def may_yet_merge(
    ended: Sequence[tuple[IncidentKey, Activity]], going_on: Mapping[IncidentKey, Activity]
) -> set[bytes]:
    """The addresses of those ended activities that border on one which is not over."""
    names = {key.class_name for key in going_on}
    return {
        key.address
        for key, activity in ended
        for name in _related(key.class_name, names)
        if (other := going_on.get(key._replace(class_name=name)))
        and other.first_us - activity.last_us <= _LONGEST_GAP_US
    }


def _related(name: str, others: set[str]) -> list[str]:
    whole = incident_class(name).part_of
    return [one for one in others if one == whole or incident_class(one).part_of == name]


def _is_part(part: Activity, whole: Activity, by_victim: bool) -> bool:
    gap_us = max(part.first_us, whole.first_us) - min(part.last_us, whole.last_us)
    return (
        gap_us <= _LONGEST_GAP_US
        and part.count("packets") <= _MOST_PACKETS_RATIO * whole.count("packets")
        and all(
            np.isin(part.tallies[name].values, whole.tallies[name].values).all()
            for name in ("protocols", "targets")
        )
        and (not by_victim or _is_from_the_same_ports(part, whole))
    )


def _is_from_the_same_ports(part: Activity, whole: Activity) -> bool:
    """Exporters give port 0 to the later fragments of large replies."""
    return not np.setdiff1d(part.ports("src"), whole.ports("src")).any()
