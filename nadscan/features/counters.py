"""Define the `behaviour` schema's sliding counters, in families by the host that they group on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nadscan.core.columns import Derived
from nadscan.core.flow import SECOND_US, Array, Flows, blank_flows, is_icmp
from nadscan.core.ports import is_service_port
from nadscan.engine.workers import parallel_map
from nadscan.features import window
from nadscan.features.keys import CONVERSATION, DERIVED_PARTS, Key, Keys, columns_of, part_ids
from nadscan.features.predicates import is_amplified, is_short_login, is_unsolicited, unanswered


def _is_probe(flows: Flows) -> Array:
    """Where replies are not logged, any flow to a server's port may be a probe."""
    to_service = is_service_port(flows["dst_port"]) & ~is_icmp(flows)
    return np.asarray((flows["unanswered"] != window.NO) & to_service)


# The derived columns that counters read: the parts of their keys, and their flags.
DERIVED: Derived = {
    **DERIVED_PARTS,
    "unanswered": unanswered,
    "probe": _is_probe,
    "unasked": is_unsolicited,
    "login": is_short_login,
    "amplified": is_amplified,
}

_STATISTICS = {
    "flows": window.FLOWS,
    "distinct": window.DISTINCT,
    "share": window.FLAGGED_SHARE,
    "marked": window.FLAGGED_DISTINCT,
    "count": window.FLAGGED_FLOWS,
}


@dataclass(frozen=True)
class _Counter:
    """Gives the features `NAME_SPANs_STATISTIC`, such as `ports_60s_distinct`."""

    name: str
    group: Key  # Flows count towards each other's windows when they share this.
    value: str  # What `distinct` counts.
    spans_s: tuple[int, ...]
    statistics: tuple[str, ...] = ("flows", "distinct", "share", "marked")
    flag: str = "unanswered"  # Picks the flows that "share", "marked" and "count" count.

    @property
    def value_key(self) -> Key:
        needs_values = "distinct" in self.statistics or "marked" in self.statistics
        return (*self.group, self.value) if needs_values else self.group

    def names(self, span_s: int) -> list[str]:
        return [f"{self.name}_{span_s}s_{statistic}" for statistic in self.statistics]


# Keys share a prefix where they can, because `Keys` computes the ids of each prefix only once.
_COUNTERS = (
    # A port scan tries many ports of one host.
    _Counter("ports", ("src", "protocol", "dst"), "service", (2, 60, 900, 3600)),
    # Unlike traceroute, passive FTP and calls, it mostly tries ports where servers listen.
    _Counter("services", ("src", "protocol", "dst"), "service", (60, 3600), ("marked",), "probe"),
    # A sweep tries one port on many hosts.
    _Counter("hosts", ("src", "protocol", "service"), "dst", (2, 60, 900, 3600)),
    # Unlike browsing and file sharing, it often tries neighbouring addresses.
    _Counter(
        "neighbours",
        ("src", "protocol", "service", "subnet"),
        "dst",
        (60, 900, 3600),
        ("distinct", "marked"),
    ),
    # File sharing reaches many hosts as well, but each on a port of its own.
    _Counter("peers", ("src", "protocol"), "dst", (60, 900), ("distinct", "share")),
    # A flood brings many flows to one service.
    _Counter("clients", ("protocol", "dst", "service"), "src", (2, 60, 900)),
    # A flood may also spread over all the ports of one host.
    _Counter("visitors", ("protocol", "dst"), "src", (2, 60)),
    # A client whose service is dead returns to it again and again.
    _Counter("repeats", CONVERSATION, "src_port", (2, 60, 900), ("flows", "share")),
    # So does a password guesser, who connects each time and is soon disconnected.
    _Counter("logins", CONVERSATION, "src_port", (60, 900, 3600), ("count", "share"), "login"),
    # Every wrong password gets the same answer, whereas real work varies.
    _Counter("alike", (*CONVERSATION, "size"), "src_port", (900,), ("flows",)),
    # A tap that misses a host's own packets shows nothing but replies to it.
    _Counter("unasked", ("src", "protocol"), "dst", (60,), ("share", "marked"), "unasked"),
    # The victim of reflection gets large replies from many servers.
    _Counter(
        "echoes",
        ("protocol", "receiver"),
        "sender",
        (2, 60),
        ("flows", "count", "marked", "share"),
        "amplified",
    ),
    # They all answer the same forged request, whereas a resolver's answers vary.
    _Counter("copies", ("protocol", "receiver", "size"), "sender", (60,), ("flows",)),
)

NAMES = tuple(name for c in _COUNTERS for span_s in c.spans_s for name in c.names(span_s))

# The names of some features, and a function that returns an array of values for each.
Window = tuple[list[str], Callable[[], list[Array]]]


@dataclass(frozen=True)
class Family:
    """The counters whose groups all have the same host, such as the source."""

    host: str
    counters: tuple[_Counter, ...]

    @property
    def reach_us(self) -> int:
        return max(max(counter.spans_s) for counter in self.counters) * SECOND_US

    @property
    def columns(self) -> list[str]:
        """The columns that `windows` reads."""
        of_parts = {name for part in self._parts for name in columns_of(part)}
        return ["start_us", *sorted(of_parts | self._flags)]

    def windows(self, columns: Flows, first: int) -> Iterator[Window]:
        """Return the windows of the ordered flows from row `first` on. `columns` is not kept."""
        ids = parallel_map(partial(part_ids, columns), parts := list(self._parts))
        keys = Keys(blank_flows(0), dict(zip(parts, ids, strict=True)))
        flags = {name: columns[name].astype(np.int8) for name in self._flags}
        clock = columns["start_us"].copy()

        def count(counter: _Counter, span_s: int) -> list[Array]:
            groups, values, flag = keys[counter.group], keys[counter.value_key], flags[counter.flag]
            found = window.slide(clock, span_s * SECOND_US, groups, values, flag, first=first)
            return [found[_STATISTICS[statistic]] for statistic in counter.statistics]

        spans = ((counter, span_s) for counter in self.counters for span_s in counter.spans_s)
        return ((one.names(span_s), partial(count, one, span_s)) for one, span_s in spans)

    @property
    def _parts(self) -> set[str]:
        return {part for counter in self.counters for part in counter.value_key}

    @property
    def _flags(self) -> set[str]:
        return {counter.flag for counter in self.counters}


def _host_of(counter: _Counter) -> str:
    return next(part for part in counter.group if part != "protocol")


FAMILIES = tuple(
    Family(host, tuple(counter for counter in _COUNTERS if _host_of(counter) == host))
    for host in dict.fromkeys(map(_host_of, _COUNTERS))
)
