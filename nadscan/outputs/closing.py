"""Write the lines at the end of a report: what was read, what was not, and what was found."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from nadscan.core.flow import SECOND_US, is_dated
from nadscan.core.formatting import format_duration, list_briefly, pluralise, to_datetime
from nadscan.core.names import MAX_NAMES
from nadscan.detectors import class_names
from nadscan.incidents.allowlist import MAX_ENTRIES_NAMED
from nadscan.incidents.zones import Direction
from nadscan.inputs.accounting import NAMES
from nadscan.outputs.summary import idle_entries, summarise
from nadscan.pipeline.result import Lag, ScanResult
from nadscan.pipeline.totals import TrafficTotals

_MAX_NAMED = 4
_HIDDEN = {
    "below_min_severity": "below --min-severity",
    "not_selected": "outside --since, --until or --host",
    "not_new": "reported before",
}


def closing_lines(result: ScanResult) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each line."""
    summary = summarise(result)
    yield from _incident_lines(result, summary)
    yield from _indicator_lines(result)
    if result.inputs.reports:
        yield from _input_lines(result, summary)
    if result.model and result.inputs.reports:
        yield "Model", f"{result.model.name} (finds {', '.join(class_names(result.model.model))})"
    if (
        result.traffic.flows
        and not result.lag
        and all(one.is_background for one in result.detected)
    ):
        yield "Next", "nadscan overview shows the largest, longest and rarest traffic"


def _indicator_lines(result: ScanResult) -> Iterator[tuple[str, str]]:
    for number, one in enumerate(result.lists):
        unused = f", and {one.unused.total:,} that could not be used" * bool(one.unused.total)
        yield "" if number else "Indicators", f"{one.size:,} in {one.name}{unused}"
    if result.lists and (reach := recollection_note(result)):
        yield "", reach
    if result.lists and len(result.inputs.names) >= MAX_NAMES:
        yield "", f"only the input's first {MAX_NAMES:,} names were matched"


def recollection_note(result: ScanResult) -> str | None:
    if not (known := result.recollection):
        return None
    if known.first_us is None:
        return "the state file remembers no earlier contacts yet"
    contacts = pluralise(len(known.contacts), "contact")
    note = f"also matched against {contacts} that the state file remembers"
    note += f", since {to_datetime(known.first_us):%Y-%m-%d}"
    if known.forgotten_until_us:
        until = to_datetime(known.forgotten_until_us)
        note += f"; it had to forget others, up to {until:%Y-%m-%d %H:%M}"
    return note


