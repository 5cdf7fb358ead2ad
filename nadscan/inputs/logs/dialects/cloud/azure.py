"""Read the flow tuples of Azure's network security groups (NSG) and virtual networks."""

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_ETHERNET, Records
from nadscan.inputs.logs.syntax.json_documents import AZURE_TUPLE
from nadscan.inputs.logs.syntax.patterns import Patterns

_START = (
    rf"{AZURE_TUPLE},(?P<vantage>\d+),(?P<tenant>\d+),(?P<end>\d+),(?P<src_ip>[^,]*),"
    r"(?P<dst_ip>[^,]*),(?P<src_port>\d*),(?P<dst_port>\d*),"
)
_COUNTS = r"(?:,(?P<src_packets>\d*),(?P<src_bytes>\d*),(?P<dst_packets>\d*),(?P<dst_bytes>\d*))?"
_NSG = rf"(?P<protocol>[A-Z]),[IO],(?P<action>[AD])(?:,(?P<event>[BCE]?){_COUNTS})?"
_VNET = rf"(?P<protocol>\d+),[IO],(?:(?P<action>D)|(?P<event>[BCE])),[^,]*{_COUNTS}"


def _finish(records: Records, rows: Rows) -> None:
    """A flow begins (B), continues (C) and ends (E). The last two may come minutes late."""
    metadata = records.metadata
    metadata["is_interim"] |= rows.matches("event", "C")
    metadata["is_increment"] = metadata["is_interval"] = rows.matches("event", "[CE]")
    corrections.correct_counts(records.flows, rows)
    corrections.read_icmp(records.flows, rows)


DIALECT = Dialect(
    name="Azure flow log",
    lines=(Patterns(f"^{AZURE_TUPLE},", _START + _NSG, _START + _VNET),),
    blocked="D",
    opening={"event": "B"},
    finish=_finish,
    sizes_from=FROM_ETHERNET,
)
