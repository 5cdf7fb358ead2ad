"""Read the packets that the firewall of MikroTik's RouterOS logs."""

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.envelope import TAG
from nadscan.inputs.logs.syntax.patterns import PrefixedPatterns

_START = (
    r"^(?P<action>.*?)\bin:.*? out:.*?proto (?P<protocol>\w+)"
    rf"(?: \((?:type {base.ICMP_TYPE}, ?code {base.ICMP_CODE}|(?P<src_flags>[A-Z,]*))\))?, ?"
)
_END = r",.*?len (?P<src_bytes>\d+)"
_WITH_PORTS = (
    rf"(?P<src_ip>[\d.]+|\[[\da-f:]+\]):{SRC_PORT}->(?P<dst_ip>[\d.]+|\[[\da-f:]+\]):{DST_PORT}"
)
# The rest of an RFC 5424 header, the operator's prefix, and the chain.
_BARE_PREFIX = r'[ :"]*(?:(?:\S+ ){3}- )?(?:[\w\[\]()!.>/-]+ ){0,6}(?:[\w-]+: )?[\w\[\]-]+: '

DIALECT = base.packet_filter(
    name="MikroTik log",
    lines=(
        PrefixedPatterns(
            r"\bin:.* out:.*\bproto ",
            _START + _WITH_PORTS + _END,
            _START + rf"\[?{SRC}\]?->\[?{DST}\]?" + _END,
            writer=rf'(?:{TAG})?firewall[,;\t"]+ ?[a-z]+ ',  # The message's topics.
            bare_prefix=_BARE_PREFIX,
        ),
    ),
    blocked=base.BLOCKING_PREFIX,
)
