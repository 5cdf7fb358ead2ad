"""Read any table with ordinary column names, including the output of `nadscan flows`."""

from collections.abc import Mapping
from dataclasses import replace

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect

_SOURCE = ("src", "source", "orig", "client")
_TARGET = ("dst", "dest", "destination", "resp", "server")
_SENT = (*_SOURCE, "sent", "out", "fwd", "tx")
_RECEIVED = (*_TARGET, "received", "recv", "rcvd", "in", "bwd", "rx")
_ADDRESS = ("ip", "addr", "address", "ip address", "ip addr", "host", "")
_PACKETS = ("packets", "pkts")


def _combine(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> tuple[str, ...]:
    """Join each pair of words in both orders, as in src_ip and ip_src."""
    pairs = [(first, second) for second in seconds for first in firsts]
    return tuple(" ".join(words) for pair in pairs for words in (pair, pair[::-1]))


DIALECT = Dialect(
    name="flow log",
    signature=(),
    columns={
        "start": (
            *("start", "start time", "time start", "event start", "flow start"),
            *("first seen", "first", "stime"),
            *("timestamp", "ts", "datetime", "time", "event time", "timestamp utc", "time utc"),
            *("time generated", "receive time", "timestamp start", "epoch", "rt"),
            *("syslog time", "date"),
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
        "sampling": (
            *_combine(("sampling", "sample", "sampler"), ("rate", "interval", "ratio")),
            *("sampling", "sampler random interval", "sampling packet space"),
            "netflow sampling interval",
        ),
    },
    finish=corrections.finish,
)


def extended(extra: Mapping[str, tuple[str, ...]]) -> Dialect:
    """Return the generic dialect with extra column names, which take priority."""
    roles = {**extra, **DIALECT.columns}
    columns = {role: (*extra.get(role, ()), *DIALECT.columns.get(role, ())) for role in roles}
    return replace(DIALECT, columns=columns)
