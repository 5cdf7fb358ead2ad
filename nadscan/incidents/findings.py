"""The flows of one slice that belong in incidents: those flagged, and those that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.addresses import IPNetwork
from nadscan.features.groups import group_numbers
from nadscan.features.keys import Keys
from nadscan.flow import SECOND_US, Array, Flows, Mask
from nadscan.incidents.allowlist import NO_ENTRY, Entry, matching_entries
from nadscan.incidents.campaigns import leading_up
from nadscan.incidents.classes import incident_class
from nadscan.incidents.successes import sessions_after_logins
from nadscan.incidents.zones import locate
from nadscan.inputs.direction import turn
from nadscan.model.model import ANOMALY
from nadscan.timeline import Slice

QUIET_US = 3600 * SECOND_US  # This long with no flow ends an incident.


@dataclass(frozen=True)
class Site:
    """What an operator has said about their network."""

    home: Sequence[IPNetwork] = ()
    allowlist: Sequence[Entry] = ()


NO_SITE = Site()


@dataclass(frozen=True)
class Findings:
    flows: Flows  # Turned, where need be, so that a victim is the destination.
    places: Array  # Among all flows, so that one found from two slices can be counted once.
    classes: Array
    scores: Array  # Zero for a flow that the model did not flag itself.
    entries: Array  # The allowlist's first that covers the flow, or NO_ENTRY.

    def take(self, rows: Array) -> "Findings":
        return Findings(*(column.take(rows) for column in vars(self).values()))

    def only(self, which: Mask) -> "Findings":
        return self.take(np.flatnonzero(which))

    def leaders(self, class_names: Sequence[str]) -> Array:
        """The places of the few flows that could turn out to be their incident's top flow."""
        is_anomaly = (np.array(class_names) == ANOMALY)[self.classes]
        may_lead = (self.scores > 0) & (self.entries == NO_ENTRY)
        may_lead[is_anomaly] &= ~np.isin(self.places[is_anomaly], self.places[~is_anomaly])
        places = [np.empty(0, np.int64)]
        for label in np.unique(self.classes):
            some = self.only(may_lead & (self.classes == label))
            groups = incident_groups(some.flows, incident_class(class_names[label]).by_victim)
            # Two incidents with one key are too far apart to share such a stretch of time.
            groups = group_numbers(groups, some.flows["start_us"] // QUIET_US)
            order = np.lexsort([-some.places, -some.scores, groups])
            places.append(some.places[order][np.diff(groups[order], prepend=-1) > 0])
        return np.concatenate(places)


def incident_groups(flows: Flows, by_victim: bool) -> Array:
    return Keys(flows)[("protocol", "dst") if by_victim else ("src",)]


def find(
    part: Slice, classes: Array, scores: Array, class_names: Sequence[str], site: Site = NO_SITE
) -> Findings:
    """From the model's verdicts on the slice's own flows. A flow may occur more than once."""
    flagged = np.flatnonzero(classes)
    others = list(_companions(part, classes, class_names))
    rows = np.concatenate([part.own_rows[flagged], *(some for some, _ in others)])
    labels = np.concatenate([classes[flagged], *(np.full(len(some), n) for some, n in others)])
    all_scores = np.zeros(len(rows), np.float32)
    # Finer differences are noise, and would make any flow at all an incident's top one.
    all_scores[: len(flagged)] = scores[flagged].round(2).clip(0.01)

    flows = part.flows.take(rows)
    for label in np.unique(labels):
        if victim_is_source := incident_class(class_names[label]).victim_is_source:
            turn(flows, (labels == label) & victim_is_source(flows))
    locate(flows, site.home)
    entries = matching_entries(site.allowlist, flows, labels, class_names)
    return Findings(flows, part.places[rows], labels, all_scores, entries)


def _companions(
    part: Slice, classes: Array, class_names: Sequence[str]
) -> Iterator[tuple[Array, int]]:
    keys = Keys(part.flows)
    for label, name in enumerate(class_names):
        kind = incident_class(name)
        is_flagged = np.zeros(len(part.flows), np.bool_)
        is_flagged[part.own] = classes == label
        if kind.campaign and is_flagged.any():
            yield leading_up(part.flows, is_flagged, keys[kind.campaign.key], kind.campaign), label
        if kind.seeks_entry:
            rows = sessions_after_logins(part.flows)
            yield rows[np.isin(rows, part.own_rows)], label
