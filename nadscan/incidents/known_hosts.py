"""Name own hosts as people know them: from `[[host]]` in the settings, DHCP or the capture."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from nadscan.core.addresses import IPNetwork, address_text, packed_range, parse_network
from nadscan.core.errors import UsageError
from nadscan.core.formatting import printable
from nadscan.incidents.allowlist import Entry
from nadscan.inputs.names.machines import Machines

_KEYS = ("address", "name", "role")
_MAX_NAME = 63


class HostRole(StrEnum):
    GATEWAY = "gateway"
    PROXY = "proxy"
    RESOLVER = "resolver"
    SCANNER = "scanner"
    ADMIN = "admin"

    @property
    def stands_for_others(self) -> bool:
        """Its traffic is that of many hosts, so its incidents do not bear each other out."""
        return self not in _EXPECTED


_EXPECTED = {
    HostRole.SCANNER: ("port-scan", "host-sweep", "password-guessing"),
    HostRole.ADMIN: ("lateral-movement",),
}


class KnownHost(NamedTuple):
    networks: tuple[IPNetwork, ...]
    name: str | None
    role: HostRole | None

    def has(self, address: bytes) -> bool:
        return any(first <= address <= last for first, last in map(packed_range, self.networks))

    @property
    def size(self) -> int:
        return max(network.num_addresses for network in self.networks)


class Machine(NamedTuple):
    key: bytes  # All addresses of one machine share this.
    address: str
    name: str | None = None
    hardware: str | None = None
    role: HostRole | None = None

    @property
    def description(self) -> str:
        """Such as "laptop (00:00:5e:00:53:07, admin)". It is empty if only the address is known."""
        first, *rest = [*filter(None, (self.name, self.hardware, self.role))] or [""]
        return f"{first} ({', '.join(rest)})" if rest else first

    @property
    def stands_for_others(self) -> bool:
        return bool(self.role and self.role.stands_for_others)


def machine_at(
    address: bytes, time_us: int, known: Sequence[KnownHost], machines: Machines
) -> Machine:
    """Of several entries for an address, the narrowest counts first."""
    entries = sorted((one for one in known if one.has(address)), key=lambda one: one.size)
    hardware = machines.hardware_at(address, time_us)
    name = next((one.name for one in entries if one.name), hardware and machines.name_of(hardware))
    key = hardware.encode() if hardware else address
    if entries and entries[0].size == 1 and entries[0].networks[1:]:
        key = packed_range(entries[0].networks[0])[0]
    role = next((one.role for one in entries if one.role), None)
    return Machine(key, address_text(address), name, hardware, role)


def expected_by_role(known: Iterable[KnownHost]) -> list[Entry]:
    """A scanner's logins work, if it has been given credentials."""
    return [
        Entry(
            f"host {one.name or one.networks[0]}",
            f"its role is {one.role}",
            sources=one.networks,
            classes=_EXPECTED[one.role],
            sessions=True,
            is_of_role=True,
        )
        for one in known
        if one.role and one.role in _EXPECTED
    ]


def parse_hosts(tables: Iterable[Mapping[str, Any]]) -> list[KnownHost]:
    hosts = []
    for number, table in enumerate(tables, 1):
        try:
            hosts.append(_host({key.lower(): value for key, value in table.items()}))
        except ValueError as error:
            raise UsageError(f"[[host]] entry {number}: {error}") from None
    return hosts


def _host(table: Mapping[str, Any]) -> KnownHost:
    if unknown := [key for key in table if key not in _KEYS]:
        raise ValueError(f"{unknown[0]} is not a key. The keys are {', '.join(_KEYS)}")
    if not (given := table.get("address")):
        raise ValueError('say which host, as in address = "192.0.2.7"')
    texts = given if isinstance(given, list | tuple) else str(given).split(",")
    if (role := str(table.get("role", "")).strip().lower()) and role not in list(HostRole):
        raise ValueError(f"the role {role} is none of {', '.join(HostRole)}")
    name = printable(str(table.get("name", "")).strip())[:_MAX_NAME]
    networks = tuple(parse_network(str(text)) for text in texts)
    return KnownHost(networks, name or None, HostRole(role) if role else None)
