"""Gather what a scan's input shows about one incident, address or network."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nadscan.core.addresses import IPNetwork, is_within, packed_addresses, parse_network
from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Flows, Mask, ends_us
from nadscan.core.hashes import host_pair_hashes
from nadscan.incidents.incident import Incident, find_by_id
from nadscan.incidents.selection import Selection
from nadscan.pipeline.result import ScanResult

_ID = re.compile(r"[\da-fA-F]{1,16}")


@dataclass(frozen=True)
class Lookup:
    subject: str
    incidents: list[Incident]
    flows: Flows  # Flagged or not, in order of time.
    is_outgoing: (
        Mask  # It comes from the network, or from the host that the incident is grouped by.
    )

    def has_packets(self, packets: Array) -> Mask:
        """Packets go by their two hosts, since later fragments have no ports."""
        if not len(self.flows):
            return np.zeros(len(packets), np.bool_)
        found = np.isin(host_pair_hashes(packets), self.pairs)
        return np.asarray(
            found & (packets["time_us"] >= self.first_us) & (packets["time_us"] <= self.last_us)
        )

    @cached_property
    def pairs(self) -> Array:
        return np.unique(host_pair_hashes(self.flows))

    @cached_property
    def first_us(self) -> int:
        return int(self.flows["start_us"][0])

    @cached_property
    def last_us(self) -> int:
        return int(ends_us(self.flows).max())


def parse_subject(text: str) -> str | IPNetwork:
    """Return the start of an id, or a network."""
    try:
        return text if _ID.fullmatch(text) else parse_network(text)
    except ValueError as error:
        raise UsageError(f"{error}, or an incident's id. Name that before the inputs") from None


def look_up(result: ScanResult, subject: str | IPNetwork) -> Lookup:
    if isinstance(subject, str):
        return _of_incident(result, find_by_id(result.incidents, subject))
    selection = replace(result.selection, hosts=[subject])
    flows = result.inputs.timeline.where(selection.matches)
    incidents = list(filter(selection.covers, result.incidents))
    name = str(subject.network_address if subject.num_addresses == 1 else subject)
    return Lookup(name, incidents, flows, is_within(flows, "src", [subject]))


def _of_incident(result: ScanResult, incident: Incident) -> Lookup:
    """Take all flows between the pairs of hosts that it has. A flood's must lie within its time."""
    timeline, activity, selection = result.inputs.timeline, incident.activity, result.selection
    indices = np.unique(activity.members["index"])
    pairs = np.unique(host_pair_hashes(timeline.take(indices[indices >= 0])))
    span = (
        Selection(activity.first_us, activity.last_us + 1) if incident.kind.is_flood else selection
    )
    flows = timeline.where(
        lambda one: (
            np.isin(host_pair_hashes(one), pairs) & span.matches(one) & selection.matches(one)
        )
    )
    side, hosts = ("dst", "targets") if incident.kind.by_victim else ("src", "sources")
    is_on_side = np.isin(packed_addresses(flows, side), activity.tallies[hosts].values)
    return Lookup(incident.id, [incident], flows, is_on_side == (side == "src"))
