"""Read Sysmon's network connections (event 3), as the usual shippers and exports write them."""

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, logs_with
from nadscan.inputs.logs.syntax.patterns import Patterns

_NAMES = {
    "start": "UtcTime",  # The other times are local, or those of the shipper.
    "protocol": "Protocol",
    "src_ip": "SourceIp",
    "src_port": "SourcePort",
    "dst_ip": "DestinationIp",
    "dst_port": "DestinationPort",
}
# Either XML, or the event's text on one line.
_VALUE = r"(?:'?>|: )(?P<{}>[\d-]+ [\d:.]+|[\w.:]+)"
_EVENT = ".*?".join(rf"{name}{_VALUE.format(name)}" for name in _NAMES.values())

# Snare, WinCollect and the Event Viewer put their own fields first.
_SHIPPER = r"(?:MSWinEventLog|AgentDevice=|WinEvtLog:|Information\W|LogName=).*Sysmon.*"
_BEFORE_EVENT = rf"\s*(?:<[^>]*>\s*)*|(?:{_SHIPPER})?Network connection detected:.*"

DIALECT = Dialect(
    name="Sysmon log",
    signature=("UtcTime", "SourceIp"),
    lines=(Patterns(r"<Event xmlns|UtcTime: .*SourceIp: ", _EVENT, lead_in=_BEFORE_EVENT),),
    columns=_NAMES | {"vantage": "Hostname|Computer|winlog.computer_name"},
    is_other_log=logs_with("UtcTime", "ProcessGuid", without="SourceIp"),
    has_other_events=True,
    finish=corrections.finish,
    blind_spot="Sysmon logs only the connections that were made, so refused probes go unseen",
)
