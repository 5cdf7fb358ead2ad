"""Read Windows Firewall's pfirewall.log: dropped packets, and connections that were allowed."""

import numpy as np

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Cells

_FIELDS = (
    "date time action protocol src-ip dst-ip src-port dst-port size tcpflags tcpsyn tcpack tcpwin "
    "icmptype icmpcode"
)
_FIRST_CELLS = (r"[\d./-]{8,10}", r"\d+:\d\d:\d\d", "ALLOW|DROP|INFO-EVENTS-LOST")


def _finish(records: Records, rows: Rows) -> None:
    sizes = records.flows["src_bytes"]
    sizes[sizes == 0] = np.nan
    base.finish(records, rows)


DIALECT = base.packet_filter(
    name="Windows Firewall log",
    signature=("src-ip", "tcpflags", "tcpsyn"),
    own_names="date action protocol src_ip dst_ip src_port dst_port icmp_type icmp_code",
    columns={"start": "time", "src_bytes": "size", "src_flags": "tcpflags"},
    lines=(Cells(_FIELDS.split(), _FIRST_CELLS),),
    states_direction=True,  # It logs an allowed connection once.
    other_records={"action": "INFO|CLOSE"},
    finish=_finish,
)