def _input_lines(result: ScanResult, summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    inputs, unit = result.inputs, result.unit
    read = [report for report in inputs.reports if report.used]
    read = read or inputs.reports  # A live scan may have seen nothing yet.
    kinds = ", ".join(dict.fromkeys(report.kind or "empty" for report in read))
    name = read[0].name if len(read) == 1 else pluralise(len(read), "file")
    packets = f"{pluralise(inputs.packets, 'packet')}, " if inputs.packets else ""
    yield "Read", f"{name} ({kinds}): {packets}{pluralise(summary['flows'], unit)}"
    if records := summary["skipped"].get(NAMES):
        yield "", f"also {pluralise(records, 'record')} of DNS, TLS, HTTP or other protocols"
    if result.traffic.flows:
        yield "Time", time_span(result.traffic)
        if not is_dated(result.traffic.first_us):
            yield "", "times in 1970 count from the start of a recording that has no dates"
    if years := " and ".join(map(str, summary["assumed_years"])):
        yield "", f"times without a year were taken to be in {years}"
    if inputs.passed_over:
        yield "Unread", inputs.passed_over
    yield from _caveats(result, summary)
    yield from (("Limited", text) for text in summary["blind_spots"])
    yield from _lacking(result)
    yield from _lag_lines(result.lag)
    yield from drift_notes(summary, unit)
    if inputs.problems:
        yield "Warning", f"{pluralise(len(inputs.problems), 'input')} could not be read in full"


def _incident_lines(result: ScanResult, summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    counts = ", ".join(f"{count:,} {name}" for name, count in summary["severities"].items())
    flagged = pluralise(summary["flagged_flows"], result.unit)
    found = f"{summary['incidents']:,} ({counts}) in {flagged}" if summary["incidents"] else "none"
    hidden = (f"{summary[key]:,} {why}" for key, why in _HIDDEN.items() if summary[key])
    yield "Incidents", "; ".join([found, *hidden])
    if result.lag and 0 < len(result.incidents) < summary["incidents"]:
        yield "", f"only the {len(result.incidents):,} most severe were kept for this report"
    yield from _allowlist_lines(result, summary)
    directions = Counter(incident.activity.direction for incident in result.incidents)
    if count := directions[Direction.UNKNOWN]:
        yield (
            "Direction",
            f"unknown for {pluralise(count, 'incident')}; give your addresses with --home-net",
        )
    if count := directions[Direction.EXTERNAL]:
        yield "Direction", f"neither side is within --home-net in {pluralise(count, 'incident')}"


def _lacking(result: ScanResult) -> Iterator[tuple[str, str]]:
    if not result.model or "beacon" not in class_names(result.model.model):
        return
    if not result.inputs.names:
        yield "Names", "none in the input, so most DNS tunnels go unseen, and some beacons"
    if not result.shows_messages:
        yield "Protocols", "no HTTP, TLS or SMB details, so most malware goes unseen"


def _lag_lines(lag: Lag | None) -> Iterator[tuple[str, str]]:
    if lag and lag.dropped_packets is not None:
        yield "Dropped", f"{pluralise(lag.dropped_packets, 'packet')}, by the kernel"
    if lag and lag.late_flows:
        yield "Late", f"{pluralise(lag.late_flows, 'flow')}, scored after the flows that followed"
    if lag and lag.hurried_flows:
        yield "Crowded", f"{pluralise(lag.hurried_flows, 'flow')} scored before --lateness was up"
    if lag and lag.shortest_look_back_s is not None:
        kept = format_duration(lag.shortest_look_back_s)
        yield "Crowded", f"at times only the last {kept} was kept, for the flow model and floods"


def _allowlist_lines(result: ScanResult, summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if summary["allowlist"]:
        severities = summary["suppressed_severities"]
        counts = ", ".join(f"{count:,} {name}" for name, count in severities.items() if count)
        suppressed = f"{pluralise(summary['suppressed'], 'incident')} suppressed"
        yield "Allowlist", f"{suppressed} ({counts})" if counts else suppressed
    used = [entry for entry in summary["allowlist"] if entry["hits"]]
    used.sort(key=lambda entry: -entry["hits"])
    for entry in used[:MAX_ENTRIES_NAMED]:
        yield "", f"{pluralise(entry['hits'], 'flow')}: {entry['place']} ({entry['reason']})"
    if rest := [entry["hits"] for entry in used[MAX_ENTRIES_NAMED:]]:
        yield "", f"{pluralise(sum(rest), 'flow')}: {pluralise(len(rest), 'other')}"
    for state, entries in idle_entries(result).items():
        yield "", f"{state}: {entries}"


def time_span(traffic: TrafficTotals) -> str:
    first_us, last_us = traffic.first_us, traffic.end_us
    first, last = to_datetime(first_us), to_datetime(last_us)
    until = f"{last:%H:%M:%S}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M:%S}"
    length = format_duration((last_us - first_us) / SECOND_US)
    return f"{first:%Y-%m-%d %H:%M:%S} to {until} UTC ({length})"


def _caveats(result: ScanResult, summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if skipped := [
        f"{why}: {count:,}" for why, count in summary["skipped"].items() if why != NAMES
    ]:
        yield "Skipped", "; ".join(skipped)
    if summary["tunnel_flows"]:
        yield (
            "Tunnels",
            f"{pluralise(summary['tunnel_flows'], 'flow')} whose inner traffic was not read",
        )
    if count := summary["flows_ended_early"]:
        yield "Crowded", f"{pluralise(count, 'flow')} ended early, as too many were open at once"
    if result.traffic.mostly_lacks("reply"):
        yield "Limited", "most flows show no state or reply, so expect more misses and false alarms"
    elif result.traffic.mostly_lacks("size"):
        yield "Limited", "most flows show no sizes, so logins and guesses look alike"


def drift_notes(figures: Mapping[str, Any], unit: str) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each note on drift. `figures` is from `Drift.figures`."""
    if lacking := figures["lacking_features"]:
        yield "Lacking", f"{list_briefly(lacking, _MAX_NAMED)}, so the model's second fit was used"
    if assumed := figures["assumed_features"]:
        yield "Assumed", f"normal values for the unknown {list_briefly(assumed, _MAX_NAMED)}"
    if figures["far_outside_training"]:
        yield "Caution", drift_warning(figures, unit)


def drift_warning(figures: Mapping[str, Any], unit: str) -> str:
    return (
        f"{figures['unfamiliar_share']:.0%} of the {unit}s lie far outside what this model learnt "
        "from, so its verdicts are unreliable"
    )
