"""Parse words as addresses, networks, ranges, domains or URLs."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.addresses import PRIVATE_NETWORKS, pack_address, packed_range, parse_network
from nadscan.core.flow import IPV4_PREFIX, Array, Mask
from nadscan.core.names import MAX_NAME, is_known_ending
from nadscan.inputs.logs.fields.number_parsing import NOT_IPV4, parse_ipv4
from nadscan.inputs.logs.fields.rows import Rows, matches

# Packed addresses. NumPy can compare strings, but not opaque bytes.
ADDRESS = np.dtype("S16")

_NAME = r"^(?:[\w-]+\.)+[a-z][a-z\d-]+$"
_BEFORE_HOST = r"^(?:[a-z]*:?//(?:[^/?#]*@)?|\|\||\*?\.|(?:ip|domain|url|host|c2)[:=])"
_AFTER_HOST = r"[.^]*(?::\d*)?(?:[?#].*)?$"
_IPV6_OR_RANGE = r"^\[?[\da-f.]*:[\da-f]*:[\da-f:.]*\]?(?:[/-][\da-f:.]+)?$|^[\d.]+[/-]\d+\.[\d.]+$"
_NO_HOSTS = tuple(
    map(parse_network, ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8"))
)


class Values(NamedTuple):
    ranges: Array  # The first and the last address of each.
    domains: pa.Array  # Each covers the names under it.
    hosts: pa.Array  # Those of URLs, which cover only themselves.
    is_used: Mask  # For each word.


def parse_plain(words: pa.Array) -> Values:
    """Take only IPv4 addresses and networks, and names in lower case. This is quick."""
    numbers, bits = parse_ipv4(words), np.zeros(len(words), np.int64)
    if (is_network := matches(words, r"^[\d.]+/(?:[12]?\d|3[012])$")).any():
        parts = pc.split_pattern(words.filter(is_network), "/")
        numbers[is_network] = parse_ipv4(pc.list_element(parts, 0))
        bits[is_network] = 32 - np.asarray(pc.list_element(parts, 1).cast(pa.int64()))
    rows = np.flatnonzero(numbers != NOT_IPV4)
    firsts, ends = numbers[rows] >> bits[rows] << bits[rows], np.zeros((len(rows), 2, 2), ">i8")
    ends[:, :, 1] = IPV4_PREFIX | np.column_stack([firsts, firsts + (1 << bits[rows]) - 1])
    ranges = ends.view(ADDRESS).reshape(-1, 2)

    is_used, is_useful = _is_name(words), _is_useful(ranges)
    domains = words.filter(is_used)
    is_used[rows[is_useful]] = True
    return Values(ranges[is_useful], domains, words[:0], is_used)


def parse_any(words: pa.Array) -> Values:
    """Also take URLs, ports, wildcards, IPv6, ranges and international names."""
    words = pc.replace_substring_regex(pc.utf8_lower(words), _BEFORE_HOST, "", max_replacements=1)
    is_network = matches(words, rf"^[\d.]+/\d\d?$|{_IPV6_OR_RANGE}")
    hosts = pc.list_element(pc.split_pattern(words, "/", max_splits=1), 0)
    if matches(hosts, r"[:?#]|[.^]$").any():
        hosts = pc.replace_substring_regex(hosts, _AFTER_HOST, "")
    hosts = pc.if_else(is_network, words, hosts)
    if (is_foreign := ~np.asarray(pc.string_is_ascii(hosts))).any():
        encoded = pa.array(map(_punycode, hosts.filter(is_foreign).to_pylist()), pa.string())
        hosts = pc.replace_with_mask(hosts, pa.array(is_foreign), encoded)

    ranges, _, _, is_used = parse_plain(hosts)
    is_name, has_path = is_used & matches(hosts, "[a-z]"), matches(words, "/.")
    rows = np.flatnonzero(~is_used & matches(hosts, _IPV6_OR_RANGE))
    ends = b"".join(chain.from_iterable(map(_range, hosts.take(rows).to_pylist())))
    others = np.frombuffer(ends, ADDRESS).reshape(-1, 2)
    is_used[rows] = _is_useful(others)
    ranges = np.concatenate([ranges, others[is_used[rows]]])
    domains = hosts.filter(is_name & ~has_path)
    return Values(ranges, domains, hosts.filter(is_name & has_path), is_used)


def _is_name(words: pa.Array) -> Mask:
    """A name must end in a known top-level domain, which rules out invoice.exe."""
    found = matches(words, _NAME) & (np.asarray(pc.binary_length(words)) <= MAX_NAME)
    labels = pc.split_pattern(words.filter(found), ".", max_splits=1, reverse=True)
    endings = Rows({"label": pc.list_element(labels, 1)}, {}, np.flatnonzero(found), are_tidy=True)
    found[found] = endings.mapped("label", is_known_ending)
    return found


def _punycode(name: str) -> str:
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return ""


def _range(text: str) -> tuple[bytes, bytes]:
    """Return the first and last address, or `::` if the text is invalid."""
    if packed := pack_address(text):
        return packed, packed
    with suppress(ValueError):
        if "-" not in text:
            return packed_range(ip_network(text, strict=False))
        first, last = map(ip_address, text.split("-"))
        if first.version == last.version and first.packed <= last.packed:
            return packed_range(ip_network(first))[0], packed_range(ip_network(last))[0]
    return bytes(16), bytes(16)


def _is_useful(ranges: Array) -> Mask:
    """Rule out loopback, multicast and whole private ranges, which firewalls' lists include."""
    (firsts, lasts), found = ranges.T, np.ones(len(ranges), np.bool_)
    wide = np.flatnonzero(firsts != lasts)
    for first, last in np.array(list(map(packed_range, PRIVATE_NETWORKS)), ADDRESS):
        found[wide] &= (firsts[wide] > first) | (lasts[wide] < last)
    for first, last in np.array(list(map(packed_range, _NO_HOSTS)), ADDRESS):
        found &= (firsts < first) | (firsts > last)
    return found
