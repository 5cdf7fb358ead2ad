"""Group flows by keys such as source and service, for counters and for incidents."""

import threading
from functools import partial, reduce
from operator import itemgetter

import numpy as np

from nadscan.core.addresses import PRIVATE_NETWORKS, is_within
from nadscan.core.columns import Derived, by_column, cached
from nadscan.core.flow import Array, Flows, if_unknown
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name, has_public_name, names_an_address
from nadscan.engine.grouping import group_ids
from nadscan.features.predicates import service, source_receives

Key = tuple[str, ...]

CONVERSATION = ("src", "protocol", "dst", "service")

_SIZE_STEP = 1.15
# "receiver" gets the replies and "sender" sends them, whichever side began the flow.
HOSTS = ("src", "src_subnet", "dst", "subnet", "network", "receiver", "sender")
_HASHED = ("name", "server", "site", "domain")  # These are too wide to be ids themselves.


def _size_class(flows: Flows) -> Array:
    """Put the reply's size on a log scale, or the request's size if no reply was seen."""
    size = np.where(flows["dst_bytes"] > 0, flows["dst_bytes"], if_unknown(flows["src_bytes"]))
    return np.asarray(np.log1p(size) / np.log(_SIZE_STEP), np.int16)


def _endpoint(if_source_receives: str, otherwise: str, flows: Flows) -> Array:
    return np.where(flows["source_receives"], flows[if_source_receives], flows[otherwise])


def _scoped_src_high(flows: Flows) -> Array:
    """The same private address in two tenants' networks is two hosts."""
    if not flows["tenant"].any():
        return flows["src_high"]
    is_private = is_within(flows, "src", PRIVATE_NETWORKS)
    return np.asarray(flows["src_high"] ^ flows["tenant"] * is_private)


def _server(flows: Flows) -> Array:
    """A server is its name or else its address. Its "site" is its public domain, if it has one."""
    is_named = has_name(flows) | names_an_address(flows)
    return np.where(is_named, flows["name"], host_hashes(flows, "dst"))


DERIVED_PARTS: Derived = {
    "scoped_src_high": _scoped_src_high,
    "server": _server,
    "site": lambda flows: np.where(has_public_name(flows), domains_of(flows), flows["server"]),
    "domain": domains_of,
    "size": _size_class,
    "sent": lambda flows: np.nan_to_num(flows["src_bytes"]).clip(max=2**31 - 1),
    "received": lambda flows: np.nan_to_num(flows["dst_bytes"]).clip(max=2**31 - 1),
    "service": service,
    # A subnet is 256 addresses: a /24, or in IPv6 a /120. Without "src", it is the destination's.
    "subnet_high": itemgetter("dst_high"),
    "subnet_low": lambda flows: flows["dst_low"] & ~0xFF,
    "src_subnet_high": itemgetter("src_high"),
    "src_subnet_low": lambda flows: flows["src_low"] & ~0xFF,
    # The destination's network is its /16, or in IPv6 its /48.
    "network_high": lambda flows: flows["dst_high"] & ~0xFFFF,
    "network_low": lambda flows: (flows["dst_low"] & ~0xFFFF) * (flows["dst_high"] == 0),
    "source_receives": source_receives,
    **{f"receiver_{h}": partial(_endpoint, f"src_{h}", f"dst_{h}") for h in ("high", "low")},
    **{f"sender_{h}": partial(_endpoint, f"dst_{h}", f"src_{h}") for h in ("high", "low")},
}


def columns_of(part: str) -> tuple[str, ...]:
    if part == "src":
        return "scoped_src_high", "src_low"
    return (f"{part}_high", f"{part}_low") if part in HOSTS else (part,)


def part_ids(columns: Flows, part: str) -> Array:
    """Return ids for one part of a key. `columns` must include the `DERIVED_PARTS`."""
    first, *others = (columns[name] for name in columns_of(part))
    if others or part in _HASHED:
        return group_ids(first, others[0] if others else first)
    return first.astype(np.int32)


@cached
def key_hashes(flows: Flows, key: Key) -> Array:
    """Hash each flow's key. Unlike the ids of `Keys`, the hashes can be compared across batches."""
    columns = by_column(flows, DERIVED_PARTS)
    names = [name for part in key for name in columns_of(part)]
    return reduce(combine_hashes, (columns[name].astype(np.int64, copy=False) for name in names))


class Keys:
    """`keys["src", "protocol"]` gives each flow an id that only flows with the same key share."""

    def __init__(self, flows: Flows, known: dict[str, Array] | None = None) -> None:
        """`known` has the ids of some parts, for which the flows are then not read."""
        self._columns = by_column(flows, DERIVED_PARTS)
        self._ids: dict[Key, Array] = {(part,): ids for part, ids in (known or {}).items()}
        self._locks: dict[Key, threading.Lock] = {}

    def __getitem__(self, key: Key) -> Array:
        """This is thread-safe, and each key is computed by only one thread."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._ids and len(key) == 1:
                self._ids[key] = part_ids(self._columns, key[0])
            elif key not in self._ids:
                self._ids[key] = group_ids(self[key[:-1]], self[key[-1:]])
            return self._ids[key]
