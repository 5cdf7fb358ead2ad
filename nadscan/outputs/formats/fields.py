"""Declare each field of an alert once, with its name in every format that has it.

To add a field, set it on `Incident`, pass it on in `Alert`, and give it a line here.
"""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from nadscan import __version__
from nadscan.core.formatting import iso_datetime
from nadscan.core.protocols import ICMPV6, PROTOCOL_NAMES
from nadscan.incidents.endpoints import Role
from nadscan.incidents.incident import Reason
from nadscan.incidents.severity import Severity
from nadscan.inputs.owners import Owner
from nadscan.outputs.alert import Alert

# Elastic's rule for external alerts maps only these numbers to its own severities.
_ECS_SEVERITIES = dict(zip(Severity, (21, 47, 73, 99), strict=True))
_TRANSPORTS = PROTOCOL_NAMES | {ICMPV6: "ipv6-icmp"}
_MAX_ROWS = 300
INTEGER, TIME = "Int64", "datetime64[us, UTC]"


class Field(NamedTuple):
    source: str | Callable[[Alert], object]  # An attribute of `Alert`, or a function of it.
    ecs: str = ""
    csv: str = ""
    eve: str = ""  # In `alert.metadata`.
    cef: str = ""  # The key, and after a space the label of a custom field.
    html: str = ""  # The label of a value to copy.
    dtype: str = "string"  # In a pandas frame.

    @property
    def value(self) -> Callable[[Alert], Any]:
        return attrgetter(self.source) if isinstance(self.source, str) else self.source


def _attacker(alert: Alert) -> str | None:
    return alert.source.ip or alert.source.network if alert.source.role is Role.ATTACKER else None


