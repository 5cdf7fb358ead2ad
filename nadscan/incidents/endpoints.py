"""Describe an incident's sources and targets in a few words each."""

import ipaddress
from enum import StrEnum

from nadscan.core.addresses import address_text
from nadscan.core.formatting import list_in_words
from nadscan.incidents.activity import Activity
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction, is_from_own_host

_MAX_NETWORK_BITS = 16  # A network with more host bits says nothing about where its hosts are.
_MAX_OWN_SENDERS, _MAX_NAMED = 50, 2  # A bot that forges its neighbours' addresses uses more.


class Role(StrEnum):
    """What an incident's source addresses are. Blocking any but an attacker may hit a bystander."""

    ATTACKER = "attacker"
    REFLECTOR = "reflector"
    UNVERIFIED = "unverified"


_NOUNS = {
    Role.REFLECTOR: ("reflector", "reflectors"),
    Role.UNVERIFIED: ("unverified address", "unverified addresses"),
}


def role_in_flood(activity: Activity) -> Role:
    """Only a TCP handshake proves an address. A lone sender counts, as blocking it ends a flood."""
    sources, targets = activity.tallies["sources"], activity.tallies["targets"]
    is_crowd = len(sources) > 1 and not activity.is_mostly_connections
    is_the_victim = len(sources) == 1 and only_address(sources) == only_address(targets)
    is_unverified = is_crowd or is_the_victim or are_replies(activity)
    return Role.UNVERIFIED if is_unverified else Role.ATTACKER


def are_replies(activity: Activity) -> bool:
    return 2 * activity.count("replies") > activity.count("packets")


def only_address(addresses: Tally) -> str | None:
    return address_text(addresses.values[0].tobytes()) if len(addresses) == 1 else None


def common_network(addresses: Tally) -> str | None:
    """Return the smallest network that holds the addresses, if they are several and it is small."""
    lowest, highest = (addresses.values[end].tobytes() for end in (0, -1))
    host_bits = (int.from_bytes(lowest) ^ int.from_bytes(highest)).bit_length()
    if not 0 < host_bits <= _MAX_NETWORK_BITS:
        return None
    first = ipaddress.ip_address(address_text(lowest))
    return str(ipaddress.ip_network((first, first.max_prefixlen - host_bits), strict=False))


def location(addresses: Tally) -> str | None:
    return only_address(addresses) or common_network(addresses)


def own_senders(activity: Activity) -> list[str]:
    """Return a flood's senders, the busiest first, if they are a few of the site's own hosts."""
    sources, direction = activity.tallies["sources"], activity.direction
    if not 1 < len(sources) <= _MAX_OWN_SENDERS or are_replies(activity):
        return []
    is_near = direction is Direction.UNKNOWN and is_from_own_host(activity.top_flows).all()
    is_own = direction.is_from_inside or is_near
    return list(map(address_text, sources.commonest(len(sources)).tolist())) if is_own else []


def describe_sources(activity: Activity, role: Role) -> str:
    """Own hosts are named even if unverified, since the operator can go and look at them."""
    senders = own_senders(activity) if role is Role.UNVERIFIED else []
    return list_in_words(senders, _MAX_NAMED) or describe_hosts(activity.tallies["sources"], role)


def describe_hosts(addresses: Tally, role: Role | None = None) -> str:
    """Hosts that may be bystanders are counted rather than named."""
    if role in _NOUNS:
        return f"{addresses.size} {_NOUNS[role][len(addresses) > 1]}"
    return location(addresses) or f"{addresses.size} hosts"
