"""FortiOS traffic logs. A row's time is that of its writing, when the session has ended."""

from nadscan.inputs.logs import corrections
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.records import FROM_IP, Records
from nadscan.inputs.logs.rows import Rows

_PROGRESS_LOG_ID = "20"
_INTERIM_ACTIONS = ("start", "ip-conn", "dns")


def _is_other_log(plain_names: set[str]) -> bool:
    """Events of the system, and verdicts on content, say nothing of a session's length."""
    is_fortigates = {"logid", "subtype", "vd"} <= plain_names
    return is_fortigates and plain_names.isdisjoint(("trandisp", "sentpkt", "duration"))


def _finish(records: Records, rows: Rows) -> None:
    is_interim = rows.mapped("message", lambda number: number.lstrip("0") == _PROGRESS_LOG_ID)
    is_interim |= rows.mapped("action", lambda action: action.lower() in _INTERIM_ACTIONS)
    corrections.finish_firewall(records, rows, is_interim)


DIALECT = Dialect(
    name="FortiGate traffic log",
    marks=("logid", "srcip"),
    columns={
        "end": ("eventtime", "time"),
        "date": ("date",),
        "zone": ("tz",),
        "duration": ("duration",),
        "src_ip": ("srcip",),
        "dst_ip": ("dstip",),
        "src_port": ("srcport",),
        "dst_port": ("dstport",),
        "protocol": ("proto",),
        "src_packets": ("sentpkt",),
        "dst_packets": ("rcvdpkt",),
        "src_bytes": ("sentbyte",),
        "dst_bytes": ("rcvdbyte",),
        "action": ("action",),
        "type": ("type",),
        "message": ("logid",),
        "session": ("sessionid",),
    },
    required=("src_ip", "dst_ip"),  # Rows on ICMP have no ports.
    with_spares=("end",),
    is_other_log=_is_other_log,
    finish=_finish,
    sizes_from=FROM_IP,
)
