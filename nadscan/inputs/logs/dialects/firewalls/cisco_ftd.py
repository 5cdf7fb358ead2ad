"""Read the connection events of Cisco's Firepower Threat Defense."""

import pyarrow as pa
import pyarrow.compute as pc

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.envelope import Messages
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_ETHERNET
from nadscan.inputs.logs.syntax.base import Fields
from nadscan.inputs.logs.syntax.key_value import Pairs

_ICMP_TYPES = {"Echo Request": "8", "Echo Reply": "0", "Destination Unreachable": "3"}


class _Events(Pairs):
    def parse(self, messages: Messages) -> Fields:
        """The message's id looks like a key, and would take the first pair for its value."""
        pairs = pc.replace_substring_regex(messages.bodies, f"^.*?{self.marker}", "")
        return super().parse(messages._replace(bodies=pairs))


def _prepare(rows: Rows) -> None:
    rows.rewrite("event", pc.if_else(rows.is_set("duration"), "end", "start"))
    types = rows.mapped("icmp_type", lambda name: _ICMP_TYPES.get(name, ""))
    rows.rewrite("icmp_type", pa.array(types, pa.string()))


DIALECT = base.firewall(
    name="Cisco FTD log",
    signature=("AccessControlRuleAction", "SrcIP"),
    lines=(_Events(r"%\w+-\d-43000[23]:?", assign=":", value_ends=",;\t", lead_in=""),),
    columns={
        "start": ("FirstPacketSecond",),
        "duration": ("ConnectionDuration",),
        "src_ip": ("SrcIP",),
        "dst_ip": ("DstIP",),
        "src_port": ("SrcPort",),
        "dst_port": ("DstPort",),
        "protocol": ("Protocol",),
        "icmp_type": ("ICMPType",),
        "src_packets": ("InitiatorPackets",),
        "dst_packets": ("ResponderPackets",),
        "src_bytes": ("InitiatorBytes",),
        "dst_bytes": ("ResponderBytes",),
        "action": ("AccessControlRuleAction",),
        "session": ("ConnectionID",),
    },
    blocked=".*block",
    opening={"event": "start"},
    prepare=_prepare,
    sizes_from=FROM_ETHERNET,
)
