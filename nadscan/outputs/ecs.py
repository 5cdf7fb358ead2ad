"""Incidents as JSON Lines in the Elastic Common Schema."""

import json
from typing import Any

from nadscan import __version__
from nadscan.addresses import address_text
from nadscan.features.meanings import in_words
from nadscan.flow import ICMPV6, NO_PROTOCOL, PROTOCOL_NAMES
from nadscan.incidents.incident import Incident
from nadscan.incidents.rows import RowIncident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.model.reasons import Reason
from nadscan.outputs.follow_up import wireshark_filter, zeek_uids
from nadscan.outputs.parties import common_network, only_address, party
from nadscan.scan import ScanResult
from nadscan.words import iso_time

ECS_VERSION = "9.4.0"

# The only numbers that Elastic's rule for external alerts maps to its own severities.
_SEVERITIES = {Severity.LOW: 21, Severity.MEDIUM: 47, Severity.HIGH: 73, Severity.CRITICAL: 99}
_TRANSPORTS = PROTOCOL_NAMES | {ICMPV6: "ipv6-icmp"}
_SAMPLE_SIZE = 20


def render_ecs(result: ScanResult) -> str:
    with_uids = zip(result.incidents, zeek_uids(result.incidents, result.reading.uids), strict=True)
    events = [_event(incident, uids, result.model_name) for incident, uids in with_uids]
    events += [_row_event(incident, result.model_name) for incident in result.row_incidents]
    return "".join(json.dumps(_without_gaps(one), separators=(",", ":")) + "\n" for one in events)


def _alert(
    incident: Incident | RowIncident, model_name: str, time_us: int, about: str, **times: object
) -> dict[str, Any]:
    return {
        "@timestamp": iso_time(time_us),
        "ecs": {"version": ECS_VERSION},
        "message": f"{incident.class_name} {about}: {incident.evidence}",
        "event": {
            "kind": "alert",
            "category": ["network", "intrusion_detection"],
            "type": ["info"],
            "id": incident.id,
            "module": "nadscan",
            "dataset": "nadscan.incident",
            **times,
            "severity": _SEVERITIES[incident.severity],
        },
        "rule": {"id": incident.class_name, "name": incident.class_name, "ruleset": model_name},
        "observer": {"product": "nadscan", "type": "ids", "version": __version__},
    }


def _verdict(incident: Incident | RowIncident, score: float, flows: int) -> dict[str, Any]:
    return {
        "severity": incident.severity.value,
        "score": round(score, 4),
        "evidence": incident.evidence,
        "flows": flows,
    }


def _row_event(incident: RowIncident, model_name: str) -> dict[str, Any]:
    about = f"on the service {incident.service or 'unknown'}"
    return _alert(incident, model_name, incident.time_us, about) | {
        "log": {"file": {"path": incident.file}},
        "nadscan": {
            **_verdict(incident, incident.score, len(incident.rows)),
            "service": incident.service,
            "rows": incident.rows.tolist(),
        },
    }


def _event(incident: Incident, uids: list[str], model_name: str) -> dict[str, Any]:
    activity = incident.activity
    sources, targets, ports = (activity.tallies[name] for name in ("sources", "targets", "ports"))
    protocol, *other_protocols = activity.tallies["protocols"].values.tolist()
    network = {"transport": _TRANSPORTS.get(protocol), "iana_number": str(protocol)}
    has_one_port = len(ports) == 1 and not other_protocols
    alert = _alert(
        incident,
        model_name,
        activity.first_us,
        f"from {party(sources)} to {party(targets)}",
        start=iso_time(activity.first_us),
        end=iso_time(activity.last_us),
        duration=min((activity.last_us - activity.first_us) * 1000, 2**63 - 1),
    )
    return alert | {
        "source": {"ip": only_address(sources)},
        "destination": {
            "ip": only_address(targets),
            "port": int(ports.values[0]) if has_one_port else None,
        },
        "network": {
            **({} if other_protocols or protocol == NO_PROTOCOL else network),
            "direction": activity.direction.value,
        },
        "nadscan": {
            **_verdict(incident, activity.score, activity.count("flows")),
            "sources": _addresses(sources),
            "destinations": _addresses(targets),
            "ports": {
                "count": len(ports),
                "open": activity.tallies["open_ports"].values[:_SAMPLE_SIZE].tolist() or None,
            },
            "reasons": list(map(_reason, incident.reasons)) or None,
            "wireshark_filter": wireshark_filter(incident),
            "zeek_uids": uids or None,
        },
    }


def _reason(reason: Reason) -> dict[str, Any]:
    return {
        "feature": reason.feature,
        "value": round(reason.value, 4),
        "weight": round(reason.weight, 2),
        "text": in_words(reason.feature, reason.value),
    }


def _addresses(tally: Tally) -> dict[str, Any]:
    sample = [address_text(address.tobytes()) for address in tally.commonest(_SAMPLE_SIZE)]
    return {"count": len(tally), "network": common_network(tally), "sample": sample}


def _without_gaps(fields: dict[str, Any]) -> dict[str, Any]:
    """What is unknown is left out, never filled with a placeholder."""
    pruned = {k: _without_gaps(v) if isinstance(v, dict) else v for k, v in fields.items()}
    return {name: value for name, value in pruned.items() if value not in (None, {})}
