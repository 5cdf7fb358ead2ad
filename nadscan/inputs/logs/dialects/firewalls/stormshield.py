"""Read the connections, filter decisions and blocked packets of Stormshield's firewalls."""

from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import PAYLOAD, Records
from nadscan.inputs.logs.syntax.key_value import Pairs


def _finish(records: Records, rows: Rows) -> None:
    """An alarm that blocks nothing is about a connection that has a row of its own."""
    rows.skip(OTHER_RECORD, rows.matches("log", "alarm") & ~rows.is_blocked)
    base.finish(records, rows)


DIALECT = base.firewall(
    name="Stormshield log",
    signature=("fw", "startime", "ipproto"),
    lines=(Pairs(r'\bfw="[^"]*" +tz=[+-]\d+ +startime='),),
    own_names="duration src_port dst_port icmp_type icmp_code action",
    columns={
        "start": "startime",
        "zone": "tz",
        "src_ip": "src",
        "dst_ip": "dst",
        "protocol": "ipproto",
        "src_bytes": "sent",
        "dst_bytes": "rcvd",
        "log": "logtype",
    },
    other_records={"log": "(?!connection|plugin|filter$|alarm)"},
    opening={"log": "filter$"},
    has_other_events=True,
    finish=_finish,
    sizes_from=PAYLOAD,
)
