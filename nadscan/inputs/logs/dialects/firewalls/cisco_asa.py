"""Read the connection and access list messages of Cisco's ASA, which FTD writes too."""

import numpy as np

from nadscan.core.flow import State, swap_sides
from nadscan.core.protocols import TCP
from nadscan.inputs.direction import looks_reversed
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Patterns

_IDS = "30201[3-6]|302020|10600[167]|10601[045]|106023|10610[023]|71000[35]"
_SRC, _DST = (rf"(?P<{side}_ip>[^\s/(]+)" for side in ("src", "dst"))
_FROM, _TO = rf"{_SRC}(?:/{base.SRC_PORT})?", rf"{_DST}(?:/{base.DST_PORT})?"
_INTERFACE = r"(?:NP Identity Ifc|[^\s:]+): ?"
_USER = r"(?: ?\([^)]*\))*(?: [^\s(]+)??"  # Older releases write the name without brackets.
_PROTOCOL = r"(?:protocol )?(?P<protocol>\w+)"
_ICMP = rf"(?:.*?type {base.ICMP_TYPE},? code {base.ICMP_CODE})?"
_CONNECTION = (
    rf"{_PROTOCOL} connection (?P<session>\d+) for {_INTERFACE}{_FROM}{_USER}"
    rf" to {_INTERFACE}{_TO}{_USER}"
)
_BUILT = r"(?P<event>Built (?:in|out)bound) "
_MESSAGES = (
    _BUILT + _CONNECTION,
    rf"(?P<event>Teardown) {_CONNECTION} duration (?P<duration>[\d:]+) bytes "
    rf"(?P<total>\d+)(?P<end_reason>.*)",
    rf"{_BUILT}{_PROTOCOL} connection for faddr {_SRC}.* laddr {_DST}{_ICMP}",
    rf"(?P<action>Deny) (?:inbound )?{_PROTOCOL} src {_INTERFACE}{_FROM}{_USER} dst "
    rf"{_INTERFACE}{_TO}{_ICMP}",
    rf"access-list \S+ (?P<action>[\w-]+) {_PROTOCOL} "
    rf".*?\S+/{_SRC}\({base.SRC_PORT}\){_USER} -> \S+/{_DST}\({base.DST_PORT}\)"
    r"(?:.*? hit-cnt (?P<src_packets>\d+))?",
    rf"(?P<action>Deny) (?:inbound )?{_PROTOCOL} (?:\(no connection\) )?from {_FROM} "
    rf"to {_TO}(?: flags (?P<src_flags>[A-Z ]+))?(?P<cause> due to DNS Response)?",
    rf"Inbound {_PROTOCOL} connection (?P<action>denied) from {_FROM} to {_TO} flags "
    rf"(?P<src_flags>[A-Z ]*)",
    rf"{_PROTOCOL} (?:access|request) (?P<action>denied|discarded) (?:by ACL )?from {_FROM} "
    rf"to {_INTERFACE}{_TO}",
)
_STATES = {"SYN Timeout": State.S0, ".*FINs": State.SF, ".*Reset": State.RSTO}


def _finish(records: Records, rows: Rows) -> None:
    """A connection's messages name its outer side first, whichever side began it."""
    flows, is_end = records.flows, rows.matches("event", "Teardown")
    records.metadata["is_undirected"] = is_end
    records.metadata["is_directed"] &= ~rows.is_set("cause")  # It is a late reply.
    swap_sides(flows, rows.matches("event", "Built outbound") | is_end & looks_reversed(flows))
    base.finish(records, rows)
    is_tcp = flows["protocol"] == TCP
    for reason, state in _STATES.items():
        flows["state"][is_tcp & rows.matches("end_reason", reason)] = state
    # The bytes of both directions are added up, so they tell only if there were none.
    is_empty = rows.counts("total") == 0
    flows["src_bytes"][is_empty] = flows["dst_bytes"][is_empty] = 0
    flows["state"][is_empty & (flows["state"] == State.RSTO)] = State.REJ
    flows["dst_packets"][flows["state"] == State.S0] = 0
    # Other connections may have ended by an idle timeout, which the duration includes.
    is_closed = np.isin(flows["state"], (State.SF, State.RSTO, State.REJ))
    flows["duration_s"][is_end & ~is_closed] = np.nan


DIALECT = base.firewall(
    name="Cisco ASA log",
    lines=(Patterns(rf"%(?:ASA|FTD|PIX|FWSM)-(?:\w+-)?\d-(?:{_IDS})\b", *_MESSAGES),),
    opening={"event": "Built", "action": "permitted|est-allowed"},
    finish=_finish,
)
