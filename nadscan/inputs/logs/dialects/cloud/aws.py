"""Read the flow logs of AWS VPCs, Transit Gateways and Network Firewall."""

from dataclasses import replace

from nadscan.core.protocols import ACK, PSH
from nadscan.inputs.logs.dialects import corrections, generic, suricata
from nadscan.inputs.logs.dialects.base import Row, logs_with
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records
from nadscan.inputs.logs.syntax.patterns import Cells

_NUMBER, _ADDRESS = r"[\d.,e+]+|-", r"[\da-f.:]+|-"
_NUMERIC_FIELDS = ("srcport", "dstport", "protocol", "packets", "bytes", "start", "end")
_DEFAULT_FIELDS = {
    "version": r"\d\d?",
    "account-id": r"[\d.,e+]+|unknown",
    "interface-id": r"eni-\w+|-",
    **dict.fromkeys(("srcaddr", "dstaddr"), _ADDRESS),
    **dict.fromkeys(_NUMERIC_FIELDS, _NUMBER),
    "action": "ACCEPT|REJECT|-",
    "log-status": "OK|NODATA|SKIPDATA",
}
# An empty name stands for a field that is not read.
_GATEWAY_FIELDS = [""] * 4 + ["tgw-attachment-id"] + [""] * 11 + ["srcaddr", "dstaddr"]
_GATEWAY_FIELDS += [*_NUMERIC_FIELDS, "log-status"] + [""] * 5 + ["tcp-flags"]


def _finish(records: Records, rows: Rows) -> None:
    status = rows.mapped("status", lambda text: text.upper()[:6])
    rows.skip("interval with no traffic", status == "NODATA")
    rows.lose("interval that AWS did not record", status == "SKIPDA")
    corrections.finish(records, rows)
    records.metadata["is_interval"] = True
    # AWS reports neither PSH nor a plain ACK, so only a flow of few packets counts as an attempt.
    flags = records.metadata["src_flags"]
    flags[flags == 0] = ACK
    flags[records.flows["src_packets"] > 3] |= PSH


DIALECT = replace(
    generic.DIALECT,
    name="AWS VPC flow log",
    signature=(
        "srcaddr|pkt-srcaddr|numpackets",
        "log-status|interface-id|flow-direction|vpc-id|account-id|pkt-srcaddr|tcp-flags",
        "log-status|interface-id|start",
    ),
    # Athena's tables are often declared with the longer names.
    columns=generic.extended(
        src_ip="pkt-srcaddr|srcaddr",  # The host's address, then a gateway's.
        dst_ip="pkt-dstaddr|dstaddr",
        src_flags="tcp-flags",
        src_packets="numpackets",
        src_bytes="numbytes",
        status="log-status",
        vantage="interface-id|tgw-attachment-id",
    ),
    with_fallbacks="src_ip dst_ip",
    finish=_finish,
    sizes_from=FROM_IP,
    row=Row.ONE_WAY,
    lines=(
        Cells(tuple(_DEFAULT_FIELDS), tuple(_DEFAULT_FIELDS.values())),
        Cells(_GATEWAY_FIELDS, (r"\d", r"TransitGateway\w*", _DEFAULT_FIELDS["account-id"])),
    ),
)

# It runs Suricata, puts each of its events under one key, and sees no Ethernet headers.
NETWORK_FIREWALL = replace(
    suricata.DIALECT,
    name="AWS Network Firewall log",
    signature=("firewall_name", "event.netflow.pkts"),
    columns={
        role: "event." + names.replace("|", "|event.")
        for role, names in suricata.DIALECT.names.items()
    },
    own_names="",
    is_other_log=logs_with("firewall_name", without="event.netflow.pkts"),
    sizes_from=FROM_IP,
)
