"""Summarise a scan's counts as one JSON object."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from nadscan import __version__
from nadscan.core.formatting import iso_time
from nadscan.incidents.allowlist import format_entries
from nadscan.incidents.severity import Severity
from nadscan.inputs.accounting import InputReport
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.state.memory import Recollection

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList

_FLOW_COUNTS = ("tunnel_flows", "flows_with_unknown_reply", "flows_with_unknown_size")


def summarise(result: ScanResult) -> dict[str, Any]:
    inputs, traffic, counts = result.inputs, result.traffic, result.counts
    return {
        "version": __version__,
        "model": result.model and result.model.name,
        "model_sha256": result.model and result.model.sha256,
        "start": iso_time(traffic.first_us) if traffic.flows else None,
        "end": iso_time(traffic.end_us) if traffic.flows else None,
        "packets": inputs.packets,
        "flows": result.size,
        **{name: traffic.counts[name] for name in _FLOW_COUNTS},
        "blind_spots": inputs.blind_spots,
        "assumed_years": sorted({year for one in inputs.reports for year in one.assumed_years}),
        "flows_ended_early": sum(report.ended_early for report in inputs.reports),
        "flagged_flows": counts.flagged_flows,
        "incidents": counts.reported.total(),
        "severities": _by_name(counts.reported),
        "below_min_severity": counts.below_minimum.total(),
        "not_selected": counts.not_selected,
        "not_new": counts.not_new,
        "suppressed": counts.suppressed.total(),
        "suppressed_severities": _by_name(counts.suppressed),
        "allowlist": _entries(result),
        "indicators": list(map(_list_summary, result.lists)),
        "state": result.recollection and _recollection(result.recollection),
        "skipped": dict(inputs.skipped),
        **result.drift.figures(),
        "live": result.lag and asdict(result.lag),
        "inputs": [_input_summary(report) for report in inputs.reports],
    }


def _list_summary(one: "IndicatorList") -> dict[str, Any]:
    unused = {"unused": one.unused.total, "unused_examples": one.unused.examples}
    return {"name": one.name, "entries": one.size} | unused


def _recollection(known: Recollection) -> dict[str, Any]:
    since, until = (None if one is None else iso_time(one) for one in known[1:])
    return {"contacts": len(known.contacts), "since": since, "forgotten_until": until}


def _by_name(counts: Counter[Severity]) -> dict[str, int]:
    return {severity.value: counts[severity] for severity in reversed(Severity)}


def idle_entries(result: ScanResult) -> dict[str, str]:
    """Describe the allowlist's "expired" and "unused" entries, with one text for each state."""
    by_state: dict[str, list[str]] = {}
    for entry, described in zip(result.site.allowlist, _entries(result), strict=True):
        if described["state"] != "used" and not entry.is_of_role:
            by_state.setdefault(described["state"], []).append(entry.label)
    return {state: format_entries(labels) for state, labels in sorted(by_state.items())}


def _entries(result: ScanResult) -> list[dict[str, Any]]:
    last_us, rows = result.traffic.last_start_us, []
    for index, entry in enumerate(result.site.allowlist):
        hits = result.counts.hits[index]
        state = "expired" if entry.has_expired(last_us) else "used" if hits else "unused"
        rows.append({"place": entry.location, "reason": entry.reason, "hits": hits, "state": state})
    return rows


def _input_summary(report: InputReport) -> dict[str, Any]:
    return {
        "name": report.name,
        "kind": report.kind,
        "passed_over": report.passed_over,
        "problems": report.problems,
        "damage": [
            {"reason": d.reason, "count": d.count, "first": report.describe_position(d)}
            for d in report.damages
        ],
    }


def render_summary(result: ScanResult, status: int, error: str | None) -> str:
    return json.dumps({**summarise(result), "exit_status": status, "error": error}) + "\n"
