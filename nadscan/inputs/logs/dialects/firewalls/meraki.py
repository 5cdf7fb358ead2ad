"""Read the flows of Cisco Meraki's appliances and access points, which log only their starts."""

from nadscan.inputs.logs.dialects.base import Row
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.syntax.patterns import Patterns

_EVENT = r"\b(?:flows|\w*firewall|ip_flow_start) "
_FLOW = (
    rf"src={SRC} dst={DST} .*?protocol=(?P<protocol>\w+)"
    rf"(?: sport={SRC_PORT} dport={DST_PORT}| type={base.ICMP_TYPE})?"
)
_START = r"(?:(?P<start>\d{10}\.\d+) \S+ )?"  # After a relay's header, if there is one.

DIALECT = base.firewall(
    name="Meraki log",
    lines=(
        Patterns(
            rf"{_EVENT}(?:allow |deny )?src=\S+ dst=\S+ (?:mac=\S+ )?protocol=",
            rf"{_START}{_EVENT}(?P<action>allow|deny) {_FLOW}",
            rf"{_START}{_EVENT}{_FLOW}(?:.*? (?:pattern:|decision=) ?(?P<action>[\w ]+))?",
            lead_in=r"(?:\d{10}\.\d+ \S+ )?",
        ),
    ),
    row=Row.PACKET,
    blocked=r"1\b|(group policy )?deny|block",
)
