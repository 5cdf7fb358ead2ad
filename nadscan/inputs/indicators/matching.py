"""Find which addresses and names are on a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address, summarize_address_range
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.addresses import address_text
from nadscan.core.flow import Array
from nadscan.core.formatting import printable
from nadscan.inputs.accounting import quoted
from nadscan.inputs.indicators.values import ADDRESS, Values

NOT_LISTED = -1
_MAX_NAMED, _MAX_NAME = 5, 60


class Unused(NamedTuple):
    """The lines of a list that hold nothing to look for."""

    unit: str
    total: int = 0
    examples: tuple[str, ...] = ()

    def plus(self, texts: pa.Array, numbers: Array) -> "Unused":
        pairs = zip(numbers.tolist(), texts[:_MAX_NAMED].to_pylist(), strict=False)
        new = (f"{self.unit} {number:,} {printable(quoted(text))}" for number, text in pairs)
        return Unused(self.unit, self.total + len(texts), (*self.examples, *new)[:_MAX_NAMED])

    def __str__(self) -> str:
        more = f" and {self.total - _MAX_NAMED:,} more" * (self.total > _MAX_NAMED)
        return f"{self.total:,} not used: {', '.join(self.examples)}{more}"


@dataclass(frozen=True)
class IndicatorList:
    name: str
    size: int
    unused: Unused
    # The ends of the ranges of addresses, in ascending order.
    firsts: Array
    lasts: Array
    domains: pa.ChunkedArray
    hosts: pa.ChunkedArray

    @classmethod
    def of(cls, name: str, values: Sequence[Values], unused: Unused) -> "IndicatorList":
        ranges = np.concatenate([np.empty((0, 2), ADDRESS), *(one.ranges for one in values)])
        domains = pa.chunked_array([one.domains for one in values], pa.string())
        hosts = pa.chunked_array([one.hosts for one in values], pa.string())
        size = len(ranges) + len(domains) + len(hosts)
        return cls(printable(name[-_MAX_NAME:]), size, unused, *_outermost(ranges), domains, hosts)

    def ranges_of(self, addresses: Array) -> Array:
        """Return the index of the range that holds each packed address, or NOT_LISTED."""
        if not len(self.firsts):
            return np.full(len(addresses), NOT_LISTED)
        places = self.firsts.searchsorted(addresses.view(ADDRESS), "right") - 1
        return np.where(addresses.view(ADDRESS) <= self.lasts[places], places, NOT_LISTED)

    def range_text(self, place: int) -> str:
        first, last = (address_text(end[place:][:1].tobytes()) for end in (self.firsts, self.lasts))
        network, *others = summarize_address_range(ip_address(first), ip_address(last))
        return first if first == last else f"{first}-{last}" if others else str(network)

    def entries_for(self, names: Sequence[str]) -> list[str | None]:
        """Return the entry that covers each name: itself, a domain above it, or a URL."""
        if not (names and (len(self.domains) or len(self.hosts))):
            return [None] * len(names)
        texts = rest = pa.array(names, pa.string())
        levels = []
        while rest.null_count < len(rest):
            levels.append(rest)
            rest = pc.struct_field(pc.extract_regex(rest, r"\.(?P<above>.*\..*)"), "above")
        asked = pa.chunked_array(levels, pa.string()).unique()
        # The list may be far longer than the names, so the hash table is built from the names.
        domains, hosts = (one.filter(pc.is_in(one, asked)) for one in (self.domains, self.hosts))
        found = [pc.if_else(pc.is_in(one, domains.unique()), one, None) for one in levels]
        urls = pc.binary_join_element_wise("a URL at", texts, " ")
        found.append(pc.if_else(pc.is_in(texts, hosts.unique()), urls, None))
        return list(pc.coalesce(*found).to_pylist())


def _outermost(ranges: Array) -> tuple[Array, Array]:
    """Sort the ranges, and leave out those that lie within another."""
    wide = ranges.compress(is_wide := ranges[:, 0] != ranges[:, 1], axis=0)
    wide = wide[wide[:, 1].argsort()[::-1]]
    order = wide[:, 0].argsort(stable=True)  # `wide` is now sorted by falling end.
    wide = wide[order[order == np.minimum.accumulate(order)]]
    single = ranges[~is_wide, 0]
    high, low = single.view(">u8").reshape(-1, 2).T
    single = single[np.lexsort([low, high]) if high.any() else low.argsort()]
    if not len(wide):
        return single, single
    places = wide[:, 0].searchsorted(single, "right") - 1
    single = single[(places < 0) | (single > wide[places, 1])]
    places = single.searchsorted(wide[:, 0])
    return np.insert(single, places, wide[:, 0]), np.insert(single, places, wide[:, 1])
