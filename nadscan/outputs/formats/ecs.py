"""Write an alert as JSON in the Elastic Common Schema, with no arrays of objects, for Wazuh."""

from datetime import timedelta
from typing import Any

from nadscan import __version__
from nadscan.core.formatting import iso_datetime
from nadscan.core.protocols import ICMPV6, PROTOCOL_NAMES
from nadscan.incidents.incident import Reason
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import Technique, Term
from nadscan.outputs.alert import Alert, Hosts
from nadscan.outputs.formats import json_line

ECS_VERSION = "9.4.0"

# Elastic's rule for external alerts maps only these numbers to its own severities.
_SEVERITIES = {Severity.LOW: 21, Severity.MEDIUM: 47, Severity.HIGH: 73, Severity.CRITICAL: 99}
_TRANSPORTS = PROTOCOL_NAMES | {ICMPV6: "ipv6-icmp"}
_MAX_ROWS = 300


def ecs_line(alert: Alert) -> str:
    related = (*alert.source.sample, *alert.destination.sample)
    return json_line(
        {
            "@timestamp": iso_datetime(alert.timestamp),
            "ecs": {"version": ECS_VERSION},
            "message": alert.message,
            "event": _event(alert),
            "rule": {
                "id": alert.class_name,
                "name": alert.class_name,
                "ruleset": alert.model.name if alert.is_by_model else "rules",
                "version": alert.model.sha256[:12] if alert.is_by_model else __version__,
            },
            "observer": {"product": "nadscan", "type": "ids", "version": __version__},
            "source": _endpoint(alert.source, alert.source_port, alert.source.name),
            "destination": _endpoint(alert.destination, alert.port, alert.domain),
            "network": _network(alert),
            "related": {"ip": list(dict.fromkeys(related)), "hosts": alert.names},
            "threat": alert.technique and _threat(alert.technique),
            "log": {"file": {"path": alert.file}},
            "nadscan": _custom_fields(alert),
        }
    )


def _endpoint(hosts: Hosts, port: int | None, name: str | None) -> dict[str, Any]:
    owner = hosts.owner and {
        "number": hosts.owner.number,
        "organization": {"name": hosts.owner.name},
    }
    mac = hosts.mac and hosts.mac.upper().replace(":", "-")
    return {"ip": hosts.ip, "port": port, "domain": name, "mac": mac, "as": owner}


def _event(alert: Alert) -> dict[str, Any]:
    return {
        "kind": "alert",
        "category": ["network", "intrusion_detection"],
        "type": ["info"],
        "id": alert.id,
        "module": "nadscan",
        "dataset": "nadscan.incident",
        **_times(alert),
        "severity": _SEVERITIES[alert.severity],
        "risk_score": alert.risk_score,
        "action": alert.action,
        "sequence": alert.revision or None,
    }


def _times(alert: Alert) -> dict[str, Any]:
    if not alert.end:
        return {}
    duration_ns = min((alert.end - alert.start) // timedelta(microseconds=1) * 1000, 2**63 - 1)
    start, end = map(iso_datetime, alert.span) if alert.span else (None, None)
    return {"start": start, "end": end, "duration": duration_ns}


def _network(alert: Alert) -> dict[str, Any]:
    number = alert.protocol_number
    return {
        "transport": None if number is None else _TRANSPORTS.get(number),
        "iana_number": None if number is None else str(number),
        "direction": alert.direction,
        "community_id": alert.community_id,
    }


def _threat(technique: Technique) -> dict[str, Any]:
    subtechnique = technique.subtechnique and _term(technique.subtechnique)
    return {
        "framework": "MITRE ATT&CK",
        "tactic": _term(technique.tactic),
        "technique": _term(technique.technique) | {"subtechnique": subtechnique},
    }


def _term(term: Term) -> dict[str, Any]:
    return {"id": [term.id], "name": [term.name], "reference": [term.reference]}


def _custom_fields(alert: Alert) -> dict[str, Any]:
    community_ids = (flow.community_id for flow in alert.top_flows if flow.community_id)
    return {
        "severity": alert.severity.value,
        "score": alert.score,
        "evidence": alert.evidence,
        "flows": alert.flows,
        "status": alert.status,
        "first_seen": alert.first_seen and iso_datetime(alert.first_seen),
        "offset_s": alert.offset_s,
        "sources": _hosts(alert.source),
        "destinations": _hosts(alert.destination),
        "ports": {"count": alert.ports, "open": alert.open_ports},
        "reasons": dict(zip(Reason._fields, zip(*alert.reasons, strict=True), strict=False)),
        "wireshark_filter": alert.wireshark_filter,
        "zeek_uids": alert.zeek_uids,
        "community_ids": list(dict.fromkeys(community_ids)),
        "service": alert.service,
        "rows": alert.rows[:_MAX_ROWS],
        "model": alert.model._asdict(),
    }


def _hosts(hosts: Hosts) -> dict[str, Any]:
    return {
        "count": hosts.total or None,
        "is_estimate": hosts.is_estimate or None,
        "role": hosts.role,
        "network": hosts.network,
        "sample": hosts.sample,
    }
