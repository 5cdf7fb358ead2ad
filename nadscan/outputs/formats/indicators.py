"""Choose the servers and domains that are fit to pass on, and write them as a list or as STIX."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import (
    HYPERVISOR_ADDRESSES,
    PRIVATE_NETWORKS,
    address_text,
    halves,
    is_group_address,
    is_unspecified,
    is_within,
    packed_addresses,
)
from nadscan.core.errors import UsageError
from nadscan.core.facts import has_all, has_any
from nadscan.core.flow import Array, Flows, Mask, Zone, concat_flows, ends_us, swap_sides
from nadscan.core.formatting import iso_time, list_briefly, pluralise
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import PRIVATE_ENDINGS, domain_ids, has_name, is_known_ending
from nadscan.core.ports import DNS_PORT, may_be_proxy_port
from nadscan.core.protocols import UDP
from nadscan.detectors.indicators import INDICATOR
from nadscan.engine.grouping import rows_by_group
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_answered, is_look_up, may_be_answered
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import is_from_own_host, locate
from nadscan.outputs.options import Format
from nadscan.pipeline.contacts import CONTACT, as_flows
from nadscan.pipeline.result import ScanResult

# The other classes have victims for targets.
_CLASSES = (
    *("beacon", "command-and-control", "exfiltration", "mining"),
    *("dns-tunnel", "icmp-tunnel", "generated-domains", "indicator"),
)
_SERVERS_SIGNS = facts.RANDOM_NAME | facts.SHARED_DOMAIN | facts.SCRIPT_PATH
_HTTP_PORT, _MAX_NAMED = 80, 20
_DOMAIN = re.compile(r"([a-z\d_][a-z\d_-]{0,62}\.)+[a-z][a-z\d-]+")


class Exported(NamedTuple):
    value: str  # An address or a domain.
    is_domain: bool
    first_us: int
    last_us: int
    classes: tuple[str, ...]


def render_indicators(result: ScanResult, form: Format, note: Callable[[str], None]) -> str:
    found = _exported(result, note)
    return _stix_bundle(found) if form is Format.STIX else "".join(f"{i.value}\n" for i in found)


def _exported(result: ScanResult, note: Callable[[str], None]) -> list[Exported]:
    """The addresses come first."""
    if result.lag:
        raise UsageError("indicators are exported from finished input, which shows your resolvers")
    incidents = [one for one in result.incidents if _names_servers(one)]
    if leads := sum(one.is_lead and one.class_name in _CLASSES for one in result.incidents):
        note(f"left out the servers of {pluralise(leads, 'lead')}, which the report lists")
    parts = [_flows(result, one) for one in incidents]
    flows, found, decoys = concat_flows(parts), dict[str, Exported](), set[str]()
    classes = np.repeat([one.class_name for one in incidents], list(map(len, parts))).astype(str)
    is_doubtful = np.concatenate([np.empty(0, np.bool_), *map(_may_be_decoy, incidents, parts)])
    if (is_asked := is_look_up(flows) & (classes == INDICATOR)).any():
        # An honest name may point to a listed address, as at a CDN.
        flows["name"][is_asked] *= _has_listed_name(result, flows.compress(is_asked))
    for value, is_domain, rows in _values(result, flows):
        span_us = int(flows["start_us"][rows].min()), int(ends_us(flows.take(rows)).max())
        names = tuple(np.unique(classes[rows]).tolist())
        if not is_doubtful[rows].all():
            found[value] = Exported(value, is_domain, *span_us, names)
        elif is_domain:
            decoys.add(value)
    if decoys:
        listed = list_briefly(sorted(decoys), _MAX_NAMED)
        note(
            f"left out, as malware also visits honest sites, and these showed nothing odd: {listed}"
        )
    return sorted(found.values(), key=lambda one: (one.is_domain, one.is_domain and one.value))


def _may_be_decoy(incident: Incident, flows: Flows) -> Mask:
    """Malware tests its connection at well-known sites, and hides its own servers among them.

    Such a site is only connected to, or gets plain HTTP that only the client makes suspect.
    """
    is_ordinary = has_name(flows) & (flows["dst_port"] == _HTTP_PORT)
    is_ordinary &= ~has_any(flows, _SERVERS_SIGNS) & (not incident.kind.is_listed)
    is_silent = is_answered(flows) & (flows["src_bytes"] + flows["dst_bytes"] == 0)
    is_plain = has_all(flows, facts.HTTP, facts.UNRESOLVED) & ~facts.is_program_download(flows)
    is_plain &= ~has_all(flows, facts.POST | facts.NOT_FOUND)
    has_other_servers = not (is_ordinary & (is_plain | is_silent)).all()
    is_plain &= has_other_servers and incident.class_name == "command-and-control"
    return np.asarray(is_ordinary & (is_silent | is_plain))


def _has_listed_name(result: ScanResult, flows: Flows) -> Mask:
    ids, places = np.unique(flows["name"], return_inverse=True)
    names = [result.inputs.names.get(one, "") for one in ids.tolist()]
    entries = zip(*(one.entries_for(names) for one in result.lists), strict=True)
    return np.array(list(map(any, entries)), np.bool_)[places]


def _names_servers(incident: Incident) -> bool:
    kind, is_own = incident.kind, incident.activity.direction.is_from_inside
    is_visitor = kind.is_listed and not (is_own or kind.is_about_a_server)
    return incident.severity >= Severity.MEDIUM and kind.name in _CLASSES and not is_visitor


def _flows(result: ScanResult, incident: Incident) -> Flows:
    activity = incident.activity
    locate(flows := result.flows_of(incident), result.site.home)
    if result.recollection and activity.members["index"].min() < 0:
        flows = concat_flows([flows, _remembered(result.recollection.contacts, incident)])
    swap_sides(flows, np.full(len(flows), incident.kind.port_side == "src"))
    if incident.kind.names_domains:
        flows["name"] = domain_ids(flows)
    # A look-up may have been found by another of its names.
    flows["name"][~np.isin(flows["name"], activity.tallies["names"].values)] = 0
    flows = concat_flows([flows, activity.top_flows])
    return flows.compress(~has_any(flows, facts.ADDRESS_CHECK))


def _remembered(contacts: Array, incident: Incident) -> Flows:
    """Return the state file's contacts between the incident's hosts, within its time."""
    activity = incident.activity
    is_own = (contacts["last_us"] >= activity.first_us) & (contacts["start_us"] <= activity.last_us)
    for side, hosts in (("src", "sources"), ("dst", "targets")):
        hashes = combine_hashes(*halves(activity.tallies[hosts].values.tobytes()))
        is_own &= np.isin(host_hashes(contacts, side), hashes)
    return as_flows(contacts.compress(is_own))


def _values(result: ScanResult, flows: Flows) -> Iterator[tuple[str, bool, Array]]:
    known = [network for host in result.site.hosts for network in host.networks]
    is_own = is_within(flows, "dst", [*PRIVATE_NETWORKS, *HYPERVISOR_ADDRESSES, *known])
    is_own |= flows["dst_zone"] == Zone.INSIDE
    is_own |= (flows["dst_zone"] == Zone.UNKNOWN) & is_from_own_host(flows)
    ports, is_named = flows["dst_port"], has_name(flows)
    is_relay = (ports == DNS_PORT) & ~has_any(flows, facts.TLS | facts.HTTP | facts.DNS_ANSWER)
    is_relay |= is_named & has_any(flows, facts.PROXIED)
    is_relay |= is_named & is_own & may_be_proxy_port(ports) & ~flows["is_resolved"]
    is_server = ~(is_own | is_relay | is_unspecified(flows, "dst") | is_group_address(flows, "dst"))
    is_server &= ~_serves_others(result, flows)
    for address, rows in _by_value(packed_addresses(flows, "dst"), is_server):
        yield address_text(address), False, rows
    # Malware may claim a vendor's name for a server that DNS never gave.
    is_claimed = has_any(flows, facts.UNRESOLVED) & ~is_relay & is_server
    for name, rows in _by_value(flows["name"], is_named & (is_relay | ~is_own) & ~is_claimed):
        ending = (text := result.inputs.names.get(name, "")).rpartition(".")[2]
        if _DOMAIN.fullmatch(text) and is_known_ending(ending) and ending not in PRIVATE_ENDINGS:
            yield text, True, rows


def _serves_others(result: ScanResult, flows: Flows) -> Mask:
    """Mark the resolvers and proxies, and the named servers that share an address, as at a CDN."""
    hosts, sites = host_hashes(flows, "dst"), key_hashes(flows, ("site",))
    relays, shared = [hosts[:0]], [hosts[:0]]
    earlier = [result.recollection.contacts] if result.recollection else []
    for rows in chain(earlier, (chunk.flows.view() for chunk in result.inputs.timeline.chunks)):
        is_wanted = np.isin(host_hashes(rows, "dst"), hosts) & ~has_any(rows, facts.DNS_ANSWER)
        rows = rows.compress(is_wanted)
        others = as_flows(rows) if rows.dtype == CONTACT else rows
        is_dns = (others["dst_port"] == DNS_PORT) & (others["protocol"] == UDP)
        is_resolver = is_look_up(others) | is_dns & may_be_answered(others)
        is_proxy = has_name(others) & has_any(others, facts.PROXIED)
        relays.append(host_hashes(others, "dst")[is_resolver | is_proxy])
        is_other_site = has_name(others) & ~np.isin(key_hashes(others, ("site",)), sites)
        shared.append(host_hashes(others, "dst")[is_other_site])
    is_shared = np.isin(hosts, np.concatenate(shared))
    is_shared &= has_name(flows) & ~has_any(flows, facts.UNRESOLVED)
    return np.asarray(np.isin(hosts, np.concatenate(relays)) | is_shared)


def _by_value(values: Array, which: Mask) -> Iterator[tuple[Any, Array]]:
    rows = np.flatnonzero(which)
    distinct, ids = np.unique(values[rows], return_inverse=True)
    return zip(distinct.tolist(), map(rows.take, rows_by_group(ids)), strict=True)


def _stix_bundle(indicators: Sequence[Exported]) -> str:
    """Its ids are hashes, so a rerun gives the same bytes."""
    objects = list(map(_indicator, indicators))
    bundle = {"type": "bundle", "id": _id("bundle", objects)}
    return json.dumps(bundle | ({"objects": objects} if objects else {}), indent=2) + "\n"


def _indicator(one: Exported) -> dict[str, Any]:
    """No value holds a quote or a backslash. Nothing here says which own host was involved."""
    kind = "domain-name" if one.is_domain else "ipv6-addr" if ":" in one.value else "ipv4-addr"
    first, last = iso_time(one.first_us), iso_time(one.last_us)
    return {
        "type": "indicator",
        "spec_version": "2.1",
        "id": _id("indicator", [one.value, first]),
        "created": first,
        "modified": last,
        "name": one.value,
        "description": f"Found by nadscan as {', '.join(one.classes)}, from {first} to {last}.",
        "indicator_types": ["malicious-activity"],
        "pattern": f"[{kind}:value = '{one.value}']",
        "pattern_type": "stix",
        "valid_from": first,
    }


def _id(kind: str, content: object) -> str:
    digest = hashlib.sha256(json.dumps(content).encode()).digest()
    return f"{kind}--{uuid.UUID(bytes=digest[:16], version=4)}"
