"""The report for a person: what was read, and the incidents in order of importance."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from nadscan.core.formatting import pluralise, printable, to_datetime
from nadscan.features.descriptions import describe_feature
from nadscan.incidents.endpoints import describe_hosts
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction
from nadscan.outputs.alert import top_flows
from nadscan.outputs.options import TableOptions
from nadscan.outputs.overview import overview
from nadscan.outputs.terminal.sparkline import sparkline_lines
from nadscan.outputs.wireshark import wireshark_filter
from nadscan.pipeline.result import ScanResult

_STYLES = {
    Severity.CRITICAL: "bold reverse red",
    Severity.HIGH: "bold red",
    Severity.MEDIUM: "yellow",
    Severity.LOW: "cyan",
}
_GAP, _INDENT, _LABEL_WIDTH = "  ", "    ", 11
_MAX_SERVICE = 30
_ID_DIGITS, _UIDS_SHOWN = 8, 2


_MAX_UNFOLDED = 5
_MAX_SHOWN = 3


def render_table(result: ScanResult, options: TableOptions) -> str:
    lines = _overview_lines(result, options)
    if result.incidents:
        lines += [Text(), *_incident_lines(result, options)]
    if result.row_incidents:
        lines += [Text(), *_row_incident_lines(result, options)]
    return _printed(lines, options)


def render_overview(result: ScanResult, options: TableOptions) -> str:
    return _printed(_overview_lines(result, options), options)


def render_update(incident: Incident, options: TableOptions) -> str:
    """One entry of a live scan, which cannot know how wide later ones will be."""
    cells = _cells([incident], "%b %d %H:%M:%S")
    state = "withdrawn" if incident.is_withdrawn else "updated" if incident.revision else "new"
    rest = f"{cells['Class']}  {cells['Source']} -> {cells['Target']}  from {cells['Start']}"
    head = Text.assemble(
        (cells["Severity"].ljust(8), _STYLES[incident.severity]), f"  {rest} ({state})"
    )
    footnotes = () if incident.revision else _footnotes(incident, options)
    return _printed([head, *_below([incident.evidence], footnotes, options.width)], options)


def _printed(lines: list[Text], options: TableOptions) -> str:
    page = io.StringIO()
    Console(file=page, force_terminal=options.colour, soft_wrap=True).print(Text("\n").join(lines))
    return page.getvalue()


def _overview_lines(result: ScanResult, options: TableOptions) -> list[Text]:
    room = options.width - _LABEL_WIDTH
    parts = [(label, _wrapped(text, room)) for label, text in overview(result)]
    if strip := sparkline_lines(result, room):
        *drawn, legend = strip
        parts.append(("Timeline", drawn + _wrapped(legend, room)))
    return [
        Text.assemble((("" if number else label).ljust(_LABEL_WIDTH), "bold"), line)
        for label, lines in parts
        for number, line in enumerate(lines)
    ]


def _wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Broken between words only, so that an address always stays whole."""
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


def _incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    first, last = to_datetime(result.traffic.first_us), to_datetime(result.traffic.last_start_us)
    clock = "%H:%M:%S" if first.date() == last.date() else "%b %d %H:%M"
    folds = (
        folded(result.incidents)[: options.top]
        if options.top
        else [[one] for one in result.incidents]
    )
    entries = [
        _Entry(_cells(fold, clock), [fold_evidence(fold)], ())
        if fold[1:]
        else _Entry(_cells(fold, clock), [fold[0].evidence], _footnotes(fold[0], options))
        for fold in folds
    ]
    # Addresses that would not fit in columns get lines of their own, rather than being cut.
    widths = _widths(entries)
    if sum(widths.values()) + len(_GAP) * (len(widths) - 1) > options.width:
        for cells, details, _ in entries:
            details.insert(0, f"{cells.pop('Source')} -> {cells.pop('Target')}")
    return _listing(entries, len(result.incidents) - sum(map(len, folds)), options.width)


def _row_incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    names_files = len(result.inputs.reports) > 1
    entries = [
        _Entry(
            {
                "Severity": one.severity.value,
                "Class": printable(one.class_name),
                "Service": printable(one.service or "unknown")[:_MAX_SERVICE],
                "Rows": f"{len(one.rows):,}",
            },
            [f"{one.file}: {one.evidence}" if names_files else one.evidence],
            [],
        )
        for one in result.row_incidents[: options.top or None]
    ]
    return _listing(entries, len(result.row_incidents) - len(entries), options.width)


