"""Findings: the flows that a detector assigns to a class, checked against the site's allowlist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nadscan.core.addresses import IPNetwork
from nadscan.core.flow import Array, Flows, Mask, State, concat_flows, copy_flows, swap_sides
from nadscan.core.icmp import is_icmp_error, is_icmp_reply
from nadscan.core.names import domain_ids, is_under
from nadscan.features.predicates import is_unsolicited, sent_only_resets
from nadscan.incidents.allowlist import Entry, matching_entries
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.known_hosts import KnownHost
from nadscan.incidents.zones import locate


@dataclass(frozen=True)
class Site:
    """What an operator has said about their network."""

    home: Sequence[IPNetwork] = ()
    allowlist: Sequence[Entry] = ()
    hosts: Sequence[KnownHost] = ()
    # By id, at least those that the allowlist covers.
    names: Mapping[int, str] = field(default_factory=dict, compare=False)

    def with_names(self, names: Mapping[int, str]) -> "Site":
        """Keep only the names that are needed, as every task gets a copy."""
        domains = [domain for entry in self.allowlist for domain in entry.domains]
        covered = (pair for pair in names.items() if is_under(pair[1], domains)) if domains else ()
        return replace(self, names=dict(covered))


NO_SITE = Site()
WITHDRAWN = -1  # As a score, it takes back an earlier finding of that flow and class.


@dataclass(frozen=True)
class Findings:
    """Columns with one row per finding. A flow may have several findings."""

    flows: Flows  # With the sides swapped where needed, so that a victim is the destination.
    indices: Array  # Each flow's row index in the scan. Negative if only an earlier scan had it.
    labels: Array  # Indices into the detector's classes.
    scores: Array  # From 0 to 1. Zero marks a flow that is only related to flagged ones.
    entries: Array  # The first allowlist entry that covers the flow, or NO_ENTRY.

    are_replies: Array  # The source, after any swap, sent only what a host sends in reply.
    are_predicted: Array  # The flow model flagged it too.

    @classmethod
    def of(
        cls,
        classes: Sequence[IncidentClass],
        site: Site,
        flows: Flows,
        indices: Array,
        labels: Array | int = 0,
        scores: Array | float = 1.0,
        are_predicted: Mask | bool = False,
    ) -> "Findings":
        flows = copy_flows(flows)
        flows["tenant"] = 0  # An incident names its hosts by their addresses alone.
        labels, scores = np.full(len(flows), labels, np.int32), np.full(len(flows), scores, "f4")
        # An ACK that gets a reset is no reply, but a SYN-ACK is.
        got_syn_ack = sent_only_resets(flows) & (flows["state"] == State.RSTO)
        are_replies = is_unsolicited(flows) | got_syn_ack
        are_replies |= is_icmp_error(flows) | is_icmp_reply(flows)
        for label in np.unique(labels):
            if victim_is_source := classes[label].victim_is_source:
                swap_sides(flows, (labels == label) & victim_is_source(flows))
        entries = _allowed_by(classes, site, flows, labels)
        if (by_domain := np.array([kind.names_domains for kind in classes])[labels]).any():
            np.copyto(flows["name"], domain_ids(flows), where=by_domain)
        origins = are_replies, np.full(len(flows), are_predicted)
        return cls(flows, indices, labels, scores, entries, *origins)

    @classmethod
    def restored(
        cls, classes: Sequence[IncidentClass], label: int, site: Site, *columns: Array
    ) -> "Findings":
        """Check an earlier scan's findings of one class against the site's present settings."""
        flows, indices, scores, *origins = columns
        labels = np.full(len(flows), label, np.int32)
        entries = _allowed_by(classes, site, flows, labels)
        return cls(flows, indices, labels, scores, entries, *origins)

    def take(self, rows: Array) -> "Findings":
        return Findings(*(column.take(rows) for column in vars(self).values()))

    def filter(self, mask: Mask) -> "Findings":
        return self if mask.all() else self.take(np.flatnonzero(mask))


def _allowed_by(classes: Sequence[IncidentClass], site: Site, flows: Flows, labels: Array) -> Array:
    """Set the flows' zones, and return their `entries`."""
    locate(flows, site.home)
    return matching_entries(site.allowlist, flows, labels, classes, site.names)


def concat_findings(parts: Sequence[Findings]) -> Findings:
    flows, *others = zip(*(vars(findings).values() for findings in parts), strict=True)
    return Findings(concat_flows(flows), *map(np.concatenate, others))
