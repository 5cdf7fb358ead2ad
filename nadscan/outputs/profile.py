"""Summarise the flows of one host, network or incident as plain values, for `nadscan show`."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import NO_PORT, Array, Flows, Mask, State, is_among, is_icmp
from nadscan.core.formatting import iso_time
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import has_name
from nadscan.core.protocols import protocol_name
from nadscan.features import window
from nadscan.features.predicates import unanswered
from nadscan.incidents.activity import ACCEPTED_STATES
from nadscan.outputs.alert import to_alerts
from nadscan.outputs.chart import build_chart
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult, TrafficTotals

_MAX_COLUMNS, _MAX_SESSIONS = 80, 1000


def render_json(result: ScanResult, lookup: Lookup, top: int) -> str:
    alerts = to_alerts(replace(result, incidents=lookup.incidents))
    events = [json.loads(ecs_line(alert)) for alert in alerts]
    return json.dumps(profile(result, lookup, top) | {"incidents": events}) + "\n"


def traffic_of(lookup: Lookup) -> TrafficTotals:
    (traffic := TrafficTotals()).add(lookup.flows)
    return traffic


def profile(result: ScanResult, lookup: Lookup, top: int) -> dict[str, Any]:
    """Each list has the `top` largest rows, or all for 0. Bytes are from the subject's side."""
    flows, is_out, limit = lookup.flows, lookup.is_outgoing, top or None
    sent = np.where(is_out, flows["src_bytes"], flows["dst_bytes"])
    received = np.where(is_out, flows["dst_bytes"], flows["src_bytes"])
    ports = np.where(is_icmp(flows), NO_PORT, flows["dst_port"])
    peers = np.where(is_out, packed_addresses(flows, "dst"), packed_addresses(flows, "src"))
    is_answered = _is_answered(flows)

    def grouped(
        keys: Array, describe: Callable[[int], dict[str, Any]], among: Array
    ) -> list[dict[str, Any]]:
        _, firsts, groups, counts = np.unique(keys[among], True, True, True)
        totals = {name: _sums(groups, values[among]) for name, values in sizes.items()}
        unknown = np.bincount(groups, lacks_size[among], len(counts)).astype(int)
        answered = np.bincount(groups, is_answered[among], len(counts)).astype(int)
        order = np.lexsort([firsts, -counts, -answered])[:limit]
        return [
            describe(among[firsts[n]])
            | {"flows": int(counts[n]), "answered": int(answered[n])}
            | {name: _number(total[n]) for name, total in totals.items()}
            | {"flows_with_unknown_size": int(unknown[n])}
            for n in order
        ]

    def peer(row: int) -> dict[str, Any]:
        return {"ip": address_text(peers[row].tobytes())}

    def service(row: int) -> dict[str, Any]:
        return {
            "direction": "out" if is_out[row] else "in",
            "protocol": protocol_name(int(flows["protocol"][row])),
            "port": None if ports[row] == NO_PORT else int(ports[row]),
        }

    def name(row: int) -> dict[str, Any]:
        return {"name": result.inputs.names.get(int(flows["name"][row]))}

    def session(row: int) -> dict[str, Any]:
        flow = flows[row]
        duration_s = None if np.isnan(flow["duration_s"]) else float(flow["duration_s"])
        times = {"start": iso_time(flow["start_us"]), "duration_s": duration_s}
        state = {"state": State(flow["state"]).name if flow["state"] else None}
        return (
            times
            | peer(row)
            | service(row)
            | state
            | {n: _number(v[row]) for n, v in sizes.items()}
        )

    sizes = {"bytes_sent": sent, "bytes_received": received}
    lacks_size = np.isnan(sent + received)
    every, total = np.arange(len(flows)), np.nan_to_num(sent) + np.nan_to_num(received)
    peer_keys = np.where(is_out, host_hashes(flows, "dst"), host_hashes(flows, "src"))
    service_keys = combine_hashes(ports.astype(np.int64) * 2 + is_out, flows["protocol"])
    largest = np.argsort(-total, kind="stable")[
        : min(np.count_nonzero(total), top or _MAX_SESSIONS)
    ]
    return {
        "subject": lookup.subject,
        "flows": len(flows),
        "first_seen": iso_time(lookup.first_us) if len(flows) else None,
        "last_seen": iso_time(lookup.last_us) if len(flows) else None,
        **{label: _number(_sums(np.zeros(len(v), int), v).sum()) for label, v in sizes.items()},
        "flows_with_unknown_size": int(lacks_size.sum()),
        "peer_count": len(np.unique(peer_keys)),
        "service_count": len(np.unique(service_keys)),
        "peers": grouped(peer_keys, peer, every),
        "services": grouped(service_keys, service, every),
        "names": grouped(flows["name"], name, every[has_name(flows)]),
        "sessions": list(map(session, largest)),
        "timeline": _timeline(lookup) if len(flows) else None,
    }


def _is_answered(flows: Flows) -> Mask:
    """A reset is no answer. In the middle of a connection, any packet from the peer is."""
    is_mid_stream = is_among(flows["state"], (State.OTH, State.SHR))
    is_accepted = (unanswered(flows) == window.NO) | is_among(flows["state"], ACCEPTED_STATES)
    return np.asarray(is_accepted | (flows["dst_bytes"] > 0) & is_mid_stream)


def _sums(groups: Array, values: Array) -> Array:
    """If some values are unknown, a sum is a lower bound, and unknown if that is zero."""
    sums = np.bincount(groups, np.nan_to_num(values))
    return np.where((sums > 0) | (np.bincount(groups, np.isnan(values)) == 0), sums, np.nan)


def _number(value: float) -> int | None:
    return None if np.isnan(value) else round(value)


def _timeline(lookup: Lookup) -> dict[str, Any]:
    chart = build_chart(traffic_of(lookup), _MAX_COLUMNS)
    return {
        "start": iso_time(chart.first_us),
        "step_s": chart.step_s,
        "flows": chart.counts.tolist(),
    }
