"""Summarise the flows of one host, network, domain or incident as plain values, for `show`."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import PACKED, address_text, is_unspecified, packed_addresses
from nadscan.core.flow import (
    NO_PORT,
    Array,
    Flows,
    Mask,
    State,
    Zone,
    concat_flows,
    ends_us,
    if_unknown,
    is_icmp,
)
from nadscan.core.formatting import iso_time, printable
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import has_name
from nadscan.core.protocols import protocol_name
from nadscan.engine.grouping import group_ids, ranks_in_groups
from nadscan.features.predicates import is_answered, is_look_up
from nadscan.incidents.hosts import risks
from nadscan.incidents.incident import in_order_of_time
from nadscan.outputs.alert import to_alerts
from nadscan.outputs.chart import build_chart
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.outputs.options import TableOptions
from nadscan.outputs.story import story
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.totals import Histogram

_MAX_COLUMNS, _MAX_SESSIONS, _MAX_IN_CELL = 80, 1000, 20
_Row = dict[str, Any]


def render_json(result: ScanResult, lookup: Lookup, options: TableOptions) -> str:
    alerts = to_alerts(replace(result, incidents=in_order_of_time(lookup.incidents)))
    events = [json.loads(ecs_line(alert)) for alert in alerts]
    return json.dumps(profile(result, lookup, options.top) | {"incidents": events}) + "\n"


def profile(result: ScanResult, lookup: Lookup, top: int) -> dict[str, Any]:
    """Each list has `top` rows, or all for 0. Bytes are from the subject's side."""
    own = _Flows(result, lookup.flows, lookup.is_outgoing)
    flows, every = own.flows, np.arange(len(lookup.flows))
    agents = {one for at in lookup.addresses for one in result.inputs.machines.agents.get(at, ())}
    sizes = if_unknown(own.sizes["bytes_sent"]) + if_unknown(own.sizes["bytes_received"])
    count = min(np.count_nonzero(sizes), top or _MAX_SESSIONS)
    largest = np.argsort(-sizes, kind="stable")[:count]
    services = own.groups(own.service_keys, every < 0, top)
    is_flagged = _is_flagged(own, lookup)
    peers = own.groups(own.peer_keys, is_flagged, top, turns=own.is_inside)
    return {
        "subject": lookup.subject,
        **_identity(result, lookup),
        **own.totals(every),
        "peer_count": len(np.unique(own.peer_keys)),
        "inside_peer_count": len(np.unique(own.peer_keys[own.is_inside])),
        "service_count": len(np.unique(own.service_keys)),
        "story": [{"time": iso_time(at), "event": text} for at, text in story(result, lookup)],
        "peers": [own.peer(rows) | own.totals(rows) for rows in sorted(peers, key=min)],
        "services": [own.service(rows[0]) | own.totals(rows) for rows in services],
        "names": list(_names(result, lookup, top)),
        "user_agents": sorted(map(printable, filter(None, agents))),
        "sessions": list(map(own.session, largest)),
        "timeline": _timeline(lookup) if len(flows) else None,
    }


class _Flows:
    """The flows as the subject sees them."""

    def __init__(self, result: ScanResult, flows: Flows, is_out: Mask) -> None:
        def on_side(of_peer: bool, column: str) -> Array:
            return np.where(is_out == of_peer, flows[f"dst_{column}"], flows[f"src_{column}"])

        self._result, self.flows, self._is_out = result, flows, is_out
        self.sizes = {"bytes_sent": on_side(False, "bytes")}
        self.sizes["bytes_received"] = on_side(True, "bytes")
        self.peers = np.where(is_out, *(packed_addresses(flows, side) for side in ("dst", "src")))
        self._is_unknown = is_out & is_unspecified(flows, "dst")
        self.is_inside = (on_side(True, "zone") == Zone.INSIDE) & ~self._is_unknown
        self._peer_names = flows["name"] * (is_out & has_name(flows) & ~is_look_up(flows))
        hosts = np.where(is_out, host_hashes(flows, "dst"), host_hashes(flows, "src"))
        self.peer_keys = hosts + self._peer_names * self._is_unknown
        self._ports = np.where(is_icmp(flows), NO_PORT, flows["dst_port"])
        self.service_keys = combine_hashes(self._ports * np.int64(2) + is_out, flows["protocol"])
        self._is_answered, self._ends_us = is_answered(flows), ends_us(flows)

    def groups(
        self, keys: Array, is_first: Mask, top: int, turns: Mask | None = None
    ) -> list[Array]:
        """Return the rows of the busiest groups. Those with and without `turns` take turns."""
        ids = group_ids(keys)
        counts = [np.bincount(ids, one) for one in (None, self._is_answered, is_first)]
        order = np.lexsort([-counts[0], -counts[1], counts[2] == 0])
        if turns is not None:
            order = order[ranks_in_groups(np.bincount(ids, turns)[order] > 0).argsort(stable=True)]
        rows, ends = ids.argsort(stable=True), counts[0].cumsum().astype(int)
        return [rows[ends[one] - int(counts[0][one]) : ends[one]] for one in order[: top or None]]

    def totals(self, rows: Array) -> _Row:
        """If some sizes are unknown, a sum is a lower bound, and unknown if that is zero."""
        sizes = {name: values[rows] for name, values in self.sizes.items()}
        sums = {name: round(np.nansum(values)) for name, values in sizes.items()}
        return {
            "first_seen": iso_time(self.flows["start_us"][rows].min()) if len(rows) else None,
            "last_seen": iso_time(self._ends_us[rows].max()) if len(rows) else None,
            "flows": len(rows),
            "answered": int(self._is_answered[rows].sum()),
            **{n: None if not sums[n] and np.isnan(sizes[n]).any() else sums[n] for n in sizes},
            "flows_with_unknown_size": int(np.isnan(sum(sizes.values())).sum()),
        }

    def peer(self, rows: Array) -> _Row:
        address, first = self.peers[rows[0]].tobytes(), rows[0]
        machine = self._result.machine_at(address, int(self.flows["start_us"][first]))
        ip = None if self._is_unknown[first] else address_text(address)
        names = map(self._result.inputs.names.get, _commonest(self._peer_names[rows], 0))
        owner, ports = self._result.owners.of(ip), _commonest(self._ports[rows], NO_PORT)
        return {
            "ip": ip,
            "name": machine.name or next(filter(None, names), None),
            "is_inside": bool(self.is_inside[first]),
            "port": next(iter(ports), None),
            "ports": ports,
            "owner": owner and str(owner),
        }

    def service(self, row: int) -> _Row:
        return {
            "direction": "out" if self._is_out[row] else "in",
            "protocol": protocol_name(int(self.flows["protocol"][row])),
            "port": None if self._ports[row] == NO_PORT else int(self._ports[row]),
        }

    def session(self, row: int) -> _Row:
        flow = self.flows[row]
        return {
            "start": iso_time(flow["start_us"]),
            "duration_s": None if np.isnan(flow["duration_s"]) else float(flow["duration_s"]),
            "ip": None if self._is_unknown[row] else address_text(self.peers[row].tobytes()),
            **self.service(row),
            "state": State(flow["state"]).name if flow["state"] else None,
            **{n: None if np.isnan(v[row]) else round(v[row]) for n, v in self.sizes.items()},
        }


