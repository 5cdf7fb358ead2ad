"""Read the events of Linux's connection tracking, from `conntrack -E -o timestamp` or ulogd."""

import numpy as np

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Patterns

_EVENT = r"\[(?P<event>NEW|UPDATE|DESTROY)\] +"
_PORTS = (
    rf"(?: (?:sport|spt)={SRC_PORT} (?:dport|dpt)={DST_PORT}"
    rf"| type={base.ICMP_TYPE} code={base.ICMP_CODE}(?: id=\d+)?)?"
)
_SENT, _RECEIVED = (
    rf"(?: (?:packets|pkts)=(?P<{side}_packets>\d+) bytes=(?P<{side}_bytes>\d+))?"
    for side in ("src", "dst")
)
# The second set of addresses is that of the replies, after any NAT.
_REPLY = r" src=\S+ dst=\S+(?: (?:proto|sport|dport|spt|dpt|type|code|id)=\w+)*"
_CONNTRACK = (
    rf"{_EVENT}(?:ipv\d +\d+ +)?\w+ +(?P<protocol>\d+) .*?src={SRC} dst={DST}{_PORTS}"
    rf"(?: (?:zone|srckey|dstkey)\S+)*{_SENT}(?: \[(?P<answer>UNREPLIED)\])?{_REPLY}{_RECEIVED}"
    r"(?:.* delta-time=(?P<duration>\d+))?"
)
_ULOGD = (
    rf"(?i){_EVENT}ORIG: src={SRC} dst={DST} proto=(?P<protocol>\w+){_PORTS}{_SENT}"
    rf" ?[,;] REPLY:{_REPLY}{_RECEIVED}"
)


def _finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    flows["duration_s"] = np.nan  # An entry is destroyed only after a timeout.
    is_unanswered = rows.is_set("answer") & rows.matches("event", "DESTROY")
    flows["dst_packets"][is_unanswered] = flows["dst_bytes"][is_unanswered] = 0
    base.finish(records, rows)


DIALECT = base.firewall(
    name="conntrack log",
    lines=(Patterns(r"\[(?:NEW|UPDATE|DESTROY)\] .*(?:src|SRC)=", _CONNTRACK, _ULOGD),),
    other_records={"event": "UPDATE"},
    opening={"event": "NEW"},
    finish=_finish,
    blind_spot="conntrack does not see the packets that the firewall drops",
)
