"""Any table with ordinary column names, including what `nadscan flows` writes."""

import numpy as np

from nadscan.flow import ICMPV6, NO_PORT, Flows, State, is_icmp
from nadscan.icmp import COUNTERPART, NO_COUNTERPART
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.rows import Rows

_SOURCE = ("src", "source", "orig", "client")
_TARGET = ("dst", "dest", "destination", "resp", "server")
_SENT = (*_SOURCE, "sent", "out", "fwd", "tx")
_RECEIVED = (*_TARGET, "received", "recv", "rcvd", "in", "bwd", "rx")
_ADDRESS = ("ip", "addr", "address", "ip address", "ip addr", "host", "")
_PACKETS = ("packets", "pkts")


def _joined(firsts: tuple[str, ...], seconds: tuple[str, ...]) -> tuple[str, ...]:
    """Each pair of words in both orders, as in src_ip and ip_src."""
    pairs = [(first, second) for second in seconds for first in firsts]
    return tuple(" ".join(words) for pair in pairs for words in (pair, pair[::-1]))


def _finish(flows: Flows, rows: Rows) -> None:
    # Each exporter fills ICMP's ports in its own way.
    icmp = is_icmp(flows) & (flows["state"] == State.UNKNOWN)
    source, target = flows["src_port"][icmp], flows["dst_port"][icmp]
    version = (flows["protocol"][icmp] == ICMPV6).astype(np.intp)
    packed = (source <= 0) & (target > 0xFF)  # NetFlow: 256 times the type, plus the code.
    kind = np.select([packed, (source > 0) & (source <= 0xFF)], [target >> 8, source], NO_PORT)
    counterpart = COUNTERPART[version, kind & 0xFF]
    flows["src_port"][icmp] = kind
    flows["dst_port"][icmp] = np.select(
        [kind == NO_PORT, counterpart == NO_COUNTERPART], [NO_PORT, target & 0xFF], counterpart
    )


DIALECT = Dialect(
    name="flow log",
    marks=(),
    columns={
        "start": (
            *("start", "start time", "time start", "flow start", "first seen", "first", "stime"),
            *("timestamp", "ts", "datetime", "time", "event time", "timestamp utc", "time utc"),
            *("epoch", "date"),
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
        "protocol": ("transport", "ip protocol", "ip proto", "proto", "protocol", "protocol name"),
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
    },
    finish=_finish,
)