def _duration_ns(alert: Alert) -> int | None:
    if not alert.end:
        return None
    return min((alert.end - alert.start) // timedelta(microseconds=1) * 1000, 2**63 - 1)


def _threat(alert: Alert) -> dict[str, Any] | None:
    if not alert.technique:
        return None
    tactic, technique, narrower = (
        {"id": [one.id], "name": [one.name], "reference": [one.reference]} if one else {}
        for one in alert.technique
    )
    technique_and_subtechnique = technique | {"subtechnique": narrower}
    return {"framework": "MITRE ATT&CK", "tactic": tactic, "technique": technique_and_subtechnique}


def _owner(owner: Owner | None) -> dict[str, Any] | None:
    return owner and {"number": owner.number, "organization": {"name": owner.name}}


def _distinct(values: Iterable[object]) -> list[object]:
    return list(dict.fromkeys(filter(None, values)))


def _reasons(alert: Alert) -> dict[str, Any]:
    """Wazuh cannot decode an array of objects, so each part of a reason is a list."""
    return dict(zip(Reason._fields, zip(*alert.reasons, strict=True), strict=False))


# Scripts rely on the order of the CSV columns, so a new one goes last.
FIELDS = (
    Field("timestamp", "@timestamp", cef="rt"),
    Field("message", "message", eve="nadscan_message", cef="msg"),
    Field("start", csv="start", dtype=TIME),
    Field("end", csv="end", dtype=TIME),
    Field(lambda a: a.span and a.span[0], "event.start", cef="start"),
    Field(lambda a: a.span and a.span[1], "event.end", cef="end"),
    Field(_duration_ns, "event.duration"),
    Field("offset_s", "nadscan.offset_s"),
    Field("severity.value", "nadscan.severity", "severity", "nadscan_severity"),
    Field(lambda a: _ECS_SEVERITIES[a.severity], "event.severity"),
    Field("class_name", "rule.id", "class"),
    Field("class_name", "rule.name"),
    Field(lambda a: a.model.name if a.is_by_model else "rules", "rule.ruleset"),
    Field(lambda a: a.model.sha256[:12] if a.is_by_model else __version__, "rule.version"),
    Field(_attacker, csv="source"),
    Field("source.ip", "source.ip", cef="src"),
    Field("source_port", "source.port", cef="spt"),
    Field("source.name", "source.domain", cef="shost"),
    Field("source.mac", cef="smac"),
    Field(lambda a: a.source.mac and a.source.mac.upper().replace(":", "-"), "source.mac"),
    Field(lambda a: _owner(a.source.owner), "source.as"),
    Field(
        lambda a: a.source.total or None,
        "nadscan.sources.count",
        "sources",
        "nadscan_sources",
        dtype=INTEGER,
    ),
    Field("source.role", "nadscan.sources.role", eve="nadscan_source_role"),
    Field("source.label", cef="cs1 Sources"),
    Field(lambda a: a.destination.ip or a.destination.network, csv="destination"),
    Field("destination.ip", "destination.ip", cef="dst"),
    Field(lambda a: _owner(a.destination.owner), "destination.as"),
    Field(
        lambda a: a.destination.total or None,
        "nadscan.destinations.count",
        "destinations",
        "nadscan_destinations",
        dtype=INTEGER,
    ),
    Field("destination.label", cef="cs2 Destinations"),
    Field(lambda a: a.source.is_estimate or None, "nadscan.sources.is_estimate"),
    Field(lambda a: a.destination.is_estimate or None, "nadscan.destinations.is_estimate"),
    Field("source.network", "nadscan.sources.network"),
    Field("destination.network", "nadscan.destinations.network"),
    Field("source.sample", "nadscan.sources.sample"),
    Field("destination.sample", "nadscan.destinations.sample"),
    Field(lambda a: _distinct(a.source.sample + a.destination.sample), "related.ip"),
    Field("names", "related.hosts"),
    Field("protocol", csv="protocol"),
    Field(lambda a: a.protocol and a.protocol.upper(), cef="proto"),
    Field(lambda a: a.protocol and _TRANSPORTS.get(a.protocol_number or 0), "network.transport"),
    Field(lambda a: a.protocol and str(a.protocol_number), "network.iana_number"),
    Field("port", "destination.port", "port", cef="dpt", dtype=INTEGER),
    Field("ports", "nadscan.ports.count", "ports", dtype=INTEGER),
    Field("open_ports", "nadscan.ports.open"),
    Field("direction", "network.direction", "direction", "nadscan_direction"),
    Field(lambda a: {"inbound": 0, "outbound": 1}.get(a.direction or ""), cef="deviceDirection"),
    Field("flows", "nadscan.flows", "flows", "nadscan_flows", "cnt", dtype=INTEGER),
    Field("evidence", "nadscan.evidence", "evidence"),
    Field(lambda a: "; ".join(reason.text for reason in a.reasons) or None, csv="why"),
    Field(_reasons, "nadscan.reasons"),
    Field(
        "risk_score",
        "event.risk_score",
        "risk_score",
        "nadscan_risk_score",
        "cn1 Risk Score",
        dtype=INTEGER,
    ),
    Field("score", "nadscan.score", "score", dtype="float64"),
    Field(_threat, "threat"),
    Field(lambda a: a.technique and a.technique.tactic.id, eve="mitre_tactic_id"),
    Field("technique_id", csv="technique", eve="mitre_technique_id", cef="cs3 ATT&CK Technique"),
    Field("community_id", "network.community_id", "community_id", cef="cs4 Community ID"),
    Field(lambda a: _distinct(flow.community_id for flow in a.top_flows), "nadscan.community_ids"),
    Field("wireshark_filter", "nadscan.wireshark_filter", "wireshark_filter", html="Wireshark"),
    Field("zeek_uids", "nadscan.zeek_uids", "zeek_uids", html="Zeek"),
    Field("file", "log.file.path", "file", cef="filePath"),
    Field("service", "nadscan.service", "service"),
    Field(lambda a: a.service and a.service[:31], cef="app"),
    Field("rows", csv="rows"),
    Field(lambda a: a.rows[:_MAX_ROWS], "nadscan.rows"),
    Field(lambda a: a.model._asdict(), "nadscan.model"),
    Field("model.name", csv="model", eve="nadscan_model", cef="cs5 Model"),
    Field("model.sha256", eve="nadscan_model_sha256", cef="cs6 Model SHA-256"),
    Field("id", "event.id", "id", "nadscan_id", "externalId", html="Id"),
    Field("action", "event.action", cef="act"),
    Field(lambda a: a.revision or None, "event.sequence"),
    Field("revision", csv="revision", eve="nadscan_revision", cef="cn2 Revision", dtype=INTEGER),
    Field("is_repeat", eve="nadscan_repeat"),
    Field("is_withdrawn", csv="withdrawn", eve="nadscan_withdrawn", dtype="bool"),
    Field("domain", "destination.domain", "domain", "nadscan_domain", "dhost"),
    Field("status", "nadscan.status", "status", "nadscan_status", "flexString1 Status"),
    Field(
        "first_seen",
        "nadscan.first_seen",
        "first_seen",
        "nadscan_first_seen",
        "deviceCustomDate1 First Seen",
        dtype=TIME,
    ),
)


def values_for(form: str, alert: Alert) -> dict[str, Any]:
    """Return the fields that a format has, under its names for them."""
    return {name: value(alert) for name, value in _getters(form)}


@cache
def _getters(form: str) -> list[tuple[str, Callable[[Alert], Any]]]:
    return [(name, field.value) for field in FIELDS if (name := getattr(field, form))]


def as_text(value: object) -> str:
    if isinstance(value, datetime):
        return iso_datetime(value)
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
