"""Render the terminal report: the verdict, the incidents by importance, and what was read."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from nadscan.core.formatting import pluralise, printable, to_datetime
from nadscan.incidents.endpoints import describe_hosts, describe_sources
from nadscan.incidents.hosts import hosts_of_several_kinds
from nadscan.incidents.incident import Incident, Status
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction
from nadscan.outputs.alert import top_flows
from nadscan.outputs.options import TableOptions
from nadscan.outputs.overview import overview
from nadscan.outputs.terminal.sparkline import sparkline_lines
from nadscan.outputs.verdict import in_reading_order, verdict_on
from nadscan.outputs.wireshark import wireshark_filter
from nadscan.pipeline.result import ScanResult

_STYLES = {
    Severity.CRITICAL: "bold reverse red",
    Severity.HIGH: "bold red",
    Severity.MEDIUM: "yellow",
    Severity.LOW: "cyan",
}
_GAP, _INDENT, _LABEL_WIDTH = "  ", "    ", 11
_FILTER = "Wireshark: "
_MAX_SERVICE = 30
_ID_DIGITS, _UIDS_SHOWN = 8, 2
_MAX_UNGROUPED = 5
_BEST_SHOWN = 3  # The first of a group of medium incidents, or of leads, are listed one by one.


def render_table(result: ScanResult, options: TableOptions) -> str:
    verdict = verdict_on(result)
    opening = Text("\n".join(_wrap(str(verdict), options.width)))
    opening.stylize("bold", 0, len(verdict.headline))
    lines = [opening]
    if result.incidents:
        lines += [Text(), *incident_lines(result, options)]
    if result.row_incidents:
        lines += [Text(), *_row_incident_lines(result, options)]
    return to_string([*lines, Text(), *labelled_lines(overview(result), result, options)], options)


def render_overview(result: ScanResult, options: TableOptions) -> str:
    return to_string(labelled_lines(overview(result), result, options), options)


def render_update(incident: Incident, options: TableOptions) -> str:
    """Render one entry of a live scan. It is not in columns, as later widths are unknown."""
    cells = _cells([incident], "%b %d %H:%M:%S")
    state = "withdrawn" if incident.is_withdrawn else "updated" if incident.revision else "new"
    rest = f"{cells['Class']}  {cells['Source']} -> {cells['Target']}  from {cells['Start']}"
    severity = cells["Severity"].ljust(8), _STYLES[incident.severity]
    head = Text.assemble(severity, f"  {rest} ({state})")
    footnotes = () if incident.revision else _footnotes(incident, options)
    details = _indented_lines([incident.evidence], footnotes, options.width)
    return to_string([head, *details], options)


def to_string(lines: list[Text], options: TableOptions) -> str:
    buffer = io.StringIO()
    console = Console(file=buffer, force_terminal=options.colour, soft_wrap=True)
    console.print(Text("\n").join(lines))
    return buffer.getvalue()


def labelled_lines(
    texts: Iterable[tuple[str, str]], result: ScanResult, options: TableOptions
) -> list[Text]:
    """Add the result's timeline below the line on its incidents."""
    width = options.width - _LABEL_WIDTH
    parts = [(label, _wrap(text, width)) for label, text in texts]
    if sparkline := sparkline_lines(result, width):
        *drawn, legend = sparkline
        below = [label for label, _ in parts].index("Incidents") + 1
        below += len(list(takewhile(lambda part: not part[0], parts[below:])))
        parts.insert(below, ("Timeline", drawn + _wrap(legend, width)))
    return [
        Text.assemble((("" if index else label).ljust(_LABEL_WIDTH), "bold"), line)
        for label, lines in parts
        for index, line in enumerate(lines)
    ]


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Wrap between words only, so that an address always stays whole."""
    return textwrap.wrap(
        printable(text),
        max(width, 20),
        initial_indent=indent,
        subsequent_indent=indent + _GAP * bool(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


class _Entry(NamedTuple):
    cells: dict[str, str]
    details: list[str]
    footnotes: Iterable[str]


def incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    first, last = to_datetime(result.traffic.first_us), to_datetime(result.traffic.last_start_us)
    time_format = "%H:%M:%S" if first.date() == last.date() else "%b %d %H:%M"
    groups = _listed_groups(result.incidents, options.top)
    entries = [
        _Entry(_cells(group, time_format), [_group_evidence(group)], ())
        if group[1:]
        else _Entry(_cells(group, time_format), [group[0].evidence], _footnotes(group[0], options))
        for group in groups
    ]
    # Addresses that would not fit in columns get lines of their own, rather than being cut.
    widths = _widths(entries)
    if sum(widths.values()) + len(_GAP) * (len(widths) - 1) > options.width:
        for cells, details, _ in entries:
            details.insert(0, f"{cells.pop('Source')} -> {cells.pop('Target')}")
    return _listing(entries, len(result.incidents) - sum(map(len, groups)), options.width)


def shown_in_table(incidents: Sequence[Incident], top: int) -> list[Incident]:
    """One line will do for the background and for low incidents, but it names no host to act on."""
    return [
        one
        for group in _listed_groups(incidents, top)
        for one in group
        if len(group) == 1 or one.is_background or one.severity is Severity.LOW
    ]


def _listed_groups(incidents: Sequence[Incident], top: int) -> list[list[Incident]]:
    ordered = in_reading_order(incidents)
    return _group_routine(ordered)[:top] if top else [[incident] for incident in ordered]


def _row_incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    names_files = len(result.inputs.reports) > 1
    entries = [
        _Entry(
            {
                "Severity": incident.severity.value,
                "Class": printable(incident.class_name),
                "Service": printable(incident.service or "unknown")[:_MAX_SERVICE],
                "Rows": f"{len(incident.rows):,}",
            },
            [f"{incident.file}: {incident.evidence}" if names_files else incident.evidence],
            [],
        )
        for incident in result.row_incidents[: options.top or None]
    ]
    for entry in entries if not any(one.service for one in result.row_incidents) else ():
        del entry.cells["Service"]
    return _listing(entries, len(result.row_incidents) - len(entries), options.width)


def _widths(entries: list[_Entry]) -> dict[str, int]:
    return {
        name: max(len(name), *(len(entry.cells[name]) for entry in entries))
        for name in entries[0].cells
    }


def _listing(entries: list[_Entry], hidden: int, width: int) -> Iterator[Text]:
    *text_columns, (count, count_width) = _widths(entries).items()

    def aligned(cells: dict[str, str]) -> str:
        left = (cells[name].ljust(size) for name, size in text_columns)
        return _GAP.join([*left, cells[count].rjust(count_width)])

    yield Text(aligned({name: name for name in entries[0].cells}), "bold")
    for cells, details, footnotes in entries:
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
            parts = [_INDENT + text] if text.startswith(_FILTER) else _wrap(text, width, _INDENT)
            yield from (Text(part, style) for part in parts)


def _cells(group: list[Incident], time_format: str) -> dict[str, str]:
    role = group[0].source_role
    source = describe_sources(group[0].activity, role)
    return {
        "Severity": group[0].severity.value,
        "Class": printable(group[0].class_name),
        "Source": describe_hosts(_tally(group, "sources"), role) if group[1:] else source,
        "Target": describe_hosts(_tally(group, "targets")),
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


def _group_routine(incidents: Sequence[Incident]) -> list[list[Incident]]:
    """Group routine incidents of one severity, class and direction. The others stay alone."""
    by_key: dict[tuple[Severity, str, str, str], list[Incident]] = {}
    hosts = hosts_of_several_kinds(incidents)
    first = [incident for incident in incidents if hosts and incident.own_host in hosts]
    for inc in (incidents := incidents[len(first) :]):
        key = inc.severity, inc.class_name, inc.activity.direction, inc.source_role
        by_key.setdefault(key, []).append(inc)
    groups = [
        alike[_BEST_SHOWN * (severity is Severity.MEDIUM or alike[0].is_lead) :]
        for (severity, *_), alike in by_key.items()
        if severity <= Severity.MEDIUM and len(alike) > _MAX_UNGROUPED
    ]
    grouped_ids = {incident.id for group in groups for incident in group}
    singles = [[incident] for incident in incidents if incident.id not in grouped_ids]
    rest = sorted(
        singles + groups, key=lambda group: (group[0].is_background, -group[0].severity.rank)
    )
    return [[incident] for incident in first] + rest


def _tally(group: Sequence[Incident], name: str) -> Tally:
    tallies = [incident.activity.tallies[name] for incident in group]
    # A lone incident may be a flood, whose millions of sources are sorted already.
    return Tally.across(tallies) if group[1:] else tallies[0]


def _group_evidence(group: Sequence[Incident]) -> str:
    direction = group[0].activity.direction
    label = "" if direction is Direction.UNKNOWN else f"{direction} "
    return f"{len(group):,} {label}incidents, which --top 0 lists; the largest: {group[0].evidence}"
