"""Gather what a scan's input shows about one incident, host, network or domain."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from nadscan.core.addresses import (
    PACKED,
    IPNetwork,
    address_text,
    is_within,
    packed_addresses,
    packed_range,
    parse_network,
)
from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Flows, Mask, concat_flows, ends_us
from nadscan.core.hashes import host_pair_hashes
from nadscan.core.names import is_known_ending, is_under
from nadscan.incidents.allowlist_file import parse_domain
from nadscan.incidents.incident import Incident, find_by_id
from nadscan.incidents.selection import EVERYTHING, Selection
from nadscan.incidents.zones import locate
from nadscan.inputs.names.machines import Tenure
from nadscan.pipeline.result import ScanResult

_ID = re.compile(r"[\da-fA-F]{1,16}")
_NAME = re.compile(r"(?i)([\da-f]{2}[:-]){5}[\da-f]{2}|(?=.*[a-z])[\w -]+")
_AROUND_HOST = re.compile(r"^\w+://|(?<=[a-z])[:/].*")


@dataclass(frozen=True)
class Lookup:
    subject: str
    incidents: list[Incident]
    flows: Flows  # Flagged or not, in order of time, and with their zones.
    # It comes from the subject, or from the host that the incident is grouped by.
    is_outgoing: Mask
    further: Flows  # Copies of the flows with their further names and DNS answers.
    addresses: Sequence[bytes] = ()  # If the subject is one host.
    tenures: Sequence[Tenure] = ()  # Of its addresses, and of its machines' other ones.

    def has_packets(self, packets: Array) -> Mask:
        """Packets go by their two hosts, since later fragments have no ports."""
        if not len(self.flows):
            return np.zeros(len(packets), np.bool_)
        pairs, first_us, last_us = self._extent
        is_during = (packets["time_us"] >= first_us) & (packets["time_us"] <= last_us)
        return np.asarray(np.isin(host_pair_hashes(packets), pairs) & is_during)

    @cached_property
    def _extent(self) -> tuple[Array, int, int]:
        flows = self.flows
        return np.unique(host_pair_hashes(flows)), flows["start_us"][0], ends_us(flows).max()


def parse_subject(text: str) -> Callable[[ScanResult], Lookup]:
    """Check the subject before the scan, and return how to look it up afterwards."""
    text = text.replace("[.]", ".")
    try:
        network = parse_network(text)
        return lambda result: _of_networks(result, [network])
    except ValueError as error:
        cause = error
    if _ID.fullmatch(text) or (_NAME.fullmatch(text) and not Path(text).exists()):
        return lambda result: _of_name(result, text)
    try:
        domain = parse_domain(_AROUND_HOST.sub("", text.lower()))
    except ValueError:
        domain = ""
    if is_known_ending(domain.rpartition(".")[2]):
        return lambda result: _of_domain(result, domain)
    raise UsageError(f"{cause}, a domain, or an incident's id. Name that before the inputs")


def _of_name(result: ScanResult, name: str) -> Lookup:
    """A host's name or hardware address, or else the start of an id."""
    machines, wanted = result.inputs.machines, name.lower()
    known = [one for one in result.site.hosts if (one.name or "").lower() == wanted]
    tenures = [
        one
        for one in machines.tenures()
        if wanted.replace("-", ":") == one.hardware or wanted == machines.name_of(one.hardware)
    ]
    if known or tenures:
        networks = [network for one in known for network in one.networks]
        return replace(_of_networks(result, networks, tenures), subject=name)
    if not _ID.fullmatch(name):
        raise UsageError(f"{name}: no host has this name, in the input or in the settings")
    return _of_incident(result, find_by_id(result.incidents, name))


