"""The `behaviour` schema: what a flow is like, and what its two hosts have been doing lately.

No feature is an address, a time of day or a port number, so none can name a network or a tool.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.addresses import is_group
from nadscan.features import window
from nadscan.features.columns import by_column
from nadscan.features.keys import CONVERSATION, Key, Keys
from nadscan.features.traits import (
    FAILED_STATES,
    is_amplified,
    is_short_login,
    is_tunnel,
    is_unasked,
    unanswered,
)
from nadscan.flow import NO_PORT, NO_PROTOCOL, SECOND_US, TCP, UDP, Array, Flows, State, is_icmp
from nadscan.icmp import is_icmp_question
from nadscan.ports import (
    EVERYDAY_PORTS,
    FIRST_CLIENT_PORT,
    LOGIN_PORTS,
    STREAMING_SYSTEM_PORTS,
    is_service_port,
)
from nadscan.threads import in_parallel


def _if_known(known: Array, values: Array) -> Array:
    return np.where(known, values, np.nan)


def _of_port(flows: Flows, side: str, test: Callable[[Array], Array]) -> Array:
    ports = flows[f"{side}_port"]
    return _if_known((ports != NO_PORT) & ~is_icmp(flows), test(ports))


def _of_protocol(flows: Flows, values: Array) -> Array:
    return _if_known(flows["protocol"] != NO_PROTOCOL, values)


def _is_failed_attempt(flows: Flows) -> Array:
    known = (flows["protocol"] == TCP) & (flows["state"] != State.UNKNOWN)
    return _if_known(known, np.isin(flows["state"], FAILED_STATES))


def _is_unanswered(flows: Flows) -> Array:
    in_vain = unanswered(flows)
    return _if_known(in_vain != window.UNKNOWN, in_vain)


def _is_probe(flows: Flows) -> Array:
    """Where replies are not logged, any flow to a server's port may be a probe."""
    to_service = is_service_port(flows["dst_port"]) & ~is_icmp(flows)
    return np.asarray((unanswered(flows) != window.NO) & to_service)


def _bytes_per_packet(flows: Flows, side: str) -> Array:
    return np.asarray(flows[f"{side}_bytes"] / np.maximum(flows[f"{side}_packets"], 1))


def _is_to(ports: tuple[int, ...]) -> Callable[[Flows], Array]:
    return lambda flows: _of_port(flows, "dst", lambda port: np.isin(port, ports))


def _per_second(flows: Flows, column: str) -> Array:
    """Taken over at least a second, so that a burst of two packets is not a rate."""
    return np.asarray(flows[column] / np.maximum(flows["duration_s"], 1))


_OWN: dict[str, Callable[[Flows], Array]] = {
    "is_tcp": lambda flows: _of_protocol(flows, flows["protocol"] == TCP),
    "is_udp": lambda flows: _of_protocol(flows, flows["protocol"] == UDP),
    # An echo, timestamp or address mask request, rather than an error or neighbour discovery.
    "is_icmp_question": lambda flows: _if_known(
        ~is_icmp(flows) | (flows["src_port"] != NO_PORT), is_icmp_question(flows)
    ),
    "is_tunnel": is_tunnel,
    # To a multicast or broadcast address.
    "to_group": lambda flows: is_group(flows, "dst"),
    "to_service_port": lambda flows: _of_port(flows, "dst", is_service_port),
    "to_everyday_port": _is_to(EVERYDAY_PORTS),
    **{f"to_{family}_port": _is_to(tuple(ports)) for family, ports in LOGIN_PORTS.items()},
    # A system port that no stream of UDP has any business with.
    "to_quiet_port": _is_to(tuple(set(range(1024)).difference(STREAMING_SYSTEM_PORTS))),
    "to_client_port": lambda flows: _of_port(flows, "dst", lambda p: p >= FIRST_CLIENT_PORT),
    "from_service_port": lambda flows: _of_port(flows, "src", is_service_port),
    # A TCP connection that was asked for, and refused or ignored.
    "is_failed_attempt": _is_failed_attempt,
    "src_sent_no_bytes": lambda flows: _if_known(flows["src_bytes"] >= 0, flows["src_bytes"] == 0),
    "src_packets": lambda flows: flows["src_packets"],
    "dst_packets": lambda flows: flows["dst_packets"],
    "src_bytes_per_packet": lambda flows: _bytes_per_packet(flows, "src"),
    "dst_bytes_per_packet": lambda flows: _bytes_per_packet(flows, "dst"),
    "src_packets_per_s": lambda flows: _per_second(flows, "src_packets"),
    "dst_packets_per_s": lambda flows: _per_second(flows, "dst_packets"),
    "src_bytes": lambda flows: flows["src_bytes"],
    "dst_bytes": lambda flows: flows["dst_bytes"],
    "duration_s": lambda flows: flows["duration_s"],
    "amplification": lambda flows: flows["dst_bytes"] / np.maximum(flows["src_bytes"], 1),
    "unanswered": _is_unanswered,
    "is_short_login": is_short_login,
    "is_amplified": is_amplified,
}

_MARKS: dict[str, Callable[[Flows], Array]] = {
    "unanswered": unanswered,
    "probe": _is_probe,
    "unasked": is_unasked,
    "login": is_short_login,
    "amplified": is_amplified,
}

_STATISTICS = {
    "flows": window.FLOWS,
    "distinct": window.DISTINCT,
    "share": window.MARKED_SHARE,
    "marked": window.MARKED_DISTINCT,
    "count": window.MARKED_FLOWS,
}


