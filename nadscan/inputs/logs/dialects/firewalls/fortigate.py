"""Read FortiOS traffic logs. A row's time is when it was written, at the end of the session."""

import numpy as np

from nadscan.core.flow import State, is_icmp
from nadscan.core.icmp import set_icmp_ports
from nadscan.core.protocols import ICMPV6
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, logs_with
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records
from nadscan.inputs.logs.syntax.key_value import Pairs

_ECHO, _ECHO_V6 = 8, 128


def _finish(records: Records, rows: Rows) -> None:
    corrections.finish(records, rows)
    flows = records.flows
    is_reset = rows.matches("action", "server-rst$")
    flows["state"][is_reset & (flows["src_packets"] == 1) & (flows["dst_packets"] == 1)] = State.REJ
    is_ping = rows.matches("service", "ping6?$")
    types = np.where(flows["protocol"] == ICMPV6, _ECHO_V6, _ECHO)
    set_icmp_ports(flows, is_icmp(flows) & is_ping, types, np.zeros_like(types))


DIALECT = Dialect(
    name="FortiGate traffic log",
    signature=("logid", "srcip"),
    lines=(Pairs(r'\blogid="*\d+"*[ ,;"]+type='),),
    own_names="date duration src_ip dst_ip src_port dst_port action service type",
    columns={
        "end": "eventtime|time",
        "zone": "tz",
        "protocol": "proto",
        "src_packets": "sentpkt",
        "dst_packets": "rcvdpkt",
        "src_bytes": "sentbyte",
        "dst_bytes": "rcvdbyte",
        "message": "logid",
        "session": "sessionid",
    },
    required=("src_ip", "dst_ip"),  # Rows on ICMP have no ports.
    with_fallbacks="end",
    states_direction=True,
    opening={"action": "start$"},
    interim={"message": "0*20$", "action": "(ip-conn|dns)$"},
    other_records={"type": "(?!traffic$)"},
    # System events and content verdicts lack the fields that describe a session's length.
    is_other_log=logs_with("logid", "subtype", "vd", without="trandisp|sentpkt|duration"),
    finish=_finish,
    sizes_from=FROM_IP,
)
