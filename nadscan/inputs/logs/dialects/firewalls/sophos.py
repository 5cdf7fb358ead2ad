"""Read the packets that Sophos UTM logs, and the sessions of Sophos Firewall (XG and XGS)."""

import numpy as np

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.key_value import Pairs


def _finish_utm(records: Records, rows: Rows) -> None:
    """A NAT rule logs a packet as it came, and a firewall rule then logs it as translated."""
    base.finish(records, rows)
    is_nat = rows.matches("action", "log$")
    before, _ = base.translated_pairs(records.flows, is_nat, ~is_nat, rows.ids("src_port"))
    rows.skip(base.TRANSLATED, np.isin(np.arange(rows.count), before))


UTM = base.packet_filter(
    name="Sophos UTM log",
    signature=("fwrule", "srcip"),
    lines=(Pairs(r'\bsys="*SecureNet"* sub='),),
    own_names="src_ip dst_ip src_port dst_port action",
    columns={
        "protocol": "proto",
        "icmp_type": "type",
        "icmp_code": "code",
        "src_bytes": "length",
        "src_flags": "tcpflags",
        "log": "sub",
    },
    finish=_finish_utm,
    other_records={"log": "(?!packetfilter)"},
)

FIREWALL = base.firewall(
    name="Sophos Firewall log",
    signature=("log_component", "log_subtype"),
    lines=(Pairs(r"\blog_component="),),
    own_names="src_ip dst_ip src_port dst_port date duration protocol icmp_type icmp_code",
    columns={
        "end": "timestamp|time",
        "zone": "timezone",
        "src_packets": "sent_pkts|packets_sent",
        "dst_packets": "recv_pkts|packets_received",
        "src_bytes": "sent_bytes|bytes_sent",
        "dst_bytes": "recv_bytes|bytes_received",
        "action": "log_subtype",
        "log": "log_type",
        "part": "log_component",  # "Invalid Traffic" is the late packets of closed sessions.
        "event": "connevent|con_event",
        "session": "connid|con_id",
    },
    with_fallbacks="end src_packets dst_packets src_bytes dst_bytes event session",
    other_records={"log": "(?!firewall)", "event": "interim", "part": "invalid traffic"},
    has_other_events=True,
    opening={"event": "start"},
)
