"""A scan's counts, as one JSON object."""

import json
from collections import Counter
from typing import Any

import numpy as np

from nadscan import __version__
from nadscan.features.traits import is_tunnel
from nadscan.flow import NO_TIME, Flows, State
from nadscan.incidents.activity import ends_us
from nadscan.incidents.severity import Severity
from nadscan.inputs.report import InputReport
from nadscan.scan import ScanResult
from nadscan.words import iso_time


def summarise(result: ScanResult) -> dict[str, Any]:
    reading, flows = result.reading, result.reading.flows
    severities = Counter(result.severities)
    flagged = [incident.activity.count("flows") for incident in result.incidents]
    flagged += [len(incident.rows) for incident in result.row_incidents]
    return {
        "version": __version__,
        "model": result.model_name,
        "start": iso_time(flows["start_us"][0]) if len(flows) else None,
        "end": iso_time(ends_us(flows).max()) if len(flows) else None,
        "packets": reading.packets,
        "flows": reading.size,
        "tunnel_flows": int(np.sum(is_tunnel(flows))),
        "flows_with_unknown_reply": _count_without_replies(flows),
        "flagged_flows": sum(flagged),
        "incidents": severities.total(),
        "severities": _by_name(severities),
        "suppressed": result.outcome.suppressed.total(),
        "suppressed_severities": _by_name(result.outcome.suppressed),
        "allowlist": _entries(result),
        "skipped": dict(reading.skipped.most_common()),
        **result.drift.figures(),
        "inputs": [_described(report) for report in reading.reports],
    }


def _by_name(counts: Counter[Severity]) -> dict[str, int]:
    return {severity.value: counts[severity] for severity in reversed(Severity)}


def idle_entries(result: ScanResult) -> dict[str, str]:
    """The allowlist's entries that are "expired" and those that are "unused", in words."""
    found: dict[str, list[str]] = {}
    for entry in _entries(result):
        if entry["state"] != "used":
            found.setdefault(entry["state"], []).append(f"{entry['place']} ({entry['reason']})")
    return {state: "; ".join(names) for state, names in sorted(found.items())}


def _entries(result: ScanResult) -> list[dict[str, Any]]:
    last_us, described = result.reading.flows["start_us"][-1:].max(initial=NO_TIME), []
    for number, entry in enumerate(result.site.allowlist):
        hits = result.outcome.hits[number]
        has_expired = entry.expires_us is not None and entry.expires_us <= last_us
        state = "expired" if has_expired else "used" if hits else "unused"
        described.append(
            {"place": entry.place, "reason": entry.reason, "hits": hits, "state": state}
        )
    return described


def _described(report: InputReport) -> dict[str, Any]:
    return {
        "name": report.name,
        "kind": report.kind,
        "passed_over": report.passed_over,
        "problems": report.problems,
        "damage": [
            {"reason": damage.reason, "count": damage.count, "first": report.place_of(damage)}
            for damage in report.damage.values()
        ],
    }


def render_summary(result: ScanResult, status: int, error: str | None) -> str:
    return json.dumps({**summarise(result), "exit_status": status, "error": error}) + "\n"


def _count_without_replies(flows: Flows) -> int:
    unknown = np.isnan(flows["dst_packets"]) & np.isnan(flows["dst_bytes"])
    return int(np.sum(unknown & (flows["state"] == State.UNKNOWN)))
