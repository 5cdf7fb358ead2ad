"""Any table with ordinary column names, including what `nadscan flows` writes."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nadscan.flow import COUNT_COLUMNS, NO_PORT, Flows, Mask, State, is_icmp
from nadscan.icmp import set_icmp_ports
from nadscan.inputs.direction import turn
from nadscan.inputs.logs.dialect import Dialect, plain_name
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.report import OTHER_RECORD

_SOURCE = ("src", "source", "orig", "client")
_TARGET = ("dst", "dest", "destination", "resp", "server")
_SENT = (*_SOURCE, "sent", "out", "fwd", "tx")
_RECEIVED = (*_TARGET, "received", "recv", "rcvd", "in", "bwd", "rx")
_ADDRESS = ("ip", "addr", "address", "ip address", "ip addr", "host", "")
_PACKETS = ("packets", "pkts")
_IN_OR_OUT = re.compile(r"^(in|out|rx)|(in|rx)$")
_DENIED = re.compile(r"(?i)den[yi]|drop|block|reject|discard")


def _joined(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> tuple[str, ...]:
    """Each pair of words in both orders, as in src_ip and ip_src."""
    pairs = [(first, second) for second in seconds for first in firsts]
    return tuple(" ".join(words) for pair in pairs for words in (pair, pair[::-1]))


def finish(records: Records, rows: Rows) -> None:
    _orient_counts(records.flows, rows)
    settle_counts(records.flows, rows)
    settle_icmp(records.flows)


def finish_firewall(records: Records, rows: Rows, is_interim: Mask) -> None:
    """For a log that has rows of other types, and may have several on one session."""
    is_other = rows.mapped("type", lambda kind: kind.lower() not in ("", "traffic"))
    rows.set_aside(OTHER_RECORD, is_other)
    records.notes["session"] = np.nan_to_num(rows.counts("session")) % 2**32
    records.notes["is_interim"] = is_interim
    finish(records, rows)


def _orient_counts(flows: Flows, rows: Rows) -> None:
    stateless = flows["state"] == State.UNKNOWN
    # "In" and "out" are seen from either end, but whoever began a flow must have sent something.
    if _IN_OR_OUT.search(
        plain_name(rows.names.get("dst_bytes", rows.names.get("dst_packets", "")))
    ):
        sent, received = (
            np.fmax(flows[f"{s}_packets"], flows[f"{s}_bytes"]) for s in ("src", "dst")
        )
        turn(flows, stateless & (sent == 0) & (received > 0), ("packets", "bytes"))


def settle_counts(flows: Flows, rows: Rows) -> None:
    # A firewall logs zeros for a connection that it has only just allowed, or has denied.
    uncounted = (flows["src_packets"] == 0) & ~(flows["dst_packets"] > 0)
    has_no_sizes = uncounted & ~(flows["src_bytes"] > 0)
    for column in COUNT_COLUMNS:
        flows[column][uncounted if column.endswith("packets") else has_no_sizes] = np.nan
    unanswered = (flows["state"] == State.UNKNOWN) & ~(flows["dst_packets"] > 0)
    denied = unanswered & rows.mapped("action", lambda action: bool(_DENIED.match(action)))
    flows["src_packets"][denied] = np.fmax(flows["src_packets"][denied], 1)
    flows["dst_packets"][denied] = flows["dst_bytes"][denied] = 0


def settle_icmp(flows: Flows) -> None:
    """Each exporter fills ICMP's ports in its own way."""
    source, target = flows["src_port"], flows["dst_port"]
    packed = (source <= 0) & (target > 0xFF)  # NetFlow: 256 times the type, plus the code.
    types = np.select([packed, (source > 0) & (source <= 0xFF)], [target >> 8, source], NO_PORT)
    set_icmp_ports(flows, is_icmp(flows) & (flows["state"] == State.UNKNOWN), types, target & 0xFF)


DIALECT = Dialect(
    name="flow log",
    marks=(),
    columns={
        "start": (
            *("start", "start time", "time start", "event start", "flow start"),
            *("first seen", "first", "stime"),
            *("timestamp", "ts", "datetime", "time", "event time", "timestamp utc", "time utc"),
            *("time generated", "receive time", "timestamp start", "epoch", "date"),
        ),
        "date": ("date",),
        "end": ("end", "end time", "time end", "flow end", "last seen", "last", "ltime"),
        "duration": (
            *("duration", "duration s", "duration sec", "duration seconds", "dur"),
            *("flow duration", "elapsed"),
        ),
        "duration_ms": ("duration ms", "duration milliseconds", "flow duration ms"),
        "duration_us": ("duration us", "duration microseconds"),
        "src_ip": (*_joined(_SOURCE, _ADDRESS), "saddr", "sip"),
        "dst_ip": (*_joined(_TARGET, _ADDRESS), "daddr", "dip"),
        "src_port": (*_joined(_SOURCE, ("port",)), "sport", "spt"),
        "dst_port": (*_joined(_TARGET, ("port",)), "dport", "dpt", "port"),
        "action": ("action", "verdict", "disposition"),
        "protocol": (
            "network transport",
            "transport",
            "ip protocol",
            "ip proto",
            "proto",
            "protocol",
            "protocol name",
        ),
        "state": ("state", "conn state", "connection state"),
        "src_packets": (
            *_joined(_SENT, _PACKETS),
            *("spkts", *_PACKETS, "packet count", "total packets"),
        ),
        "dst_packets": (*_joined(_RECEIVED, _PACKETS), "dpkts"),
        "src_bytes": (
            *_joined(_SENT, ("bytes",)),
            *("sbytes", "bytes", "octets", "byte count", "total bytes"),
        ),
        "dst_bytes": (*_joined(_RECEIVED, ("bytes",)), "dbytes"),
        "label": ("label",),
        "sampling": (
            *_joined(("sampling", "sample", "sampler"), ("rate", "interval", "ratio")),
            *("sampling", "sampler random interval"),
        ),
    },
    finish=finish,
)


def extended(own_names: Mapping[str, tuple[str, ...]]) -> Dialect:
    """With these names before the usual ones."""
    roles = {**own_names, **DIALECT.columns}
    columns = {role: (*own_names.get(role, ()), *DIALECT.columns.get(role, ())) for role in roles}
    return replace(DIALECT, columns=columns)
