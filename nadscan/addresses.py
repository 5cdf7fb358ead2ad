"""IP addresses: to and from text, and the kinds that are not one host."""

import socket

import numpy as np

from nadscan.flow import IPV4_PREFIX, TCP, Array, Flows, Mask

_IPV4_MAPPED = bytes(10) + b"\xff\xff"

# Sixteen bytes in network order, so that sorting them sorts the addresses.
PACKED = np.dtype("V16")


def pack_address(text: str) -> bytes | None:
    """The address's sixteen bytes, or None if the text is not an address."""
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
        return _IPV4_MAPPED + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return None


def address_text(packed: bytes) -> str:
    if packed.startswith(_IPV4_MAPPED):
        return socket.inet_ntop(socket.AF_INET, packed[12:])
    return socket.inet_ntop(socket.AF_INET6, packed)


def packed_addresses(flows: Flows, side: str) -> Array:
    halves = np.empty((len(flows), 2), ">i8")
    halves[:, 0], halves[:, 1] = flows[f"{side}_high"], flows[f"{side}_low"]
    return halves.view(PACKED).ravel()


def halves(packed: bytes) -> tuple[Array, Array]:
    """The high and low halves of addresses that were packed end to end."""
    pairs = np.frombuffer(packed, ">i8").reshape(-1, 2).astype(np.int64)
    return pairs[:, 0], pairs[:, 1]


def is_ipv4(flows: Flows, side: str) -> Mask:
    is_mapped = flows[f"{side}_low"] >> 32 == IPV4_PREFIX >> 32
    return np.asarray(is_mapped & (flows[f"{side}_high"] == 0))


def is_group(flows: Flows, side: str) -> Mask:
    """Multicast or broadcast.

    Logs give no netmask, so an address ending in .255 counts, unless it acts as a host does.
    """
    low = flows[f"{side}_low"]
    acts_as_host = (flows["protocol"] == TCP) | (flows["dst_packets"] > 0)
    ipv4_group = (low >> 28 & 0xF == 0xE) | ((low & 0xFF == 0xFF) & ~acts_as_host)
    ipv6_group = flows[f"{side}_high"] >> 56 == -1
    return np.asarray(np.where(is_ipv4(flows, side), ipv4_group, ipv6_group))


def combined(first: Array, second: Array) -> Array:
    """A 64-bit hash of each two integers, for grouping where a rare collision does no harm."""
    mixed = first * np.int64(0x2545F4914F6CDD1D)
    return np.asarray((mixed ^ (mixed >> 29)) + second)


def host_numbers(flows: Flows, side: str) -> Array:
    return combined(flows[f"{side}_high"], flows[f"{side}_low"])
