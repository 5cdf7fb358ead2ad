"""Compute the `behaviour` schema: a flow's own features, and the recent activity of its two hosts.

No feature is an address, a time of day or a port number, so none can identify a network or a tool.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.columns import by_column, rows_from
from nadscan.core.flow import NO_PORT, Array, Flows, State, is_among, is_icmp
from nadscan.core.icmp import is_icmp_request
from nadscan.core.ports import (
    EVERYDAY_PORTS,
    FIRST_CLIENT_PORT,
    LOGIN_PORTS,
    STREAMING_SYSTEM_PORTS,
    is_service_port,
)
from nadscan.core.protocols import NO_PROTOCOL, TCP, UDP
from nadscan.core.table import Table
from nadscan.engine.workers import parallel_map
from nadscan.features import counters
from nadscan.features.predicates import FAILED_STATES, is_tunnel
from nadscan.features.window import UNKNOWN


def _if_known(known: Array, values: Array) -> Array:
    return values if known.all() else np.where(known, values, np.float32("nan"))


def _of_port(flows: Flows, side: str, test: Callable[[Array], Array]) -> Array:
    ports = flows[f"{side}_port"]
    return _if_known((ports != NO_PORT) & ~is_icmp(flows), test(ports))


def _is_protocol(protocol: int, flows: Flows) -> Array:
    return _if_known(flows["protocol"] != NO_PROTOCOL, flows["protocol"] == protocol)


def _is_failed_attempt(flows: Flows) -> Array:
    known = (flows["protocol"] == TCP) & (flows["state"] != State.UNKNOWN)
    return _if_known(known, is_among(flows["state"], FAILED_STATES))


def _bytes_per_packet(flows: Flows, side: str) -> Array:
    return np.asarray(flows[f"{side}_bytes"] / np.maximum(flows[f"{side}_packets"], 1))


def _is_to(ports: tuple[int, ...]) -> Callable[[Flows], Array]:
    is_listed = np.isin(np.arange(1 << 16), ports)
    return lambda flows: _of_port(flows, "dst", is_listed.take)


def _per_second(flows: Flows, column: str) -> Array:
    """The rate is taken over at least a second, so that a burst of two packets does not count."""
    return np.asarray(flows[column] / np.maximum(flows["duration_s"], 1))


_PER_FLOW: dict[str, Callable[[Flows], Array]] = {
    "is_tcp": partial(_is_protocol, TCP),
    "is_udp": partial(_is_protocol, UDP),
    # An echo, timestamp or address mask request, rather than an error or neighbour discovery.
    "is_icmp_question": lambda flows: _if_known(
        ~is_icmp(flows) | (flows["src_port"] != NO_PORT), is_icmp_request(flows)
    ),
    "is_tunnel": is_tunnel,
    # To a multicast or broadcast address.
    "to_group": lambda flows: is_group_address(flows, "dst"),
    "to_service_port": lambda flows: _of_port(flows, "dst", is_service_port),
    "to_everyday_port": _is_to(EVERYDAY_PORTS),
    **{f"to_{family}_port": _is_to(tuple(ports)) for family, ports in LOGIN_PORTS.items()},
    # A system port that does not normally receive UDP streams.
    "to_quiet_port": _is_to(tuple(set(range(1024)).difference(STREAMING_SYSTEM_PORTS))),
    "to_client_port": lambda flows: _of_port(flows, "dst", lambda p: p >= FIRST_CLIENT_PORT),
    "from_service_port": lambda flows: _of_port(flows, "src", is_service_port),
    # A TCP connection attempt that was refused or ignored.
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
    "unanswered": lambda flows: _if_known(flows["unanswered"] != UNKNOWN, flows["unanswered"]),
    "is_short_login": lambda flows: flows["login"],
    "is_amplified": lambda flows: flows["amplified"],
}

# Trees cannot divide, so the informative ratios are features too.
RATIOS = {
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

NAMES = (*_PER_FLOW, *counters.NAMES, *RATIOS)
# An extra column for the novelty detector of a site's own model. No sub-model reads it.
PORT = "dst_port"
LOOK_BACK_US = max(family.reach_us for family in counters.FAMILIES)


def compute(flows: Flows, selected: Array | slice = slice(None)) -> Table:
    """Return the features of the `selected` flows. The flows must be in order of time."""
    rows = np.arange(len(flows))[selected]
    return feature_table(flows.take(rows), count(flows, rows))


def count(flows: Flows, rows: Array) -> dict[str, Array]:
    """Return the counters of these rows, by name."""
    if not len(rows):
        return dict.fromkeys(counters.NAMES, np.empty(0, np.float32))
    times_us, counts = flows["start_us"], dict[str, Array]()
    from_first = slice(None) if len(rows) == len(flows) - rows[0] else rows - rows[0]

    def chosen(window: counters.Window) -> dict[str, Array]:
        names, slide = window
        return {name: values[from_first] for name, values in zip(names, slide(), strict=True)}

    for family in counters.FAMILIES:
        oldest = bisect_right(times_us, times_us[rows[0]] - family.reach_us)
        recent = by_column(rows_from(flows, oldest), counters.DERIVED)
        windows = family.windows(recent, int(rows[0]) - oldest)
        del recent  # A live scan's window is large.
        for found in parallel_map(chosen, windows):
            counts |= found
    return counts


def feature_table(flows: Flows, counts: Mapping[str, Array]) -> Table:
    """Return all the features of these flows, given their counters by name."""
    columns = by_column(flows, counters.DERIVED)
    per_flow = parallel_map(lambda feature: feature(columns).astype(np.float32), _PER_FLOW.values())
    return Table(
        dict(zip(_PER_FLOW, per_flow, strict=True))
        | {name: counts[name] for name in counters.NAMES}
        | {name: counts[part] / counts[whole] for name, (part, whole) in RATIOS.items()}
        | {PORT: columns["service"].astype(np.float32)}
    )
