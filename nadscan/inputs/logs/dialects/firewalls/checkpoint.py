"""Read the connections that Check Point's Log Exporter writes."""

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.key_value import Pairs

_BRACKETED = r'(?:CheckPoint \d+ - )?(?:"?\[[\w ]+:".*)?'  # In place of RFC 5424's structured data.
_BARRED = r"\w+=[^|]*(?:\|[\w/ ]+=[^|]*)*"


def _prepare(rows: Rows) -> None:
    """Prefer the session's start to the row's time, unless it is local, as in older releases."""
    is_epoch = rows.matches("session_start", r"\d+(\.\d+)?(e.*)?$")
    rows.rewrite("start", rows.text("session_start"), where=is_epoch)


def _finish(records: Records, rows: Rows) -> None:
    records.metadata["is_interim"] = rows.is_set("session")  # Updates come under the same id.
    base.finish(records, rows)


DIALECT = base.firewall(
    name="Check Point log",
    signature=("s_port", "service", "origin|orig|ifdir|i/f_dir"),
    lines=(
        Pairs(r'[\[ ]origin:"', assign=":", lead_in=_BRACKETED),
        Pairs(r"\|(?:origin|orig|ifdir)=[\w.:]+\|", value_ends="|", lead_in=_BARRED),
    ),
    own_names="icmp_type icmp_code action",
    columns={
        "start": "time",
        "session_start": "start_time",
        "duration": "elapsed",
        "src_ip": "src",
        "dst_ip": "dst",
        "src_port": "s_port",
        "dst_port": "service",
        "protocol": "proto",
        "src_packets": "client_outbound_packets",
        "dst_packets": "client_inbound_packets",
        "src_bytes": "client_outbound_bytes",
        "dst_bytes": "client_inbound_bytes",
        "src_flags": "tcp_flags",
        "session": "loguid",
        "vantage": "origin|orig",
    },
    other_records={"action": "(?!accept|allow|drop|reject|block|(en|de)crypt)"},
    has_other_events=True,
    prepare=_prepare,
    finish=_finish,
)
