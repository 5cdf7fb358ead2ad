"""The flows that belong in incidents: those flagged, and those that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.addresses import IPNetwork
from nadscan.core.flow import (
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    concat_flows,
    concat_rows,
    swap_sides,
)
from nadscan.core.icmp import is_icmp_error, is_icmp_reply
from nadscan.features.groups import group_ids
from nadscan.features.keys import Keys
from nadscan.features.predicates import is_unsolicited, sent_only_resets
from nadscan.incidents.allowlist import NO_ENTRY, Entry, matching_entries
from nadscan.incidents.classes import incident_class
from nadscan.incidents.zones import locate
from nadscan.model.model import ANOMALY

QUIET_US = 3600 * SECOND_US  # This long with no flow ends an incident.

# A flow by its place, with a place in the model's classes and a score as in `Findings`.
VERDICT = np.dtype([("index", "i8"), ("label", "i4"), ("score", "f4")])


@dataclass(frozen=True)
class Site:
    """What an operator has said about their network."""

    home: Sequence[IPNetwork] = ()
    allowlist: Sequence[Entry] = ()


NO_SITE = Site()


@dataclass(frozen=True)
class Findings:
    flows: Flows  # Turned, where need be, so that a victim is the destination.
    indices: Array  # Among all flows, so that one found twice can be counted once.
    classes: Array
    scores: Array  # Zero for a flow that the model did not flag itself.
    entries: Array  # The allowlist's first that covers the flow, or NO_ENTRY.
    whole_entries: Array  # The same, were the flow of the class that its own can be a part of.
    are_replies: Array  # The source, as turned, sent only what a host sends in reply.

    def take(self, rows: Array) -> "Findings":
        return Findings(*(column.take(rows) for column in vars(self).values()))

    def filter(self, which: Mask) -> "Findings":
        return self.take(np.flatnonzero(which))

    def leaders(self, class_names: Sequence[str]) -> Array:
        """The places of the few flows that could turn out to be their incident's top flow."""
        is_anomaly = (np.array(class_names) == ANOMALY)[self.classes]
        may_lead = (self.scores > 0) & (self.entries == NO_ENTRY)
        may_lead[is_anomaly] &= ~np.isin(self.indices[is_anomaly], self.indices[~is_anomaly])
        indices = [np.empty(0, np.int64)]
        for label in np.unique(self.classes):
            some = self.filter(may_lead & (self.classes == label))
            groups = incident_groups(some.flows, incident_class(class_names[label]).by_victim)
            # Two incidents with one key are too far apart to share such a stretch of time.
            groups = group_ids(groups, some.flows["start_us"] // QUIET_US)
            order = np.lexsort([-some.indices, -some.scores, groups])
            indices.append(some.indices[order][np.diff(groups[order], prepend=-1) > 0])
        return np.concatenate(indices)


def incident_groups(flows: Flows, by_victim: bool) -> Array:
    return Keys(flows)[("protocol", "dst") if by_victim else ("src",)]


def verdicts_of(indices: Array, classes: Array, scores: Array) -> Array:
    """On those of these flows that the model flagged."""
    flagged = np.flatnonzero(classes)
    # Finer differences are noise, and would make any flow at all an incident's top one.
    return _verdicts(indices[flagged], classes[flagged], scores[flagged].round(2).clip(0.01))


def companions_of(found: Sequence[tuple[Array, int]]) -> Array:
    """Verdicts with no score, from the places that each search found and its class."""
    return concat_rows([_verdicts(indices, label, 0) for indices, label in found], VERDICT)


def _verdicts(indices: Array, labels: Array | int, scores: Array | int) -> Array:
    verdicts = np.empty(len(indices), VERDICT)
    verdicts["index"], verdicts["label"], verdicts["score"] = indices, labels, scores
    return verdicts


def findings_of(flows: Flows, verdicts: Array, class_names: Sequence[str], site: Site) -> Findings:
    """Changes the flows, of which each verdict has one. A flow may occur more than once."""
    indices, labels, scores = (verdicts[name].copy() for name in ("index", "label", "score"))
    # An ACK that gets a reset is no reply, but a SYN-ACK is.
    got_replies = is_unsolicited(flows) | sent_only_resets(flows) & (flows["state"] == State.RSTO)
    are_replies = got_replies | is_icmp_error(flows) | is_icmp_reply(flows)
    for label in np.unique(labels):
        if victim_is_source := incident_class(class_names[label]).victim_is_source:
            swap_sides(flows, (labels == label) & victim_is_source(flows))
    locate(flows, site.home)
    entries = matching_entries(site.allowlist, flows, labels, class_names)
    wholes = [incident_class(name).part_of or name for name in class_names]
    whole_entries = matching_entries(site.allowlist, flows, labels, wholes)
    return Findings(flows, indices, labels, scores, entries, whole_entries, are_replies)


def concat_findings(parts: Sequence[Findings]) -> Findings:
    flows, *others = zip(*(vars(findings).values() for findings in parts), strict=True)
    return Findings(concat_flows(flows), *map(np.concatenate, others))
