"""Read events as Elastic's Common Schema (ECS) and Microsoft Sentinel's tables hold them."""

from dataclasses import replace

from nadscan.core.flow import swap_sides
from nadscan.core.protocols import TCP
from nadscan.inputs.logs.dialects import corrections, generic, zeek
from nadscan.inputs.logs.dialects.firewalls.cef import NOT_TRAFFIC
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records

_MSS_OPTION_BYTES = 4


def _finish_zeek(records: Records, rows: Rows) -> None:
    """Filebeat keeps only the IP bytes. Of TCP's options, that of a SYN's segment size is sure."""
    flows = records.flows
    for side, letter in (("src", "S"), ("dst", "h")):
        has_syn = rows.mapped("history", lambda history: letter in history)  # noqa: B023
        has_syn &= (flows["protocol"] == TCP) & (flows[f"{side}_packets"] > 1)
        flows[f"{side}_bytes"] -= _MSS_OPTION_BYTES * has_syn
    corrections.read_icmp(flows, rows)
    zeek.finish_connections(records, rows)


def _finish_sentinel(records: Records, rows: Rows) -> None:
    """Sentinel takes CEF's "in" for what was received. With Palo Alto, the source sent it."""
    swap_sides(records.flows, rows.matches("vendor", "palo alto"), ("bytes",))
    corrections.finish(records, rows)


ECS = replace(
    generic.extended(
        {
            "start": ("event.start",),
            "end": ("event.end",),
            "duration_ns": ("event.duration",),
            "action": ("event.action",),
            "tenant": ("network.vlan.id", "vlan.id"),
            "dataset": ("event.dataset",),
        }
    ),
    name="ECS log",
    signature=("source.ip", "ecs.version|event.dataset|event.duration"),
    with_fallbacks=("start",),
    other_records={"dataset": r"zeek\.(?!connection)"},
    is_other_log=lambda names: "nadscanflows" in names,  # An incident is no traffic.
    has_other_events=True,
    opening={"action": "(flow.)?start"},
    blocked=r".*(den[yi]|drop|block|reject)",
)

ZEEK_IN_ECS = replace(
    ECS,
    name="Zeek conn log from Filebeat",
    signature=("source.ip", "zeek.connection.state"),
    columns={
        **ECS.columns,
        "state": ("zeek.connection.state",),
        "history": ("zeek.connection.history",),
        "src_zone": ("zeek.connection.local_orig",),
        "dst_zone": ("zeek.connection.local_resp",),
        "icmp_type": ("zeek.connection.icmp.type",),
        "icmp_code": ("zeek.connection.icmp.code",),
        "tenant": ("zeek.connection.vlan",),
        "uid": ("zeek.session_id",),
    },
    is_other_log=lambda names: "zeeksessionid" in names and "zeekconnectionstate" not in names,
    finish=_finish_zeek,
    sizes_from=FROM_IP,
)

SENTINEL = replace(
    generic.extended(
        {
            "action": ("DeviceAction",),
            "vendor": ("DeviceVendor",),
            "event": ("Activity",),
            "kind": ("DeviceEventClassID",),
        }
    ),
    name="Sentinel log",
    signature=("DeviceVendor", "SourceIP"),
    other_records={"event": NOT_TRAFFIC},
    opening={"action": "start$", "kind": "start$"},
    has_other_events=True,
    finish=_finish_sentinel,
)
