"""Parse and format IP addresses, and test them against networks and multicast ranges."""

import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

import numpy as np

from nadscan.core.columns import cached
from nadscan.core.flow import IPV4_PREFIX, Array, Flows, Mask
from nadscan.core.protocols import TCP

IPNetwork = IPv4Network | IPv6Network

_IPV4_MAPPED = bytes(10) + b"\xff\xff"

# Sixteen bytes in network order, so that sorting them sorts the addresses.
PACKED = np.dtype("V16")

UNSPECIFIED = _IPV4_MAPPED + bytes(4)

# This matches enough of an IP address to tell a row of traffic from a comment.
ADDRESS = re.compile(r"\d\.\d{1,3}\.\d{1,3}\.\d|::|(?::[\da-fA-F]{1,4}){7}")


def pack_address(text: str) -> bytes | None:
    """Return the address's sixteen bytes, or None if the text is not an address."""
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
        return _IPV4_MAPPED + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return None


def address_text(packed: bytes) -> str:
    if is_packed_ipv4(packed):
        return socket.inet_ntop(socket.AF_INET, packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


def is_packed_ipv4(packed: bytes) -> bool:
    return packed.startswith(_IPV4_MAPPED)


def packed_addresses(flows: Flows, side: str) -> Array:
    halves = np.empty((len(flows), 2), ">i8")
    halves[:, 0], halves[:, 1] = flows[f"{side}_high"], flows[f"{side}_low"]
    return halves.view(PACKED).ravel()


def halves(packed: bytes) -> tuple[Array, Array]:
    """Split concatenated packed addresses into their high and low halves."""
    pairs = np.frombuffer(packed, ">i8").reshape(-1, 2).astype(np.int64)
    return pairs[:, 0], pairs[:, 1]


@cached
def is_ipv4(flows: Flows, side: str) -> Mask:
    is_mapped = flows[f"{side}_low"] >> 32 == IPV4_PREFIX >> 32
    return np.asarray(is_mapped & (flows[f"{side}_high"] == 0))


def parse_network(text: str) -> IPNetwork:
    """Parse a network or a single address. A ValueError tells the user what to write instead."""
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError(f"{text} is not an address, or a network such as 192.0.2.0/24") from None
    address = text.strip().partition("/")[0]
    if ip_network(address).network_address != network.network_address:
        raise ValueError(f"{text} could mean the host {address} or the network {network}")
    return network


def packed_range(network: IPNetwork) -> tuple[bytes, bytes]:
    prefix = _IPV4_MAPPED * (network.version == 4)
    return prefix + network.network_address.packed, prefix + network.broadcast_address.packed


def is_within(flows: Flows, side: str, networks: Iterable[IPNetwork]) -> Mask:
    high, low = (
        np.ascontiguousarray(flows[f"{side}_{h}"]).view(np.uint64) for h in ("high", "low")
    )
    found, has_high = np.zeros(len(flows), np.bool_), high.any()
    for network in networks:
        first = int(network.network_address) | IPV4_PREFIX * (network.version == 4)
        mask = (1 << 128) - network.num_addresses
        first_high, first_low = divmod(first, 1 << 64)
        high_mask, low_mask = divmod(mask, 1 << 64)
        if first_high and not has_high:
            continue
        is_in = low & low_mask == first_low
        if has_high:
            is_in &= high & high_mask == first_high
        # IPv4 addresses are stored as mapped IPv6 ones, but must not match ::/0.
        found |= is_in if network.num_addresses <= 1 << 32 else is_in & ~is_ipv4(flows, side)
    return found


def are_within(packed: Array, networks: Iterable[IPNetwork]) -> Mask:
    """Like `is_within`, for an array of packed addresses."""
    hosts = np.empty(len(packed), [("src_high", "i8"), ("src_low", "i8")])
    hosts["src_high"], hosts["src_low"] = halves(packed.tobytes())
    return is_within(hosts, "src", networks)


def is_unspecified(flows: Flows, side: str) -> Mask:
    """A resolver's log does not give its own address, and a proxy's may lack the server's."""
    return np.asarray((flows[f"{side}_low"] == IPV4_PREFIX) & (flows[f"{side}_high"] == 0))


@cached
def is_multicast(flows: Flows, side: str) -> Mask:
    in_ipv4, in_ipv6 = flows[f"{side}_low"] >> 28 & 0xF == 0xE, flows[f"{side}_high"] >> 56 == -1
    return np.asarray(in_ipv4 & is_ipv4(flows, side) | in_ipv6)


@cached
def is_group_address(flows: Flows, side: str) -> Mask:
    """Return where the address is multicast or broadcast."""
    # Logs give no netmask, so an address ending in .255 is broadcast unless it acts like a host.
    acts_as_host = (flows["protocol"] == TCP) | (flows["dst_packets"] > 0)
    is_broadcast = (flows[f"{side}_low"] & 0xFF == 0xFF) & ~acts_as_host & is_ipv4(flows, side)
    return np.asarray(is_broadcast | is_multicast(flows, side))


# Python's `is_private` also includes the ranges for documentation and tests, which no site uses.
PRIVATE_NETWORKS = tuple(
    parse_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"),
        *("169.254.0.0/16", "fe80::/10", "127.0.0.0/8", "::1"),
    )
)
# In a cloud, the machine that runs a guest answers these, and agents poll them all day.
HYPERVISOR_ADDRESSES = tuple(
    map(parse_network, ("169.254.169.254", "169.254.170.2", "fd00:ec2::254", "168.63.129.16"))
)
