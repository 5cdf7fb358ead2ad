"""Read the logs of Cisco's ASA, its Firepower Threat Defense (FTD), and access lists on IOS."""

import numpy as np
import pyarrow.compute as pc

from nadscan.core.flow import NO_PORT, State, swap_sides
from nadscan.core.protocols import TCP
from nadscan.inputs.direction import looks_reversed
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.envelope import Messages
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_ETHERNET, Records
from nadscan.inputs.logs.syntax.base import Fields
from nadscan.inputs.logs.syntax.key_value import Pairs
from nadscan.inputs.logs.syntax.patterns import Patterns

_IDS = "30201[3-6]|302020|10600[167]|10601[045]|106023|10610[023]|71000[35]"
_SRC, _DST = (rf"(?P<{side}_ip>[^\s/(]+)" for side in ("src", "dst"))
_FROM, _TO = rf"{_SRC}(?:/{SRC_PORT})?", rf"{_DST}(?:/{DST_PORT})?"
_INTERFACE = r"(?:NP Identity Ifc|[^\s:]+): ?"
_USER = r"(?: ?\([^)]*\))*(?: [^\s(]+)??"  # Older releases write the name without brackets.
_PROTOCOL = r"(?:protocol )?(?P<protocol>\w+)"
_ICMP = rf"(?:.*?type {base.ICMP_TYPE},? code {base.ICMP_CODE})?"
_CONNECTION = (
    rf"{_PROTOCOL} connection (?P<session>\d+) for {_INTERFACE}{_FROM}{_USER}"
    rf" to {_INTERFACE}{_TO}{_USER}"
)
_BUILT = r"(?P<event>Built (?:in|out)bound) "
_ASA_MESSAGES = (
    _BUILT + _CONNECTION,
    rf"(?P<event>Teardown) {_CONNECTION} duration (?P<duration>[\d:]+) bytes "
    rf"(?P<total>\d+)(?P<end_reason>.*)",
    rf"{_BUILT}{_PROTOCOL} connection for faddr {_SRC}.* laddr {_DST}{_ICMP}",
    rf"(?P<action>Deny) (?:inbound )?{_PROTOCOL} src {_INTERFACE}{_FROM}{_USER} dst "
    rf"{_INTERFACE}{_TO}{_ICMP}",
    rf"access-list \S+ (?P<action>[\w-]+) {_PROTOCOL} "
    rf".*?\S+/{_SRC}\({SRC_PORT}\){_USER} -> \S+/{_DST}\({DST_PORT}\)"
    r"(?:.*? hit-cnt (?P<src_packets>\d+))?",
    rf"(?P<action>Deny) (?:inbound )?{_PROTOCOL} (?:\(no connection\) )?from {_FROM} "
    rf"to {_TO}(?: flags (?P<src_flags>[A-Z ]+))?(?P<cause> due to DNS Response)?",
    rf"Inbound {_PROTOCOL} connection (?P<action>denied) from {_FROM} to {_TO} flags "
    rf"(?P<src_flags>[A-Z ]*)",
    rf"{_PROTOCOL} (?:access|request) (?P<action>denied|discarded) (?:by ACL )?from {_FROM} "
    rf"to {_INTERFACE}{_TO}",
)
_STATES = {"SYN Timeout": State.S0, ".*FINs": State.SF, ".*Reset": State.RSTO}
_ICMP_TYPES = {"Echo Request": "8", "Echo Reply": "0", "Destination Unreachable": "3"}
_LOG_INPUT = r"(?: \([^)]*\))?"  # The interface.
_IOS_HIT = (
    rf"list \S+ (?P<action>permitted|denied) (?P<protocol>\w+) {SRC}(?: ?\({SRC_PORT}\))?"
    rf"{_LOG_INPUT} -> {DST}(?:\({DST_PORT}\)| \({base.ICMP_TYPE}(?:/{base.ICMP_CODE})?\))?"
    r", (?P<count>\d+) packet"
)


def _finish_asa(records: Records, rows: Rows) -> None:
    """A connection's messages name its outer side first, whichever side began it."""
    flows, is_end = records.flows, rows.matches("event", "Teardown")
    records.metadata["is_undirected"] = is_end
    records.metadata["is_directed"] &= ~rows.is_set("cause")  # It is a late reply.
    swap_sides(flows, rows.matches("event", "Built outbound") | is_end & looks_reversed(flows))
    base.finish(records, rows)
    is_tcp = flows["protocol"] == TCP
    for reason, state in _STATES.items():
        flows["state"][is_tcp & rows.matches("end_reason", reason)] = state
    # The ASA gives only the total of both directions, so each side's size is known only if it is 0.
    is_empty = rows.counts("total") == 0
    flows["src_bytes"][is_empty] = flows["dst_bytes"][is_empty] = 0
    flows["state"][is_empty & (flows["state"] == State.RSTO)] = State.REJ
    flows["dst_packets"][flows["state"] == State.S0] = 0
    # Other connections may have ended by an idle timeout, which the duration includes.
    is_closed = np.isin(flows["state"], (State.SF, State.RSTO, State.REJ))
    flows["duration_s"][is_end & ~is_closed] = np.nan


ASA = base.firewall(
    name="Cisco ASA log",
    lines=(Patterns(rf"%(?:ASA|FTD|PIX|FWSM)-(?:\w+-)?\d-(?:{_IDS})\b", *_ASA_MESSAGES),),
    opening={"event": "Built", "action": "permitted|est-allowed"},
    finish=_finish_asa,
)


class _FtdEvents(Pairs):
    def parse(self, messages: Messages) -> Fields:
        """The message's id looks like a key, and would take the first pair for its value."""
        pairs = pc.replace_substring_regex(messages.bodies, f"^.*?{self.marker}", "")
        return super().parse(messages._replace(bodies=pairs))


def _prepare_ftd(rows: Rows) -> None:
    rows.rewrite("event", pc.if_else(rows.is_set("duration"), "end", "start"))
    rows.rewrite("icmp_type", rows.mapped_text("icmp_type", lambda name: _ICMP_TYPES.get(name, "")))


FTD = base.firewall(
    name="Cisco FTD log",
    signature=("AccessControlRuleAction", "SrcIP"),
    lines=(_FtdEvents(r"%\w+-\d-43000[23]:?", assign=":", value_ends=",;\t", lead_in=""),),
    own_names="src_ip dst_ip src_port dst_port protocol icmp_type",
    columns={
        "start": "FirstPacketSecond",
        "duration": "ConnectionDuration",
        "src_packets": "InitiatorPackets",
        "dst_packets": "ResponderPackets",
        "src_bytes": "InitiatorBytes",
        "dst_bytes": "ResponderBytes",
        "action": "AccessControlRuleAction",
        "session": "ConnectionID",
    },
    blocked=".*block",
    opening={"event": "start"},
    prepare=_prepare_ftd,
    sizes_from=FROM_ETHERNET,
)


def _finish_ios(records: Records, rows: Rows) -> None:
    """A flow's first packet is logged at once, and later ones are counted every five minutes."""
    flows = records.flows
    flows["src_packets"] = rows.counts("count")
    are_unchecked = (flows["src_port"] == 0) & (flows["dst_port"] == 0)  # No entry names a port.
    flows["src_port"][are_unchecked] = flows["dst_port"][are_unchecked] = NO_PORT
    base.finish(records, rows)


IOS = base.packet_filter(
    name="Cisco IOS access list log",
    lines=(Patterns(r"%[\w-]+-\d-(?:IP|IPV6)?ACCESSLOG(?:P|DP|NP|RP|SP):", _IOS_HIT),),
    finish=_finish_ios,
)