@dataclass(frozen=True)
class _Counter:
    """Gives the features `NAME_SPANs_STATISTIC`, such as `ports_60s_distinct`."""

    name: str
    group: Key  # Flows count towards each other's windows when they share this.
    value: str  # What `distinct` counts.
    spans_s: tuple[int, ...]
    statistics: tuple[str, ...] = ("flows", "distinct", "share", "marked")
    mark: str = "unanswered"  # The flows that `share`, `marked` and `count` are about.

    @property
    def reach_s(self) -> int:
        return max(self.spans_s)

    @property
    def needs_values(self) -> bool:
        return "distinct" in self.statistics or "marked" in self.statistics


# Keys begin alike where they can, because `Keys` numbers each beginning only once.
_COUNTERS = (
    # A port scan tries many ports of one host.
    _Counter("ports", ("src", "protocol", "dst"), "service", (2, 60, 900, 3600)),
    # Unlike traceroute, passive FTP and calls, it mostly tries ports where servers listen.
    _Counter("services", ("src", "protocol", "dst"), "service", (60, 3600), ("marked",), "probe"),
    # A sweep tries one port on many hosts.
    _Counter("hosts", ("src", "protocol", "service"), "dst", (2, 60, 900, 3600)),
    # Unlike browsing and file sharing, it often finds those hosts side by side.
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
    # Or to one host, on any port.
    _Counter("visitors", ("protocol", "dst"), "src", (2, 60)),
    # A client whose service is dead returns to it again and again.
    _Counter("repeats", CONVERSATION, "src_port", (2, 60, 900), ("flows", "share")),
    # So does a guesser of passwords, who gets through each time and is soon sent away.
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

# Trees cannot divide, so the telling proportions are features too.
_RATIOS = {
    # Near 1 in a scan, which has no reason to try a port or a host twice.
    "ports_60s_per_flow": ("ports_60s_distinct", "ports_60s_flows"),
    "ports_3600s_per_flow": ("ports_3600s_distinct", "ports_3600s_flows"),
    "hosts_900s_per_flow": ("hosts_900s_distinct", "hosts_900s_flows"),
    "hosts_900s_per_peer": ("hosts_900s_distinct", "peers_900s_distinct"),
    "neighbours_900s_per_host": ("neighbours_900s_distinct", "hosts_900s_distinct"),
    # Near 1 when every packet claims another source.
    "visitors_60s_per_flow": ("visitors_60s_distinct", "visitors_60s_flows"),
    "alike_900s_per_flow": ("alike_900s_flows", "repeats_900s_flows"),
    "copies_60s_per_flow": ("copies_60s_flows", "echoes_60s_flows"),
}

NAMES = (
    *_OWN,
    *(
        f"{counter.name}_{span_s}s_{statistic}"
        for counter in _COUNTERS
        for span_s in counter.spans_s
        for statistic in counter.statistics
    ),
    *_RATIOS,
)
# Beside the features, for the novelty guard of a site's own model. No sub-model reads it.
PORT = "dst_port"
LOOK_BACK_US = max(counter.reach_s for counter in _COUNTERS) * SECOND_US


def compute(flows: Flows, own: Array | slice = slice(None)) -> Array:
    """A row of `NAMES` for each of the `own` among these ordered flows."""
    rows = np.arange(len(flows))[own]
    columns = np.empty((len(NAMES), len(rows)), np.float32)
    named = dict(zip(NAMES, columns, strict=True))
    if len(rows):
        _describe(by_column(flows[own]), named)
        # Counters that reach back equally far share their keys, and need no earlier flows.
        for reach_s in sorted({counter.reach_s for counter in _COUNTERS}):
            counters = [counter for counter in _COUNTERS if counter.reach_s == reach_s]
            times_us = flows["start_us"]
            oldest = bisect_right(times_us, times_us[rows[0]] - reach_s * SECOND_US)
            _count(counters, flows[oldest:], rows - oldest, named)
    for name, (numerator, denominator) in _RATIOS.items():
        np.divide(named[numerator], named[denominator], out=named[name])
    return columns.T


def _describe(flows: Flows, named: dict[str, Array]) -> None:
    in_parallel(lambda name: np.copyto(named[name], _OWN[name](flows)), _OWN)


def _count(counters: list[_Counter], flows: Flows, rows: Array, named: dict[str, Array]) -> None:
    keys, marks = Keys(flows), _marks(by_column(flows), {counter.mark for counter in counters})
    clock, first = np.ascontiguousarray(flows["start_us"]), int(rows[0])
    from_first = slice(None) if len(rows) == len(flows) - first else rows - first

    def count(counter: _Counter) -> None:
        groups, mark = keys[counter.group], marks[counter.mark]
        values = keys[(*counter.group, counter.value)] if counter.needs_values else groups
        for span_s in counter.spans_s:
            found = window.slide(clock, span_s * SECOND_US, groups, values, mark, first=first)
            for statistic in counter.statistics:
                name = f"{counter.name}_{span_s}s_{statistic}"
                named[name][:] = found[_STATISTICS[statistic], from_first]

    in_parallel(count, counters)


def _marks(flows: Flows, names: set[str]) -> dict[str, Array]:
    found = in_parallel(lambda name: _MARKS[name](flows).astype(np.int8), names)
    return dict(zip(names, found, strict=True))
