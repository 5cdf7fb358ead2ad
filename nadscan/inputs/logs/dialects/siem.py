"""Read events as Elastic's Common Schema (ECS) and Microsoft Sentinel's tables hold them."""

from dataclasses import replace

from nadscan.core.flow import swap_sides
from nadscan.core.protocols import TCP
from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects import corrections, generic, zeek
from nadscan.inputs.logs.dialects.base import logs_with
from nadscan.inputs.logs.dialects.firewalls.cef import NOT_TRAFFIC
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records

_MSS_OPTION_BYTES = 4
_QUESTIONS = "dns.question.name|zeek.dns.query"
_SERVER_NAMES = "tls.client.server_name|zeek.ssl.server.name|url.domain"
_USEFUL = f"zeek.connection.state|{_QUESTIONS}|{_SERVER_NAMES}"
_USEFUL += "|zeek.dce_rpc.endpoint|zeek.smb_mapping.path"


def _finish_zeek(records: Records, rows: Rows) -> None:
    """Filebeat keeps only IP bytes. Subtract the MSS option, which a SYN nearly always has."""
    rows.skip(OTHER_RECORD, ~rows.is_set("state"))
    flows = records.flows
    for side, letter in (("src", "S"), ("dst", "h")):
        has_syn = rows.matches("history", f"(?-i:.*{letter})")
        has_syn &= (flows["protocol"] == TCP) & (flows[f"{side}_packets"] > 1)
        flows[f"{side}_bytes"] -= _MSS_OPTION_BYTES * has_syn
    corrections.read_icmp(flows, rows)
    zeek.finish_connections(records, rows)


def _finish_sentinel(records: Records, rows: Rows) -> None:
    """Sentinel takes CEF's "in" for what was received. With Palo Alto, the source sent it."""
    swap_sides(records.flows, rows.matches("vendor", "palo alto"), ("bytes",))
    corrections.finish(records, rows)


ECS = replace(
    generic.DIALECT,
    name="ECS log",
    signature=("source.ip", "ecs.version|event.dataset|event.duration"),
    columns=generic.extended(
        start="event.start",
        end="event.end",
        duration_ns="event.duration",
        action="event.action",
        tenant="network.vlan.id|vlan.id",
        dataset="event.dataset",
    ),
    with_fallbacks="start",
    other_records={"dataset": r"zeek\.(?!connection)"},
    is_other_log=lambda names: "nadscanflows" in names,  # nadscan's own incidents.
    has_other_events=True,
    opening={"action": "(flow.)?start"},
    blocked=r".*(den[yi]|drop|block|reject)",
)

ZEEK_IN_ECS = replace(
    ECS,
    name="Zeek conn log from Filebeat",
    signature=("source.ip", "zeek.session_id|zeek.connection.state", _USEFUL),
    columns={
        **ECS.columns,
        "state": "zeek.connection.state",
        "history": "zeek.connection.history",
        "src_zone": "zeek.connection.local_orig",
        "dst_zone": "zeek.connection.local_resp",
        "icmp_type": "zeek.connection.icmp.type",
        "icmp_code": "zeek.connection.icmp.code",
        "tenant": "zeek.connection.vlan",
        "uid": "zeek.session_id",
        "question": _QUESTIONS,
        "question_type": "dns.question.type|zeek.dns.qtype_name",
        "answers": "dns.resolved_ip|zeek.dns.answers",
        "server_name": _SERVER_NAMES,
        "reply_code": "dns.response_code",
        "service": "network.protocol",
        "method": "http.request.method",
        "user_agent": "user_agent.original",
        "referrer": "http.request.referrer",
        "path": "url.original",
        "status": "http.response.status_code",
        "content_type": "zeek.http.resp_mime_types",
        "tls_version": "zeek.ssl.version",
        "tls_history": "zeek.ssl.ssl_history",
        "interface": "zeek.dce_rpc.endpoint",
        "operation": "zeek.dce_rpc.operation",
        "share": "zeek.smb_mapping.path",
        "validation": "zeek.ssl.validation.status",
    },
    with_fallbacks="start server_name",
    other_records={},
    is_other_log=logs_with("zeek.session_id", without=_USEFUL),
    prepare=lambda rows: rows.substitute("answers", r"[\[\]'\" ]"),  # CSV has a list's brackets.
    finish=_finish_zeek,
    has_protocols=True,
    sizes_from=FROM_IP,
)

SENTINEL = replace(
    generic.DIALECT,
    name="Sentinel log",
    signature=("DeviceVendor", "SourceIP"),
    columns=generic.extended(
        action="DeviceAction",
        vendor="DeviceVendor",
        event="Activity",
        kind="DeviceEventClassID",
    ),
    states_direction=True,
    other_records={"event": NOT_TRAFFIC},
    opening={"action": "start$", "kind": "start$"},
    has_other_events=True,
    finish=_finish_sentinel,
)
