"""Compute the `kdd` schema: the 28 NSL-KDD features that packet headers give.

Where the published descriptions and the data differ, this follows the data. In the counters, "the
same service" means the same protocol and port: a scan's rows have far more distinct services than
there are service names.
"""

from collections.abc import Iterator

import numpy as np

from nadscan.core.dataset_columns import (
    ICMP_SERVICES,
    ICMPV6_SERVICES,
    KDD_FROM_HEADERS,
    TCP_SERVICES,
    UDP_SERVICES,
)
from nadscan.core.flow import (
    NO_PORT,
    SECOND_US,
    Array,
    Flows,
    State,
    copy_flows,
    is_icmp,
    swap_sides,
)
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, TCP, UDP, protocol_name
from nadscan.core.table import Category, Column, Table
from nadscan.features import window
from nadscan.features.keys import Key, Keys
from nadscan.features.predicates import is_unsolicited

_RECENT_US, _MAX_RECENT_FLOWS = 2 * SECOND_US, 511
_HOST_WINDOW_FLOWS = 255
_ICMP_HEADER_BYTES = 8
_FIRST_USER_PORT = 1024

_SYN_ERRORS = (State.S0, State.S1, State.S2, State.S3, State.SH)
_RESET_ERRORS = (State.REJ, State.RSTO, State.RSTR, State.RSTOS0)
_FLAGS = [state.name if state else "" for state in State]
_PROTOCOLS = [protocol_name(number) for number in range(NO_PROTOCOL)] + [""]

_HOST, _SERVICE = ("dst",), ("protocol", "service")


def compute(flows: Flows) -> Table:
    """`flows` must be all of an input's flows, in order of time."""
    flows = copy_flows(flows)
    # KDD's ICMP records are one-way, so an unsolicited reply's sender becomes the source.
    swap_sides(flows, is_icmp(flows) & is_unsolicited(flows))
    keys, states, icmp = Keys(flows), _states(flows), is_icmp(flows)
    columns: dict[str, Column] = {
        "protocol_type": Category.of(_PROTOCOLS, flows["protocol"]),
        "service": _services(flows, keys),
        "flag": Category.of(_FLAGS, states),
    }
    message_bytes = flows["src_bytes"] // np.fmax(flows["src_packets"], 1) + _ICMP_HEADER_BYTES
    is_same = [flows[f"src_{part}"] == flows[f"dst_{part}"] for part in ("high", "low", "port")]
    numeric = {
        "duration": np.where(icmp, 0, np.floor(flows["duration_s"])),
        "src_bytes": np.where(icmp, message_bytes, flows["src_bytes"]),
        "dst_bytes": np.where(icmp, 0, flows["dst_bytes"]),
        "land": np.logical_and.reduce(is_same),
        "wrong_fragment": np.where(flows["wrong_fragments"] < 0, np.nan, flows["wrong_fragments"]),
        "urgent": np.where(flows["urgent_packets"] < 0, np.nan, flows["urgent_packets"]),
    }
    columns |= {name: values.astype(np.float64) for name, values in numeric.items()}
    rows, times_us = np.arange(len(flows)), np.ascontiguousarray(flows["start_us"])
    columns |= _counters(keys, states, rows, times_us, _RECENT_US)
    # The data's longer window ran over records that were sorted by destination.
    by_host = np.lexsort([flows[half].view(np.uint64) for half in ("dst_low", "dst_high")])
    for name, values in _counters(keys, states, by_host, rows, _HOST_WINDOW_FLOWS):
        columns[f"dst_host_{name}"] = values
    return Table({name: columns[name] for name in KDD_FROM_HEADERS})


def _states(flows: Flows) -> Array:
    """The data set has no flow with an unseen opening, and only TCP has flags other than SF."""
    states = flows["state"].copy()
    states[states == State.RSTRH] = State.RSTR
    states[(states == State.SHR) | ~np.isin(flows["protocol"], (TCP, NO_PROTOCOL))] = State.SF
    return states


def _services(flows: Flows, keys: Keys) -> Category:
    kinds = np.where(is_icmp(flows), ~keys[(*_SERVICE, "dst_port")], keys[_SERVICE])
    _, firsts, codes = np.unique(kinds, return_index=True, return_inverse=True)
    examples = flows[["protocol", "src_port", "dst_port"]][firsts].tolist()
    return Category.of([_service_name(*example) for example in examples], codes)


def _service_name(protocol: int, src_port: int, dst_port: int) -> str:
    if protocol in (ICMP, ICMPV6):
        names = ICMP_SERVICES if protocol == ICMP else ICMPV6_SERVICES
        name = names.get(src_port) or names.get((src_port, dst_port), "other")
        return "" if src_port == NO_PORT else name
    if protocol not in (TCP, UDP, NO_PROTOCOL):
        return "other"
    if dst_port == NO_PORT:
        return ""
    by_port = UDP_SERVICES if protocol == UDP else TCP_SERVICES
    return by_port.get(dst_port, "private" if dst_port < _FIRST_USER_PORT else "other")


def _counters(
    keys: Keys, states: Array, order: Array, clock: Array, span: int
) -> Iterator[tuple[str, Array]]:
    """Count over one kind of window, with the flows taken in this order."""

    def over(group: Key, value: Key = (), errors: tuple[State, ...] = ()) -> Array:
        flags = np.where(states == State.UNKNOWN, window.UNKNOWN, np.isin(states, errors))
        columns = (keys[group], keys[(*group, *value)], flags.astype(np.int8))
        found = window.slide(clock, span, *(column[order] for column in columns))
        in_flow_order = np.empty_like(found)
        in_flow_order[:, order] = found
        return in_flow_order

    for prefix, group, other, different in (
        ("", _HOST, _SERVICE, "diff_srv_rate"),
        ("srv_", _SERVICE, _HOST, "srv_diff_host_rate"),
    ):
        count, distinct, syn_errors, *_ = over(group, other, _SYN_ERRORS)
        reset_errors = over(group, other, _RESET_ERRORS)[window.FLAGGED_SHARE]
        yield f"{prefix}count", np.minimum(count, _MAX_RECENT_FLOWS)
        yield f"{prefix}serror_rate", syn_errors.round(2)
        yield f"{prefix}rerror_rate", reset_errors.round(2)
        yield different, np.round(np.where(distinct > 1, distinct, 0) / count, 2)
        if group == _HOST:
            for name, same in (("same_srv_rate", _SERVICE), ("same_src_port_rate", ("src_port",))):
                yield name, np.round(over((*_HOST, *same))[window.FLOWS] / count, 2)
