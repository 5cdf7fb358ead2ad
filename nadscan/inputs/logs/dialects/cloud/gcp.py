"""Read Google Cloud's VPC flow logs and firewall rule logs."""

from dataclasses import replace

from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, Row
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records


def _finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    flows["tenant"] ^= rows.ids("project") * (flows["tenant"] > 0)
    corrections.finish(records, rows)
    records.metadata["is_directed"] = rows.is_set("action")  # A rule logs only the first packet.


FIREWALL_RULES = Dialect(
    name="Google Cloud firewall log",
    signature=("connection.src_ip", "disposition"),
    columns={
        "start": "start_time|timestamp",
        "end": "end_time",
        "src_ip": "connection.src_ip",
        "dst_ip": "connection.dest_ip",
        "src_port": "connection.src_port",
        "dst_port": "connection.dest_port",
        "protocol": "connection.protocol",
        "src_packets": "packets_sent",
        "src_bytes": "bytes_sent",
        "action": "disposition",
        "vantage": "reporter",  # Traffic between two VMs is reported by both.
        "tenant": "src_vpc.vpc_name|dest_vpc.vpc_name",
        "project": "src_vpc.project_id|dest_vpc.project_id",
    },
    required=("src_ip", "dst_ip"),
    with_fallbacks="start tenant project",
    has_other_events=True,
    finish=_finish,
    row=Row.ONE_WAY,
)

VPC_FLOWS = replace(
    FIREWALL_RULES,
    name="Google Cloud flow log",
    signature=("connection.src_ip", "reporter"),
    blind_spot="Google's VPC flow logs are sampled, so small scans and guessing may go unseen",
)
