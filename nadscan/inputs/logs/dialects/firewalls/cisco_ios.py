"""Read the packets that the access lists of Cisco's IOS and IOS XE log."""

from nadscan.core.flow import NO_PORT
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Patterns

_INTERFACE = r"(?: \([^)]*\))?"  # With log-input.
_HIT = (
    rf"list \S+ (?P<action>permitted|denied) (?P<protocol>\w+) {SRC}(?: ?\({SRC_PORT}\))?"
    rf"{_INTERFACE} -> {DST}(?:\({DST_PORT}\)| \({base.ICMP_TYPE}(?:/{base.ICMP_CODE})?\))?"
    r", (?P<count>\d+) packet"
)


def _finish(records: Records, rows: Rows) -> None:
    """A flow's first packet is logged at once, and later ones are counted every five minutes."""
    flows = records.flows
    flows["src_packets"] = rows.counts("count")
    are_unchecked = (flows["src_port"] == 0) & (flows["dst_port"] == 0)  # No entry names a port.
    flows["src_port"][are_unchecked] = flows["dst_port"][are_unchecked] = NO_PORT
    base.finish(records, rows)


DIALECT = base.packet_filter(
    name="Cisco IOS access list log",
    lines=(Patterns(r"%[\w-]+-\d-(?:IP|IPV6)?ACCESSLOG(?:P|DP|NP|RP|SP):", _HIT),),
    finish=_finish,
)