def _commonest(values: Array, without: int) -> list[int]:
    counts = Counter(values[values != without].tolist())
    return [value for value, _ in counts.most_common(_MAX_IN_CELL)]


def _is_flagged(own: _Flows, lookup: Lookup) -> Mask:
    """The other ends of a sweep or a flood would crowd out all other peers."""
    sides = (i.activity.tallies[side] for i in lookup.incidents for side in ("sources", "targets"))
    hosts = [tally.values for tally in sides if len(tally) <= _MAX_IN_CELL]
    return np.isin(own.peers, np.concatenate([np.empty(0, PACKED), *hosts]))


def _identity(result: ScanResult, lookup: Lookup) -> _Row:
    """Of several machines that had the address, this is the last."""
    if not lookup.addresses:
        return {}
    address, since_us = lookup.addresses[0], result.traffic.first_us
    time_us = max([since_us, *(one.first_us for one in lookup.tenures if one.address == address)])
    machine, risk = result.machine_at(address, time_us), risks(result.detected)
    owner = result.owners.of(machine.address)
    return {
        "name": machine.name,
        "mac": machine.hardware,
        "role": machine.role,
        "owner": owner and str(owner),
        "risk": round(risk.get(machine.key, risk.get(address, 0)), 2),
        "addresses": list(map(address_text, lookup.addresses)),
    }


def _names(result: ScanResult, lookup: Lookup, top: int) -> Iterator[_Row]:
    """A name's addresses are those that DNS gave for it, and those that were reached under it."""
    is_answer = facts.has_any(lookup.further, facts.DNS_ANSWER)
    answers, further = (lookup.further.compress(one) for one in (is_answer, ~is_answer))
    further["src_bytes"] = further["dst_bytes"] = 0
    flows = concat_flows([lookup.flows, further])
    is_out, is_named = np.pad(lookup.is_outgoing, (0, len(further))), has_name(flows)
    own = _Flows(result, flows := flows.compress(is_named), is_out[is_named])
    flagged = [one.activity.tallies["names"].values[:_MAX_IN_CELL] for one in lookup.incidents]
    is_flagged = np.isin(flows["name"], np.concatenate([np.empty(0, np.int64), *flagged]))
    is_relayed = is_look_up(flows) | facts.has_any(flows, facts.PROXIED)
    addresses: dict[int, set[bytes]] = {}
    for part in (answers, flows.compress(~is_relayed & ~is_unspecified(flows, "dst"))):
        targets = packed_addresses(part, "dst").tolist()
        for name, address in zip(part["name"].tolist(), targets, strict=True):
            addresses.setdefault(name, set()).add(address)
    has_failed = facts.has_any(flows, facts.NO_SUCH_NAME)
    groups = own.groups(flows["name"], is_flagged, top)
    for rows in sorted(groups, key=lambda rows: flows["start_us"][rows].min()):
        found = sorted(addresses.get(name := int(flows["name"][rows[0]]), ()))
        yield {
            "name": result.inputs.names.get(name),
            "addresses": list(map(address_text, found)),
            "exists": True if found else False if has_failed[rows].all() else None,
        } | own.totals(rows)


def _timeline(lookup: Lookup) -> dict[str, Any]:
    chart = build_chart(Histogram.of(lookup.flows["start_us"]), _MAX_COLUMNS)
    return {
        "start": iso_time(chart.first_us),
        "step_s": chart.step_s,
        "flows": chart.counts.tolist(),
    }
