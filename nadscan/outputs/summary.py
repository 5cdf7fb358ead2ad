"""A scan's counts, as one JSON object."""

import json
from collections import Counter
from typing import Any

import numpy as np

from nadscan import __version__
from nadscan.flow import UDP, Flows
from nadscan.incidents.activity import ends_us
from nadscan.incidents.severity import Severity
from nadscan.scan import ScanResult
from nadscan.words import iso_time

_TUNNEL_PROTOCOLS = (4, 41, 47)  # IPv4 and IPv6 in IP, and GRE.
_TUNNEL_PORTS = (2152, 4789, 6081)  # GTP, VXLAN and Geneve.


def summarise(result: ScanResult) -> dict[str, Any]:
    reading, flows = result.reading, result.reading.flows
    severities = Counter(incident.severity for incident in result.incidents)
    return {
        "version": __version__,
        "model": result.model_name,
        "start": iso_time(flows["start_us"][0]) if len(flows) else None,
        "end": iso_time(ends_us(flows).max()) if len(flows) else None,
        "packets": reading.packets,
        "flows": len(flows),
        "tunnel_flows": _count_tunnels(flows),
        "flagged_flows": sum(incident.activity.count("flows") for incident in result.incidents),
        "incidents": len(result.incidents),
        "severities": {severity.value: severities[severity] for severity in reversed(Severity)},
        "suppressed": 0,  # Nothing can suppress an incident yet; the key is part of the format.
        "skipped": dict(reading.skipped.most_common()),
        "inputs": [
            {"name": report.name, "kind": report.kind, "problems": report.problems}
            for report in reading.reports
        ],
    }


def render_summary(result: ScanResult, status: int, error: str | None) -> str:
    return json.dumps({**summarise(result), "exit_status": status, "error": error}) + "\n"


def _count_tunnels(flows: Flows) -> int:
    """Tunnels are not opened, so whatever happened inside these flows went unseen."""
    over_udp = (flows["protocol"] == UDP) & np.isin(flows["dst_port"], _TUNNEL_PORTS)
    return int(np.sum(over_udp | np.isin(flows["protocol"], _TUNNEL_PROTOCOLS)))
