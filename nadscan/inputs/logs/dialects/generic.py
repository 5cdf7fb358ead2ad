"""Read any table with ordinary column names, including the output of `nadscan flows`."""

from dataclasses import replace
from itertools import product

import pyarrow.compute as pc

from nadscan.core.errors import InputError
from nadscan.inputs.accounting import suggest_columns
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows

_SOURCE = "src|source|orig|client"
_TARGET = "dst|dest|destination|resp|server"
_SENT = f"{_SOURCE}|sent|out|fwd|tx"
_RECEIVED = f"{_TARGET}|received|recv|rcvd|in|bwd|rx"
_ADDRESS = "ip|addr|address|ip address|ip addr|host|"  # The last choice is no word, as in "src".
_PACKETS = "packets|pkts"
_ENDPOINT = r"^(?P<address>\d+\.\d+\.\d+\.\d+|\[[^\]]+\]) ?[:.] ?(?P<port>\d+)$"


def _combine(firsts: str, seconds: str) -> str:
    """Join each pair of words in both orders, as in src_ip and ip_src."""
    pairs = product(seconds.split("|"), firsts.split("|"))
    return "|".join(f"{first} {second}|{second} {first}" for second, first in pairs)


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
        advice = suggest_columns(["dst_port"], rows.header)
        raise InputError(f"no column for the destination port. {advice}")


DIALECT = Dialect(
    name="flow log",
    signature=(),
    columns={
        "start": (
            "start|start time|time start|event start|flow start|first seen|first|stime|timestamp|"
            "ts|datetime|time|event time|timestamp utc|time utc|time generated|receive time|"
            "timestamp start|epoch|rt|time generated utc|syslog time|date"
        ),
        "date": "date",
        "end": "end|end time|time end|event end|flow end|timestamp end|last seen|last|ltime",
        "duration": "duration|duration s|duration sec|duration seconds|dur|flow duration|elapsed",
        "duration_ms": "duration ms|duration milliseconds|flow duration ms",
        "duration_us": "duration us|duration microseconds",
        "src_ip": _combine(_SOURCE, _ADDRESS) + "|saddr|sip",
        "dst_ip": _combine(_TARGET, _ADDRESS) + "|daddr|dip",
        "src_port": _combine(_SOURCE, "port") + "|sport|spt",
        "dst_port": _combine(_TARGET, "port") + "|dport|dpt|port",
        "action": "action|verdict|disposition",
        "protocol": "network transport|transport|ip protocol|ip proto|proto|protocol|protocol name",
        "state": "state|conn state|connection state",
        "src_packets": _combine(_SENT, _PACKETS) + f"|spkts|{_PACKETS}|packet count|total packets",
        "dst_packets": _combine(_RECEIVED, _PACKETS) + "|dpkts",
        "src_bytes": _combine(_SENT, "bytes") + "|sbytes|bytes|octets|byte count|total bytes",
        "dst_bytes": _combine(_RECEIVED, "bytes") + "|dbytes",
        "tenant": "tenant|vpc id|vni|vlan|vlan id",
        "sampling": _combine("sampling|sample|sampler", "rate|interval|ratio")
        + "|sampling|sampler random interval|sampling packet space|netflow sampling interval",
    },
    own_names="label scaled_by preview",
    other_records={"preview": "true"},  # Splunk sends such rows again when its search is done.
    prepare=_split_ports,
    finish=corrections.finish,
)
PORTS_IN_ADDRESSES = replace(DIALECT, required=("src_ip", "dst_ip"), prepare=_require_ports)
# A table in which one column holds the lines of another log.
WRAPPER = Dialect(
    name="table of log lines",
    signature=(),
    own_names="date preview",
    columns={
        "message": (
            "_raw|event.original|SyslogMessage|message|messages|short_message|textPayload|log|line"
        ),
        "program": "SYSLOG_IDENTIFIER|ProcessName|process.name|program|appname",
        "received": "__REALTIME_TIMESTAMP|EventTime [UTC]|TimeCreated|" + DIALECT.columns["start"],
    },
    required=("message",),
    finish=corrections.finish,
)


def extended(**extra: str) -> dict[str, str]:
    """Return the usual column names with these further ones, which take priority."""
    usual = DIALECT.columns
    roles = {**extra, **usual}
    return {role: "|".join(filter(None, (extra.get(role), usual.get(role)))) for role in roles}
