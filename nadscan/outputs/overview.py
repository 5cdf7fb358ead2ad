"""List the riskiest hosts and the largest, longest and rarest traffic: `nadscan overview`."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import address_text, is_unspecified, packed_addresses
from nadscan.core.flow import (
    Array,
    Flows,
    Mask,
    State,
    Zone,
    concat_rows,
    is_among,
    is_icmp,
    swap_sides,
)
from nadscan.core.formatting import iso_time
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domain_ids, has_name, has_public_name
from nadscan.core.ports import DHCP_PORT, DNS_PORT, FIRST_CLIENT_PORT, NTP_PORT, is_odd_port
from nadscan.core.protocols import TCP, protocol_name
from nadscan.engine.grouping import first_rows, group_ids
from nadscan.engine.workers import map_ahead
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_look_up
from nadscan.incidents.hosts import risks
from nadscan.incidents.known_hosts import Machine
from nadscan.pipeline.contacts import COUNTED_CONTACT, Contacts, contacts_of, merged
from nadscan.pipeline.result import ScanResult

_POLLED_PORTS = (DNS_PORT, DHCP_PORT, NTP_PORT)  # From one port, polls look like one long flow.
_TOTALS = {"flows": "flows", "bytes_sent": "src_bytes", "bytes_received": "dst_bytes"}
_HOST_ORDER = ("risk", "bytes_sent", "flows")
_Row = dict[str, Any]


def overview(result: ScanResult, top: int, *, has_state: bool) -> dict[str, list[_Row]]:
    """Each list has `top` rows, or all for 0."""
    rows, limit = _contacts(result), top or None
    earlier = result.recollection.contacts if result.recollection else rows[:0]
    earlier = earlier.compress(earlier["start_us"] < result.traffic.first_us)
    hosts = _hosts(result, rows)
    lists = {
        "hosts": iter(hosts),
        "uploads": _uploads(result, rows),
        "long_connections": _long_connections(result, rows),
        "rare_servers": _rare_servers(result, rows, earlier),
        "services": _services(result, rows.compress(rows["src_zone"] == Zone.OUTSIDE)),
    }
    found = {name: list(islice(own, limit)) for name, own in lists.items()}
    if has_state:
        kinds = {
            "host": _new_hosts(result, hosts, earlier),
            "server": _new_servers(result, rows, earlier),
            "service": _new_services(result, rows, earlier),
        }
        limit = limit if len(earlier) else 0  # Nothing is new if there is nothing to compare with.
        found["new"] = [{"kind": k} | one for k, own in kinds.items() for one in islice(own, limit)]
    return found


def _contacts(result: ScanResult) -> Array:
    def summarise(flows: Flows) -> Array:
        chosen = flows.compress(result.selection.matches(flows)) if result.selection else flows
        return contacts_of(chosen, result.inputs, result.site.home, COUNTED_CONTACT)

    contacts = Contacts(np.empty(0, COUNTED_CONTACT))
    for rows in map_ahead(summarise, (one.flows.view() for one in result.inputs.timeline.chunks)):
        contacts.add(rows)
    rows = contacts.rows.compress(~facts.has_any(contacts.rows, facts.DNS_ANSWER))
    return rows.take(rows["start_us"].argsort(stable=True))


def _by_own_host(rows: Array) -> Array:
    """Return a row for each own host in each contact, with that host as the source."""
    served = rows.compress((rows["dst_zone"] == Zone.INSIDE) & (rows["state"] != State.S0))
    columns = {"high", "low", "zone"} | ({"bytes"} if rows.dtype == COUNTED_CONTACT else set())
    swap_sides(served, np.ones(len(served), np.bool_), tuple(columns))
    return concat_rows([rows.compress(rows["src_zone"] == Zone.INSIDE), served], rows.dtype)


def _hosts(result: ScanResult, rows: Array) -> list[_Row]:
    """A machine with several addresses has one row, as has each machine that had an address."""
    own = _by_own_host(rows)
    hardware = result.inputs.machines.hardware_of(own)
    own = merged(own, combine_hashes(host_hashes(own, "src"), hardware))
    own = own.take(own["start_us"].argsort(stable=True))
    risk, found = risks(result.incidents), dict[bytes, _Row]()
    machines = _with_sole_holders(_machines(result, own, "src"), risk)

    def row_of(machine: Machine) -> _Row:
        blank = {"ip": machine.address, "risk": round(risk.get(machine.key, 0), 2)}
        blank |= dict.fromkeys(_TOTALS) | {"addresses": [], "classes": []}
        host = found.setdefault(machine.key, blank)
        host["addresses"] += [machine.address] * (machine.address not in host["addresses"])
        host["ip"] = min(reversed(host["addresses"]), key=lambda text: ":" in text)  # IPv4 first.
        host |= {"name": machine.name, "mac": machine.hardware, "role": machine.role}
        return host

    for machine, sums in zip(machines, own[list(_TOTALS.values())].tolist(), strict=True):
        host = row_of(machine)
        known = (pair for pair in zip(_TOTALS, sums, strict=True) if not np.isnan(pair[1]))
        host |= {name: (host[name] or 0) + round(value) for name, value in known}
    for one in result.incidents:
        if one.machine:
            classes = (found.get(one.machine.key) or row_of(one.machine))["classes"]
            classes += [one.class_name] * (one.class_name not in classes)
    return sorted(found.values(), key=lambda host: [-(host[key] or 0) for key in _HOST_ORDER])


def _machines(result: ScanResult, rows: Array, side: str) -> list[Machine]:
    addresses = packed_addresses(rows, side).tolist()
    return list(map(result.machine_at, addresses, rows["start_us"].tolist()))


def _with_sole_holders(machines: list[Machine], risk: Mapping[bytes, float]) -> Iterator[Machine]:
    """Harmless traffic before a host's first frame or lease goes to the one known holder."""
    holders: dict[str, set[Machine]] = {}
    for one in machines:
        holders.setdefault(one.address, set()).update([one] if one.hardware else [])
    for one in machines:
        yield min(own) if len(own := holders[one.address]) == 1 and one.key not in risk else one


