"""The two sides of an incident, in a few words each."""

import ipaddress

from nadscan.addresses import address_text
from nadscan.incidents.tally import Tally

_LARGEST_NETWORK_BITS = 16  # A wider network tells nothing about where its hosts are.


def only_address(addresses: Tally) -> str | None:
    return address_text(addresses.values[0].tobytes()) if len(addresses) == 1 else None


def common_network(addresses: Tally) -> str | None:
    """The smallest network that holds them all, if there are several and it is small."""
    lowest, highest = (addresses.values[end].tobytes() for end in (0, -1))
    host_bits = (int.from_bytes(lowest) ^ int.from_bytes(highest)).bit_length()
    if not 0 < host_bits <= _LARGEST_NETWORK_BITS:
        return None
    first = ipaddress.ip_address(address_text(lowest))
    return str(ipaddress.ip_network((first, first.max_prefixlen - host_bits), strict=False))


def party(addresses: Tally) -> str:
    return only_address(addresses) or common_network(addresses) or f"{addresses.size} hosts"
