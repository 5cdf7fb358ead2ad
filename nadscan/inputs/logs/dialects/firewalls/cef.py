"""Read any vendor's traffic events in CEF or LEEF, by the keys that the two formats define."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import swap_sides
from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects.firewalls import base, sonicwall
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import PAYLOAD, Records
from nadscan.inputs.logs.syntax.key_value import EVENT, EVENT_ID, VENDOR, Cef, Leef

_HEADER = {"vendor": VENDOR, "event": EVENT, "category": "cat", "kind": f"{EVENT_ID}|Subtype"}
# By the standard, "in" is what the source sent. These vendors mean what it received.
_COUNT_FROM_CLIENT = "fortinet|check point|sonicwall"
# These events repeat a traffic event's connection, or are about the device itself.
NOT_TRAFFIC = r"(utm|event):|(threat|url|system|config|auth\w*)$"


def _fortinet(name: str) -> str:
    """FortiOS and FortiAnalyzer put one of several prefixes before their own keys."""
    return "|".join(prefix + name for prefix in ("FTNTFGT", "FortinetFortiGate", "ad."))


def _prepare(rows: Rows) -> None:
    rows.fill("action", rows.text("event"))
    # FortiAnalyzer's "start" is the local time at which the row was written.
    rows.rewrite("start", None, where=rows.matches("vendor", "fortinet") & rows.is_set("end"))
    rows.fill("session", rows.text("update_of"))
    # Palo Alto puts the session's id and duration in the custom keys cn1 and cn3.
    is_palo_alto = rows.matches("vendor", "palo alto") & rows.is_set("cn1")
    rows.rewrite("session", rows.text("cn1"), where=is_palo_alto)
    rows.rewrite("duration", rows.text("cn3"), where=is_palo_alto)


def _finish(records: Records, rows: Rows) -> None:
    rows.skip(OTHER_RECORD, ~(rows.is_set("src_ip") & rows.is_set("dst_ip")))  # Such as a login.
    if rows.names.get("src_bytes") == "in" or rows.names.get("dst_bytes") == "out":
        swap_sides(records.flows, rows.matches("vendor", _COUNT_FROM_CLIENT), ("bytes",))
    # Check Point and FortiGate report a long session's progress under the same id.
    records.metadata["is_interim"] |= rows.is_set("update_of") | rows.matches("kind", "0{3,}20$")
    is_web_hit = rows.matches("vendor", "sonicwall") & rows.matches("kind", sonicwall.WEB_HIT)
    records.metadata["is_interim"] |= is_web_hit
    base.finish(records, rows)
    # Without a count of packets, no headers can be taken off.
    records.metadata["sizes_from"][np.isnan(records.flows["src_packets"])] = PAYLOAD


CEF = base.firewall(
    name="CEF log",
    lines=(Cef(),),
    columns={
        **_HEADER,
        "end": "end|" + _fortinet("eventtime"),
        "logged": "rt|UNIFIutcTime",
        "duration": _fortinet("duration"),
        "src_ip": "src|c6a2",
        "dst_ip": "dst|c6a3",
        "src_port": "spt",
        "dst_port": "dpt",
        "protocol": "proto",
        "src_packets": _fortinet("sentpkt") + "|PanOSPacketsSent",
        "dst_packets": _fortinet("rcvdpkt") + "|PanOSPacketsReceived",
        "src_bytes": "in",
        "dst_bytes": "out",
        "action": "act|fw_action|" + _fortinet("action"),
        "session": "externalId",
        "update_of": "loguid",
    },
    own_names="start cn1 cn3",
    with_fallbacks="src_ip dst_ip end",
    other_records={"category": NOT_TRAFFIC, "event": NOT_TRAFFIC, "vendor": "nadscan"},
    opening={"action": "start$", "kind": "start$", "event": "start$|.*connection opened"},
    blocked=base.BLOCKING_PREFIX,
    prepare=_prepare,
    finish=_finish,
)

LEEF = replace(
    CEF,
    name="LEEF log",
    lines=(Leef(),),
    own_names="src_packets dst_packets src_bytes dst_bytes",
    columns={
        **_HEADER,
        "end": "devTime",
        "time_format": "devTimeFormat",
        "duration": "duration|ElapsedTime",
        "src_ip": "src",
        "dst_ip": "dst",
        "src_port": "srcPort|spt",
        "dst_port": "dstPort|dpt|service",
        "protocol": "proto",
        "action": "action|act|disp",
        "src_flags": "tcp_flag",
        "session": "SessionID",
        "update_of": "loguid",
    },
)