def _leaves(rows: Array) -> Mask:
    """Mark the contacts with outside servers, also those that a proxy or a resolver logged."""
    is_relayed = facts.has_any(rows, facts.PROXIED | facts.NAME_LOG) & has_public_name(rows)
    is_direct = (rows["dst_zone"] != Zone.INSIDE) & ~is_look_up(rows)
    is_found = (rows["state"] != State.S0) & ~facts.has_any(rows, facts.NO_SUCH_NAME)
    return np.asarray((is_direct | is_relayed) & is_found & (rows["src_zone"] != Zone.OUTSIDE))


def _key(rows: Array, part: str) -> Array:
    return key_hashes(rows, (part,))


def _uploads(result: ScanResult, rows: Array) -> Iterator[_Row]:
    rows = rows.compress(_leaves(rows) & (rows["src_bytes"] > 0))
    rows = merged(rows, combine_hashes(host_hashes(rows, "src"), _key(rows, "server")))
    return (_describe(result, rows, row) for row in np.argsort(-rows["src_bytes"], stable=True))


def _long_connections(result: ScanResult, rows: Array) -> Iterator[_Row]:
    """Those between own hosts come last, as file and directory servers have them all day."""
    is_polled = is_icmp(rows) | is_among(rows["dst_port"], _POLLED_PORTS)
    rows = rows.compress((rows["state"] != State.S0) & ~is_polled & (rows["duration_s"] > 0))
    hosts = combine_hashes(host_hashes(rows, "src"), _key(rows, "server"))
    rows = merged(rows, combine_hashes(hosts, rows["dst_port"]))
    is_internal = (rows["src_zone"] == Zone.INSIDE) & ~_leaves(rows)
    for row in np.lexsort([-rows["duration_s"], is_internal]):
        yield _describe(result, rows, row) | {"duration_s": float(rows["duration_s"][row])}


def _distinct(groups: Array, values: Array) -> Array:
    """Count each group's distinct values. The groups are numbered from zero."""
    return np.bincount(groups[first_rows(group_ids(groups, values))])


def _rare_servers(result: ScanResult, rows: Array, earlier: Array) -> Iterator[_Row]:
    """Most servers have one client, so a vendor's many names and addresses count as well."""
    both = [one.compress(_leaves(one) & (one["dst_port"] != NTP_PORT)) for one in (rows, earlier)]
    parts = [
        (host_hashes(one, "src"), _key(one, "server"), host_hashes(one, "dst")) for one in both
    ]
    rows, sites = both[0], group_ids(np.concatenate([_key(one, "site") for one in both]))
    clients, names, addresses = (_distinct(sites, hashes) for hashes in np.hstack(parts))
    rows = merged(rows, sites[: len(rows)])
    np.copyto(rows["name"], domain_ids(rows), where=names[: len(rows)] > 1)
    clients, size = clients[: len(rows)], np.maximum(names, addresses)[: len(rows)]
    is_usual = ~is_odd_port(rows["dst_port"]) | (rows["protocol"] != TCP)
    for row in np.lexsort([-rows["flows"], has_name(rows), is_usual, size, clients]):
        yield _describe(result, rows, row) | {"clients": int(clients[row])}