def _widths(entries: list[_Entry]) -> dict[str, int]:
    return {
        name: max(len(name), *(len(entry.cells[name]) for entry in entries))
        for name in entries[0].cells
    }


def _listing(entries: list[_Entry], hidden: int, width: int) -> Iterator[Text]:
    *words, (count, count_width) = _widths(entries).items()

    def aligned(cells: dict[str, str]) -> str:
        left = (cells[name].ljust(size) for name, size in words)
        return _GAP.join([*left, cells[count].rjust(count_width)])

    yield Text(aligned({name: name for name in entries[0].cells}), "bold")
    for cells, details, footnotes in entries:
        line = Text(aligned(cells))
        line.stylize(_STYLES[Severity(cells["Severity"])], 0, len(cells["Severity"]))
        yield line
        yield from _below(details, footnotes, width)
    if hidden:
        yield Text(f"\n{pluralise(hidden, 'more incident')}; --top 0 lists them all.")


def _below(details: Iterable[str], footnotes: Iterable[str], width: int) -> Iterator[Text]:
    for texts, style in ((details, ""), (footnotes, "dim")):
        for text in texts:
            yield from (Text(part, style) for part in _wrapped(text, width, _INDENT))


def _cells(fold: list[Incident], clock: str) -> dict[str, str]:
    return {
        "Severity": fold[0].severity.value,
        "Class": printable(fold[0].class_name),
        "Source": describe_hosts(tally_of(fold, "sources"), fold[0].source_role),
        "Target": describe_hosts(tally_of(fold, "targets")),
        "Start": to_datetime(min(one.activity.first_us for one in fold)).strftime(clock),
        "Flows": f"{sum(one.flows for one in fold):,}",
    }


def _footnotes(incident: Incident, options: TableOptions) -> Iterator[str]:
    if incident.reasons:
        yield "why: " + "; ".join(
            describe_feature(one.feature, one.value) for one in incident.reasons
        )
    direction = incident.activity.direction
    way = "" if direction is Direction.UNKNOWN else f", {direction}"
    lead = (
        f"Zeek: {' '.join(incident.uids[:_UIDS_SHOWN])}"
        if incident.uids
        else f"Wireshark: {wireshark_filter(incident)}"
    )
    yield f"id {incident.id[:_ID_DIGITS]}{way}; {lead}"
    for flow in top_flows(incident.activity) if options.show_flows else ():
        state = f" {flow.state}" if flow.state else ""
        what = f"{flow.protocol} {flow.endpoints}{state}"
        yield f"{flow.start:%H:%M:%S} {what} score={flow.score:.2f}"


def folded(incidents: Sequence[Incident]) -> list[list[Incident]]:
    """Ranked incidents, each by itself or in a fold of one severity, class and direction."""
    kinds: dict[tuple[Severity, str, str, str], list[Incident]] = {}
    for one in incidents:
        kind = one.severity, one.class_name, one.activity.direction, one.source_role
        kinds.setdefault(kind, []).append(one)
    folds = [
        alike[_MAX_SHOWN * (severity is Severity.MEDIUM) :]
        for (severity, *_), alike in kinds.items()
        if severity <= Severity.MEDIUM and len(alike) > _MAX_UNFOLDED
    ]
    in_folds = {one.id for fold in folds for one in fold}
    singles = [[one] for one in incidents if one.id not in in_folds]
    return sorted(singles + folds, key=lambda fold: -fold[0].severity.rank)


def tally_of(fold: Sequence[Incident], name: str) -> Tally:
    tallies = [one.activity.tallies[name] for one in fold]
    # A lone incident may be a flood, whose millions of sources are sorted already.
    return Tally.across(tallies) if fold[1:] else tallies[0]


def fold_evidence(fold: Sequence[Incident]) -> str:
    direction = fold[0].activity.direction
    way = "" if direction is Direction.UNKNOWN else f"{direction} "
    return f"{len(fold):,} {way}incidents, which --top 0 lists; the largest: {fold[0].evidence}"
