"""Findings from slice after slice, merged into incidents."""

from collections.abc import Iterator, Sequence

import numpy as np

from nadscan.addresses import packed_addresses
from nadscan.features.groups import rows_by_group
from nadscan.features.keys import Keys
from nadscan.flow import SECOND_US, Array, Flows
from nadscan.incidents.activity import Activity, ends_us
from nadscan.incidents.classes import LONGEST_REACH_S, incident_class
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident, IncidentKey, incident_from, ranked

QUIET_US = 3600 * SECOND_US  # This long with no flow ends an incident.


class IncidentTracker:
    """Where the slices were cut makes no difference to the incidents or to their ids."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self._waiting: list[Findings] = []
        self._open: dict[IncidentKey, Activity] = {}
        self._ended: list[Incident] = []

    def add(self, findings: Findings, slice_end_us: int) -> None:
        """Take the next slice's findings."""
        self._waiting.append(findings)
        # A later slice can still reach back and claim flows that are more recent than this.
        self._settle(slice_end_us - LONGEST_REACH_S * SECOND_US)

    def finish(self) -> list[Incident]:
        self._settle(np.iinfo(np.int64).max)
        return ranked(self._ended)

    def _settle(self, before_us: int) -> None:
        if not self._waiting:
            return
        columns = zip(*(vars(findings).values() for findings in self._waiting), strict=True)
        found = _each_flow_once(Findings(*map(np.concatenate, columns)))
        is_settled = found.flows["start_us"] < before_us
        self._waiting = [found.take(np.flatnonzero(~is_settled))]
        for label in np.unique(found.classes[is_settled]):
            of_class = found.take(np.flatnonzero(is_settled & (found.classes == label)))
            for key, activity in _activities(self._class_names[label], of_class):
                self._extend(key, activity)
        for key, activity in list(self._open.items()):
            if activity.last_us + QUIET_US <= before_us:
                self._end(key)

    def _extend(self, key: IncidentKey, activity: Activity) -> None:
        if key in self._open and activity.first_us - self._open[key].last_us >= QUIET_US:
            self._end(key)
        if key in self._open:
            self._open[key].absorb(activity)
        else:
            self._open[key] = activity

    def _end(self, key: IncidentKey) -> None:
        if incident := incident_from(key, self._open.pop(key)):
            self._ended.append(incident)


def _each_flow_once(found: Findings) -> Findings:
    """In order of time. The model's own verdict on a flow wins, and then the first class."""
    order = np.lexsort([found.classes, -found.scores, found.places])
    return found.take(order[np.diff(found.places[order], prepend=-1) > 0])


def _activities(class_name: str, found: Findings) -> Iterator[tuple[IncidentKey, Activity]]:
    by_victim = incident_class(class_name).by_victim
    side, flows = "dst" if by_victim else "src", found.flows
    groups = Keys(flows)[("protocol", "dst") if by_victim else ("src",)]
    for rows in rows_by_group(groups):
        address = packed_addresses(flows.take(rows[:1]), side)[0].tobytes()
        key = IncidentKey(class_name, address, int(flows["protocol"][rows[0]]) if by_victim else 0)
        for stretch in np.split(rows, _after_quiet(flows.take(rows))):
            yield key, Activity.of(flows.take(stretch), found.scores[stretch])


def _after_quiet(flows: Flows) -> Array:
    busy_until_us = np.maximum.accumulate(ends_us(flows))
    return np.flatnonzero(flows["start_us"][1:] - busy_until_us[:-1] >= QUIET_US) + 1
