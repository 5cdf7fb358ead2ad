"""Read any table with ordinary column names, including the output of `nadscan flows`."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow.compute as pc

from nadscan.core.errors import InputError
from nadscan.inputs.accounting import suggest_columns
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows

_SOURCE = ("src", "source", "orig", "client")
_TARGET = ("dst", "dest", "destination", "resp", "server")
_SENT = (*_SOURCE, "sent", "out", "fwd", "tx")
_RECEIVED = (*_TARGET, "received", "recv", "rcvd", "in", "bwd", "rx")
_ADDRESS = ("ip", "addr", "address", "ip address", "ip addr", "host", "")
_PACKETS = ("packets", "pkts")
_ENDPOINT = r"^(?P<address>\d+\.\d+\.\d+\.\d+|\[[^\]]+\]) ?[:.] ?(?P<port>\d+)$"


def _combine(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> tuple[str, ...]:
    """Join each pair of words in both orders, as in src_ip and ip_src."""
    pairs = [(first, second) for second in seconds for first in firsts]
    return tuple(" ".join(words) for pair in pairs for words in (pair, pair[::-1]))


def _split_ports(rows: Rows) -> None:
    """Split cells such as 192.0.2.1:443 and [2001:db8::1]:443, if there is no column of ports."""
    for side in ("src", "dst"):
        if f"{side}_port" not in rows.columns and rows.is_text(f"{side}_ip"):
            address, port = pc.extract_regex(rows.text(f"{side}_ip"), _ENDPOINT).flatten()
            if port.null_count < len(port):
                rows.rewrite(f"{side}_port", port)
                rows.rewrite(f"{side}_ip", pc.coalesce(address, rows.text(f"{side}_ip")))


def _require_ports(rows: Rows) -> None:
    _split_ports(rows)
    if "dst_port" not in rows.columns and not rows.matches("protocol", "icmp|1$").all():
        raise InputError(
            f"no column for the destination port. {suggest_columns(['dst_port'], rows.header)}"
        )


DIALECT = Dialect(
    name="flow log",
    signature=(),
    columns={
        "start": (
            *("start", "start time", "time start", "event start", "flow start"),
            *("first seen", "first", "stime"),
            *("timestamp", "ts", "datetime", "time", "event time", "timestamp utc", "time utc"),
            *("time generated", "receive time", "timestamp start", "epoch", "rt"),
            *("time generated utc", "syslog time", "date"),
        ),
        "date": ("date",),
        "end": (
            *("end", "end time", "time end", "event end", "flow end", "timestamp end"),
            *("last seen", "last", "ltime"),
        ),
        "duration": (
            *("duration", "duration s", "duration sec", "duration seconds", "dur"),
            *("flow duration", "elapsed"),
        ),
        "duration_ms": ("duration ms", "duration milliseconds", "flow duration ms"),
        "duration_us": ("duration us", "duration microseconds"),
        "src_ip": (*_combine(_SOURCE, _ADDRESS), "saddr", "sip"),
        "dst_ip": (*_combine(_TARGET, _ADDRESS), "daddr", "dip"),
        "src_port": (*_combine(_SOURCE, ("port",)), "sport", "spt"),
        "dst_port": (*_combine(_TARGET, ("port",)), "dport", "dpt", "port"),
        "action": ("action", "verdict", "disposition"),
        "protocol": (
            *("network transport", "transport"),
            *("ip protocol", "ip proto", "proto", "protocol", "protocol name"),
        ),
        "state": ("state", "conn state", "connection state"),
        "src_packets": (
            *_combine(_SENT, _PACKETS),
            *("spkts", *_PACKETS, "packet count", "total packets"),
        ),
        "dst_packets": (*_combine(_RECEIVED, _PACKETS), "dpkts"),
        "src_bytes": (
            *_combine(_SENT, ("bytes",)),
            *("sbytes", "bytes", "octets", "byte count", "total bytes"),
        ),
        "dst_bytes": (*_combine(_RECEIVED, ("bytes",)), "dbytes"),
        "label": ("label",),
        "tenant": ("tenant", "vpc id", "vni", "vlan", "vlan id"),
        "scaled_by": ("scaled by",),
        "preview": ("preview",),
        "sampling": (
            *_combine(("sampling", "sample", "sampler"), ("rate", "interval", "ratio")),
            *("sampling", "sampler random interval", "sampling packet space"),
            "netflow sampling interval",
        ),
    },
    other_records={"preview": "true"},  # Splunk sends such rows again when its search is done.
    prepare=_split_ports,
    finish=corrections.finish,
)

PORTS_IN_ADDRESSES = replace(DIALECT, required=("src_ip", "dst_ip"), prepare=_require_ports)

# A table in which one column holds the lines of another log.
WRAPPER = Dialect(
    name="table of log lines",
    signature=(),
    columns={
        "message": (
            "_raw",
            "event.original",
            "SyslogMessage",
            "message",
            "messages",
            "short_message",
            "textPayload",
            "log",
            "line",
        ),
        "date": ("date",),
        "preview": ("preview",),
        "program": ("SYSLOG_IDENTIFIER", "ProcessName", "process.name", "program", "appname"),
        "received": (
            "__REALTIME_TIMESTAMP",
            "EventTime [UTC]",
            "TimeCreated",
            *DIALECT.columns["start"],
        ),
    },
    required=("message",),
    finish=corrections.finish,
)


def extended(extra: Mapping[str, tuple[str, ...]]) -> Dialect:
    """Return the generic dialect with extra column names, which take priority."""
    roles = {**extra, **DIALECT.columns}
    columns = {role: (*extra.get(role, ()), *DIALECT.columns.get(role, ())) for role in roles}
    return replace(DIALECT, columns=columns)