def _service_keys(rows: Array) -> Array:
    return combine_hashes(host_hashes(rows, "dst"), 256 * rows["dst_port"] + rows["protocol"])


def _is_service(rows: Array) -> Mask:
    is_answered = is_among(rows["state"], (State.SF, State.RSTO)) & ~is_icmp(rows)
    return np.asarray(is_answered & (rows["dst_zone"] == Zone.INSIDE) & (rows["dst_port"] > 0))


def _services(result: ScanResult, rows: Array) -> Iterator[_Row]:
    rows = rows.compress(_is_service(rows))
    services = group_ids(_service_keys(rows))
    clients, rows = _distinct(services, host_hashes(rows, "src")), merged(rows, services)
    for row in np.lexsort([-rows["flows"], -rows["dst_bytes"], -clients]):
        found = _describe(result, rows, row) | {"clients": int(clients[row])}
        found["bytes_sent"], found["bytes_received"] = found["bytes_received"], found["bytes_sent"]
        found["name"] = _machines(result, rows[row : row + 1], "dst")[0].name
        yield found | ({"source": None, "source_name": None} if clients[row] > 1 else {})


def _new_hosts(result: ScanResult, hosts: list[_Row], earlier: Array) -> Iterator[_Row]:
    """A known machine at another address is not new, but another machine at a known address is."""
    own = _by_own_host(earlier)
    own = merged(own, host_hashes(own, "src"))
    known = {(one.address, one.hardware) for one in _machines(result, own, "src")}
    tenures = result.inputs.machines.tenures()
    hardware = {one.hardware for one in tenures if one.first_us < result.traffic.first_us}
    addresses = {address for address, _ in known}
    unnamed = {address for address, mac in known if not mac}
    for one in hosts:
        taken = unnamed if one["mac"] else addresses
        if one["mac"] not in hardware and taken.isdisjoint(one["addresses"]):
            yield one


def _new_servers(result: ScanResult, rows: Array, earlier: Array) -> Iterator[_Row]:
    old = earlier.compress(_leaves(earlier))
    is_old = np.isin(_key(rows, "site"), _key(old, "site"))
    is_old |= ~has_name(rows) & np.isin(host_hashes(rows, "dst"), host_hashes(old, "dst"))
    return _rare_servers(result, rows.compress(~is_old), old[:0])


def _new_services(result: ScanResult, rows: Array, earlier: Array) -> Iterator[_Row]:
    """A service is new again once outsiders reach it. Inside, high ports come and go."""
    old, is_exposed = earlier.compress(_is_service(earlier)), rows["src_zone"] == Zone.OUTSIDE
    was_exposed = np.isin(_service_keys(rows), _service_keys(old)[old["src_zone"] == Zone.OUTSIDE])
    is_old = np.isin(_service_keys(rows), _service_keys(old))
    is_old |= rows["dst_port"] >= FIRST_CLIENT_PORT
    return _services(result, rows.compress(~np.where(is_exposed, was_exposed, is_old)))


def _describe(result: ScanResult, rows: Array, row: int) -> _Row:
    one, first_us = rows[row : row + 1], int(rows["start_us"][row])
    source, target = (packed_addresses(one, side).tobytes() for side in ("src", "dst"))
    is_known = not (is_unspecified(one, "dst") | is_look_up(one))[0]
    destination = address_text(target) if is_known else None
    is_inbound = one["src_zone"] == Zone.OUTSIDE
    owner = result.owners.of(address_text(source) if is_inbound else destination)
    return {
        "source": address_text(source),
        "source_name": result.machine_at(source, first_us).name,
        "destination": destination,
        "name": result.inputs.names.get(int(one["name"][0] * has_name(one)[0])),
        "owner": owner and str(owner),
        "protocol": protocol_name(int(one["protocol"][0])),
        "port": int(one["dst_port"][0]) if one["dst_port"] >= 0 and not is_icmp(one) else None,
        "first_seen": iso_time(first_us),
        "last_seen": iso_time(one["last_us"][0]),
        **{key: None if np.isnan(one[n][0]) else round(one[n][0]) for key, n in _TOTALS.items()},
    }
