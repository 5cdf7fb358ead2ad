"""Render the terminal report: the verdict, the incidents by importance, and what was read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from rich.text import Text

from nadscan.core.addresses import UNSPECIFIED
from nadscan.core.formatting import pluralise, printable, to_datetime
from nadscan.incidents.endpoints import describe_hosts, describe_sources
from nadscan.incidents.hosts import describe_machine, hosts_at_risk, risks
from nadscan.incidents.incident import Incident, Status, union_of
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import Direction
from nadscan.outputs.alert import top_flows
from nadscan.outputs.chart import build_chart
from nadscan.outputs.closing import closing_lines
from nadscan.outputs.options import TableOptions
from nadscan.outputs.terminal.entries import listed_groups, singles
from nadscan.outputs.terminal.text import GAP, to_string, wrapped
from nadscan.outputs.verdict import verdict_on
from nadscan.outputs.wireshark import wireshark_filter
from nadscan.pipeline.result import ScanResult

_STYLES = {
    Severity.CRITICAL: "bold reverse red",
    Severity.HIGH: "bold red",
    Severity.MEDIUM: "yellow",
    Severity.LOW: "cyan",
}
_INDENT, _LABEL_WIDTH = " " * 4, 11
_FILTER = "Wireshark: "
_MAX_SERVICE = 30
_ID_DIGITS, _UIDS_SHOWN = 8, 2
_HEIGHTS = " ▁▂▃▄▅▆▇█"
_MIN_COLUMNS, _MAX_COLUMNS = 5, 80


def render_table(result: ScanResult, options: TableOptions) -> str:
    verdict = verdict_on(result)
    opening = Text("\n".join(wrapped(str(verdict), options.width)))
    opening.stylize("bold", 0, len(verdict.headline))
    lines = [opening]
    if result.incidents:
        lines += [Text(), *incident_lines(result, options)]
    if result.row_incidents:
        lines += [Text(), *_row_incident_lines(result, options)]
    return to_string([*lines, Text()], options) + render_closing(result, options)


def render_closing(result: ScanResult, options: TableOptions) -> str:
    return to_string(labelled_lines(closing_lines(result), result, options), options)


def render_update(incident: Incident, options: TableOptions) -> str:
    """Render one entry of a live scan. It is not in columns, as later widths are unknown."""
    cells = _cells([incident], "%b %d %H:%M:%S")
    state = "withdrawn" if incident.is_withdrawn else "updated" if incident.revision else "new"
    rest = f"{cells['Class']}  {cells['Source']} -> {cells['Target']}  from {cells['Start']}"
    severity = cells["Severity"].ljust(8), _STYLES[incident.severity]
    head = Text.assemble(severity, f"  {rest} ({state})")
    footnotes = () if incident.revision else _footnotes(incident, options)
    details = _indented_lines([incident.full_evidence], footnotes, options.width)
    return to_string([head, *details], options)


def labelled_lines(
    texts: Iterable[tuple[str, str]], result: ScanResult, options: TableOptions
) -> list[Text]:
    """Add the result's timeline below the line on its incidents."""
    width = options.width - _LABEL_WIDTH
    parts = [(label, wrapped(text, width)) for label, text in texts]
    if sparkline := _sparkline(result, width):
        *drawn, legend = sparkline
        below = [label for label, _ in parts].index("Incidents") + 1
        below += len(list(takewhile(lambda part: not part[0], parts[below:])))
        parts.insert(below, ("Timeline", drawn + wrapped(legend, width)))
    return [
        Text.assemble((("" if index else label).ljust(_LABEL_WIDTH), "bold"), line)
        for label, lines in parts
        for index, line in enumerate(lines)
    ]


class _Entry(NamedTuple):
    cells: dict[str, str]
    details: list[str]
    footnotes: Iterable[str]
    heading: str = ""


def incident_lines(
    result: ScanResult, options: TableOptions, in_order_of_time: bool = False
) -> Iterator[Text]:
    """Own hosts at risk come first, each with its incidents in order of time."""
    groups = listed_groups(result.incidents, options.top)
    starts_us = [group[0].activity.first_us for group in groups]
    starts_us += (
        [result.traffic.first_us, result.traffic.last_start_us] if result.traffic.flows else []
    )
    is_one_day = result.traffic.flows and len({to_datetime(one).date() for one in starts_us}) == 1
    time_format, risk = "%H:%M:%S" if is_one_day else "%b %d %H:%M", risks(result.incidents)
    hosts = [] if in_order_of_time else hosts_at_risk(singles(groups))
    sections: dict[bytes | None, list[list[Incident]]] = {key: [] for key in (*hosts, None)}
    for group in groups:
        sections.get(group[0].host_key, sections[None]).append(group)
    entries = []
    for host, own in sections.items():
        own.sort(key=lambda group: group[0].activity.first_us * bool(host or in_order_of_time))
        heading = _heading(own, risk[host]) if host else "Other incidents" * bool(hosts)
        for number, group in enumerate(own):
            first = group[0]
            evidence = first.evidence if host or in_order_of_time else first.full_evidence
            evidence = _group_evidence(group) if group[1:] else evidence
            notes = () if group[1:] else _footnotes(first, options)
            entries.append(
                _Entry(_cells(group, time_format), [evidence], notes, heading * (not number))
            )
    # Addresses that would not fit in columns get lines of their own, rather than being cut.
    widths = _widths(entries)
    if sum(widths.values()) + len(GAP) * (len(widths) - 1) > options.width:
        for cells, lines, *_ in entries:
            lines.insert(0, f"{cells.pop('Source')} -> {cells.pop('Target')}")
    return _listing(entries, len(result.incidents) - sum(map(len, groups)), options.width)


