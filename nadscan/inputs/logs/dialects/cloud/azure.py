"""Read the logs of Azure's network security groups (NSG), virtual networks and Firewall."""

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows, named_groups
from nadscan.inputs.logs.records import FROM_ETHERNET, Records
from nadscan.inputs.logs.syntax.documents import AZURE_TUPLE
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
    metadata["is_increment"] = metadata["is_interval"] = rows.matches("event", "[CE]")
    corrections.correct_counts(records.flows, rows)
    corrections.read_icmp(records.flows, rows)


DIALECT = Dialect(
    name="Azure flow log",
    lines=(Patterns(f"^{AZURE_TUPLE},", _START + _NSG, _START + _VNET),),
    blocked="D",
    states_direction=True,
    opening={"event": "B"},
    interim={"event": "C"},
    finish=_finish,
    sizes_from=FROM_ETHERNET,
)

_REQUEST = (
    r"^(?P<protocol>\w+)(?: Type=(?P<icmp_type>\d+))? request from (?P<src_ip>[\d.]+)"
    r"(?::(?P<src_port>\d+))? to (?P<dst_ip>[\d.]+)(?::(?P<dst_port>\d+))?(?:\.| was)"
    r"(?:.*?Action: (?P<action>\w+))?"
)


def _prepare_firewall(rows: Rows) -> None:
    """The older categories have a sentence in place of columns."""
    found = named_groups(rows.text("protocol"), r"^(?P<name>\w+) Type=(?P<type>\d+)")
    rows.rewrite("icmp_type", found["type"])
    rows.rewrite("protocol", found["name"], where=rows.is_set("icmp_type"))
    for role, values in named_groups(rows.text("sentence"), _REQUEST).items():
        rows.fill(role, values)


FIREWALL = base.firewall(
    name="Azure Firewall log",
    signature=("category", "resourceId", "properties.SourceIp|properties.msg"),
    columns={
        "start": "time",
        "src_ip": "properties.SourceIp",
        "dst_ip": "properties.DestinationIp",
        "src_port": "properties.SourcePort",
        "dst_port": "properties.DestinationPort",
        "protocol": "properties.Protocol",
        "action": "properties.Action",
        "sentence": "properties.msg",
        "log": "category",
    },
    required=("src_ip|sentence",),
    other_records={"log": "(?!(AZFW|AzureFirewall)(Network|Nat)Rule$)"},
    prepare=_prepare_firewall,
)