def _of_networks(
    result: ScanResult, networks: list[IPNetwork], tenures: Sequence[Tenure] = ()
) -> Lookup:
    """A machine's other addresses count for as long as it had them."""
    name = ", ".join(str(one).removesuffix(f"/{one.max_prefixlen}") for one in networks)
    addresses = _single_addresses(networks)
    same = [one for one in result.site.hosts if one.size == 1 and any(map(one.has, addresses))]
    networks = [*networks, *(network for host in same for network in host.networks)]
    addresses, traffic = _single_addresses(networks), result.traffic
    every = list(result.inputs.machines.tenures())
    every = [
        one for one in every if one.first_us <= traffic.end_us and one.end_us > traffic.first_us
    ]
    hardware = {one.hardware for one in every if one.address in addresses}
    tenures = sorted({*tenures, *(one for one in every if one.hardware in hardware)})
    parts = [Selection(hosts=networks)] * bool(networks) + [
        Selection(one.first_us, one.end_us, [parse_network(address_text(one.address))])
        for one in tenures
        if one.address not in addresses
    ]
    flows = _flows(result, lambda flows: np.any([part.matches(flows) for part in parts], axis=0))
    if not len(flows):  # DNS may still have given the address.
        is_to_them = partial(is_within, side="dst", networks=networks)
        return _of_names(result, name, is_to_them, "targets", np.array(addresses, PACKED))
    covering = (one for one in result.incidents if any(part.covers(one) for part in parts))
    is_outgoing = is_within(flows, "src", [network for part in parts for network in part.hosts])
    further = result.inputs.look_ups.of(flows)[1]
    addresses = list(dict.fromkeys([*addresses, *(one.address for one in tenures)]))
    return Lookup(name, list(covering), flows, is_outgoing, further, addresses, tenures)


def _single_addresses(networks: list[IPNetwork]) -> list[bytes]:
    return [packed_range(one)[0] for one in dict.fromkeys(networks) if one.num_addresses == 1]


def _of_domain(result: ScanResult, domain: str) -> Lookup:
    names = result.inputs.names
    ids = np.array([key for key in names if is_under(names[key], [domain])], np.int64)
    found = _of_names(result, domain, lambda one: np.isin(one["name"], ids), "names", ids)
    found.flows["name"][~np.isin(found.flows["name"], ids)] = 0
    return found


def _of_names(
    result: ScanResult, subject: str, test: Callable[[Flows], Mask], tally: str, values: Array
) -> Lookup:
    """Take the flows that pass, also by a further name or answer, and incidents with the values."""
    further = []

    def passes(flows: Flows) -> Mask:
        carriers, copies = result.inputs.look_ups.of(flows, with_aliases=True)
        is_wanted, found = test(copies) & result.selection.matches(copies), test(flows)
        further.append(copies.compress(is_wanted))
        found[carriers[is_wanted]] = True
        return found

    flows = _flows(result, passes)
    incidents = [
        i for i in result.incidents if np.isin(i.activity.tallies[tally].values, values).any()
    ]
    return Lookup(subject, incidents, flows, np.zeros(len(flows), np.bool_), concat_flows(further))


def _of_incident(result: ScanResult, incident: Incident) -> Lookup:
    """Take all flows between the pairs of hosts that it has. A flood's must lie within its time."""
    activity, pairs = incident.activity, np.unique(host_pair_hashes(result.flows_of(incident)))
    span = (
        Selection(activity.first_us, activity.last_us + 1) if incident.kind.is_flood else EVERYTHING
    )
    flows = _flows(result, lambda one: np.isin(host_pair_hashes(one), pairs) & span.matches(one))
    side, hosts = ("dst", "targets") if incident.kind.by_victim else ("src", "sources")
    is_on_side = np.isin(packed_addresses(flows, side), activity.tallies[hosts].values)
    further = result.inputs.look_ups.of(flows)[1]
    return Lookup(incident.id, [incident], flows, is_on_side == (side == "src"), further)


def _flows(result: ScanResult, select: Callable[[Flows], Mask]) -> Flows:
    flows = result.inputs.timeline.where(lambda one: select(one) & result.selection.matches(one))
    locate(flows, result.site.home)
    return flows