def _heading(groups: Sequence[Sequence[Incident]], risk: float) -> str:
    return f"Host {describe_machine([group[0] for group in groups])}: risk {risk:.2f}"


def _row_incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    has_services, entries = any(one.service for one in result.row_incidents), []
    for one in result.row_incidents[: options.top or None]:
        cells = {"Severity": one.severity.value, "Class": printable(one.class_name)}
        if has_services:
            cells["Service"] = printable(one.service or "unknown")[:_MAX_SERVICE]
        evidence = f"{one.file}: {one.evidence}" if result.inputs.reports[1:] else one.evidence
        entries.append(_Entry(cells | {"Rows": f"{len(one.rows):,}"}, [evidence], []))
    return _listing(entries, len(result.row_incidents) - len(entries), options.width)


def _widths(entries: list[_Entry]) -> dict[str, int]:
    return {
        name: max(len(name), *(len(e.cells[name]) for e in entries)) for name in entries[0].cells
    }


def _listing(entries: list[_Entry], hidden: int, width: int) -> Iterator[Text]:
    *text_columns, (count, count_width) = _widths(entries).items()

    def aligned(cells: dict[str, str]) -> str:
        left = (cells[name].ljust(size) for name, size in text_columns)
        return GAP.join([*left, cells[count].rjust(count_width)])

    yield Text(aligned({name: name for name in entries[0].cells}), "bold")
    for cells, details, footnotes, heading in entries:
        if heading:
            yield from (Text(line, "bold") for line in ["", *wrapped(heading, width)])
        line = Text(aligned(cells))
        line.stylize(_STYLES[Severity(cells["Severity"])], 0, len(cells["Severity"]))
        yield line
        yield from _indented_lines(details, footnotes, width)
    if hidden:
        yield Text(f"\n{pluralise(hidden, 'more incident')}; --top 0 lists them all.")


def _indented_lines(details: Iterable[str], footnotes: Iterable[str], width: int) -> Iterator[Text]:
    for texts, style in ((details, ""), (footnotes, "dim")):
        for text in texts:
            # A filter stays on one line, so that it can be copied.
            parts = [_INDENT + text] if text.startswith(_FILTER) else wrapped(text, width, _INDENT)
            yield from (Text(part, style) for part in parts)


def _cells(group: list[Incident], time_format: str) -> dict[str, str]:
    first = group[0]
    source, target = describe_sources(first.activity, first.source_role), first.target_label
    if group[1:]:
        targets = union_of(group, "targets").without(UNSPECIFIED)
        source = describe_hosts(union_of(group, "sources"), first.source_role)
        target = describe_hosts(targets) if targets else "several"
    return {
        "Severity": first.severity.value,
        "Class": printable(first.class_name),
        "Source": source,
        "Target": target,
        "Start": to_datetime(min(i.activity.first_us for i in group)).strftime(time_format),
        "Flows": f"{sum(incident.flows for incident in group):,}",
    }


def _footnotes(incident: Incident, options: TableOptions) -> Iterator[str]:
    if incident.reasons:
        yield "why: " + "; ".join(reason.text for reason in incident.reasons)
    direction = incident.activity.direction
    label = "" if direction is Direction.UNKNOWN else f", {direction}"
    if incident.status and incident.first_seen_us is not None:
        since = f" (first seen {to_datetime(incident.first_seen_us):%Y-%m-%d %H:%M})"
        label += f", {incident.status}{since * (incident.status is not Status.NEW)}"
    uids = f"; Zeek: {' '.join(incident.uids[:_UIDS_SHOWN])}" * bool(incident.uids)
    yield f"id {incident.id[:_ID_DIGITS]}{label}{uids}"
    if not uids:
        yield _FILTER + wireshark_filter(incident)
    for flow in top_flows(incident.activity) if options.show_flows else ():
        state = f" {flow.state}" if flow.state else ""
        what = f"{flow.protocol} {flow.endpoints}{state}"
        yield f"{flow.start:%H:%M:%S} {what} score={flow.score:.2f}"


def _group_evidence(group: Sequence[Incident]) -> str:
    direction = group[0].activity.direction
    label = "" if direction is Direction.UNKNOWN else f"{direction} "
    return f"{len(group):,} {label}incidents, which --top 0 lists; the largest: {group[0].evidence}"


def _sparkline(result: ScanResult, width: int) -> list[str]:
    """Return the timeline's lines and then its legend, or nothing if the traffic is too brief."""
    if not result.traffic.flows:
        return []
    chart = build_chart(result.traffic.starts, min(max(width, _MIN_COLUMNS), _MAX_COLUMNS))
    if len(chart.counts) < _MIN_COLUMNS:
        return []
    peak, tallest = int(chart.counts.max()), len(_HEIGHTS) - 1
    lines = ["".join(_HEIGHTS[math.ceil(tallest * count / peak)] for count in chart.counts)]
    time_format = "%H:%M:%S" if chart.step_s < 300 else "%b %d %H:%M"
    began = to_datetime(chart.first_us).strftime(time_format)
    legend = f"flows per {chart.step} from {began}, at most {peak:,}"
    if result.incidents:
        letters = ["·"] * len(chart.counts)
        for incident in reversed(result.incidents):
            times_us = incident.activity.first_us, incident.activity.last_us
            first, last = (min(int(chart.position(t)), len(letters) - 1) for t in times_us)
            letters[first : last + 1] = incident.severity.name[0] * (last + 1 - first)
        lines.append("".join(letters))
        legend += "; worst severity by letter"
    if chart.left_out:
        legend += f"; not drawn: {pluralise(chart.left_out, 'flow')} far from the rest"
    return [*lines, legend]
