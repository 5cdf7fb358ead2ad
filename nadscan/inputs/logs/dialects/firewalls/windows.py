"""Read Windows Firewall's pfirewall.log: dropped packets, and connections that were allowed."""

import numpy as np

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Cells

_COLUMNS = {
    "date": "date",
    "start": "time",
    "action": "action",
    "protocol": "protocol",
    "src_ip": "src-ip",
    "dst_ip": "dst-ip",
    "src_port": "src-port",
    "dst_port": "dst-port",
    "src_bytes": "size",
    "src_flags": "tcpflags",
    "icmp_type": "icmptype",
    "icmp_code": "icmpcode",
}
_NAMES = [*_COLUMNS.values()]
_NAMES[-2:-2] = ("tcpsyn", "tcpack", "tcpwin")


def _finish(records: Records, rows: Rows) -> None:
    sizes = records.flows["src_bytes"]
    sizes[sizes == 0] = np.nan
    base.finish(records, rows)


DIALECT = base.packet_filter(
    name="Windows Firewall log",
    signature=("src-ip", "tcpflags", "tcpsyn"),
    columns={role: (name,) for role, name in _COLUMNS.items()},
    lines=(Cells(_NAMES, (r"[\d./-]{8,10}", r"\d+:\d\d:\d\d", "ALLOW|DROP|INFO-EVENTS-LOST")),),
    states_direction=True,  # It logs an allowed connection once.
    other_records={"action": "INFO|CLOSE"},
    finish=_finish,
)
