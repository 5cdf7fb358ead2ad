"""Read any vendor's traffic events in CEF or LEEF, by the keys that the two formats define."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from nadscan.core.flow import swap_sides
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import PAYLOAD, Records
from nadscan.inputs.logs.syntax.cef import EVENT, EVENT_ID, VENDOR, Cef, Leef

_HEADER = {
    "vendor": (VENDOR,),
    "event": (EVENT,),
    "category": ("cat",),
    "kind": (EVENT_ID, "Subtype"),
}
# By the standard, "in" is what the source sent. These vendors mean what it received.
_COUNT_FROM_CLIENT = "fortinet|check point|sonicwall"
# These describe a connection that a traffic event has too, or one to the device itself.
NOT_TRAFFIC = r"(utm|event):|(threat|url|system|config|auth\w*)$"


def _prepare(rows: Rows) -> None:
    """Palo Alto has the session's id and duration in keys that each vendor may use as it likes."""
    rows.fill("action", rows.text("event"))
    rows.fill("session", rows.text("update_of"))
    if (is_palo_alto := rows.matches("vendor", "palo alto") & rows.is_set("number_1")).any():
        for role, key in (("session", "number_1"), ("duration", "number_3")):
            rows.rewrite(role, pc.if_else(is_palo_alto, rows.text(key), rows.text(role)))


def _finish(records: Records, rows: Rows) -> None:
    if rows.names.get("src_bytes") == "in":
        swap_sides(records.flows, rows.matches("vendor", _COUNT_FROM_CLIENT), ("bytes",))
    # Check Point and FortiGate report a long session's progress under the same id.
    records.metadata["is_interim"] |= rows.is_set("update_of") | rows.matches("kind", "00020$")
    base.finish(records, rows)
    # Without a count of packets, no headers can be taken off.
    records.metadata["sizes_from"][np.isnan(records.flows["src_packets"])] = PAYLOAD


CEF = base.firewall(
    name="CEF log",
    lines=(Cef(),),
    columns={
        **_HEADER,
        "start": ("start",),
        "end": ("end", "FTNTFGTeventtime"),
        "logged": ("rt",),
        "duration": ("FTNTFGTduration",),
        "src_ip": ("src", "c6a2"),
        "dst_ip": ("dst", "c6a3"),
        "src_port": ("spt",),
        "dst_port": ("dpt",),
        "protocol": ("proto",),
        "src_packets": ("FTNTFGTsentpkt", "PanOSPacketsSent"),
        "dst_packets": ("FTNTFGTrcvdpkt", "PanOSPacketsReceived"),
        "src_bytes": ("in",),
        "dst_bytes": ("out",),
        "action": ("act", "fw_action"),
        "session": ("externalId",),
        "update_of": ("loguid",),
        "number_1": ("cn1",),
        "number_3": ("cn3",),
    },
    with_fallbacks=("src_ip", "dst_ip", "end"),
    other_records={"category": NOT_TRAFFIC, "event": NOT_TRAFFIC, "vendor": "nadscan"},
    opening={"action": "start$", "kind": "start$", "event": "start$|.*connection opened"},
    has_other_events=True,
    blocked=base.BLOCKING_PREFIX,
    prepare=_prepare,
    finish=_finish,
)

LEEF = replace(
    CEF,
    name="LEEF log",
    lines=(Leef(),),
    columns={
        **_HEADER,
        "end": ("devTime",),
        "time_format": ("devTimeFormat",),
        "duration": ("duration", "ElapsedTime"),
        "src_ip": ("src",),
        "dst_ip": ("dst",),
        "src_port": ("srcPort", "spt"),
        "dst_port": ("dstPort", "dpt", "service"),
        "protocol": ("proto",),
        "src_packets": ("srcPackets",),
        "dst_packets": ("dstPackets",),
        "src_bytes": ("srcBytes",),
        "dst_bytes": ("dstBytes",),
        "action": ("action", "act"),
        "session": ("SessionID",),
        "update_of": ("loguid",),
    },
)
