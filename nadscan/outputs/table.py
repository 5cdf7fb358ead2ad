"""The report for a person: what was read, and the incidents in order of importance."""

import io
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from nadscan.addresses import address_text, packed_addresses
from nadscan.features.meanings import in_words
from nadscan.flow import NO_PORT, Flows, State, is_icmp, protocol_name
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import Direction
from nadscan.outputs.folding import fold_evidence, folded, tally_of
from nadscan.outputs.follow_up import wireshark_filter, zeek_uids
from nadscan.outputs.overview import overview
from nadscan.outputs.parties import party
from nadscan.scan import ScanResult
from nadscan.words import counted, moment, printable

_STYLES = {
    Severity.CRITICAL: "bold reverse red",
    Severity.HIGH: "bold red",
    Severity.MEDIUM: "yellow",
    Severity.LOW: "cyan",
}
_GAP, _INDENT, _LABEL_WIDTH = "  ", "    ", 11
_LONGEST_SERVICE = 30
_ID_DIGITS, _UIDS_SHOWN = 8, 2


@dataclass(frozen=True)
class TableOptions:
    width: int
    colour: bool
    top: int  # Zero lists every incident.
    show_flows: bool


def render_table(result: ScanResult, options: TableOptions) -> str:
    lines = [
        Text.assemble(
            (label.ljust(_LABEL_WIDTH) if number == 0 else " " * _LABEL_WIDTH, "bold"), line
        )
        for label, text in overview(result)
        for number, line in enumerate(_wrapped(text, options.width - _LABEL_WIDTH))
    ]
    if result.incidents:
        lines += [Text(), *_incident_lines(result, options)]
    if result.row_incidents:
        lines += [Text(), *_row_incident_lines(result, options)]
    page = io.StringIO()
    Console(file=page, force_terminal=options.colour, soft_wrap=True).print(Text("\n").join(lines))
    return page.getvalue()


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
    first, last = (moment(time_us) for time_us in result.reading.flows["start_us"][[0, -1]])
    clock = "%H:%M:%S" if first.date() == last.date() else "%b %d %H:%M"
    folds = (
        folded(result.incidents)[: options.top]
        if options.top
        else [[one] for one in result.incidents]
    )
    uids = zeek_uids([fold[0] for fold in folds], result.reading.uids)
    entries = [
        _Entry(_cells(fold, clock), [fold_evidence(fold)], ())
        if fold[1:]
        else _Entry(_cells(fold, clock), [fold[0].evidence], _footnotes(fold[0], own, options))
        for fold, own in zip(folds, uids, strict=True)
    ]
    # Addresses that would not fit in columns get lines of their own, rather than being cut.
    widths = _widths(entries)
    if sum(widths.values()) + len(_GAP) * (len(widths) - 1) > options.width:
        for cells, details, _ in entries:
            details.insert(0, f"{cells.pop('Source')} -> {cells.pop('Target')}")
    return _listing(entries, len(result.incidents) - sum(map(len, folds)), options.width)


def _row_incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    names_files = len(result.reading.reports) > 1
    entries = [
        _Entry(
            {
                "Severity": one.severity.value,
                "Class": printable(one.class_name),
                "Service": printable(one.service or "unknown")[:_LONGEST_SERVICE],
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
        for texts, style in ((details, ""), (footnotes, "dim")):
            for text in texts:
                yield from (Text(part, style) for part in _wrapped(text, width, _INDENT))
    if hidden:
        yield Text(f"\n{counted(hidden, 'more incident')}; --top 0 lists them all.")


def _cells(fold: list[Incident], clock: str) -> dict[str, str]:
    return {
        "Severity": fold[0].severity.value,
        "Class": printable(fold[0].class_name),
        "Source": party(tally_of(fold, "sources")),
        "Target": party(tally_of(fold, "targets")),
        "Start": moment(min(one.activity.first_us for one in fold)).strftime(clock),
        "Flows": f"{sum(one.activity.count('flows') for one in fold):,}",
    }


def _footnotes(incident: Incident, uids: list[str], options: TableOptions) -> Iterator[str]:
    if incident.reasons:
        yield "why: " + "; ".join(in_words(one.feature, one.value) for one in incident.reasons)
    direction = incident.activity.direction
    way = "" if direction is Direction.UNKNOWN else f", {direction}"
    lead = (
        f"Zeek: {' '.join(uids[:_UIDS_SHOWN])}"
        if uids
        else f"Wireshark: {wireshark_filter(incident)}"
    )
    yield f"id {incident.id[:_ID_DIGITS]}{way}; {lead}"
    if options.show_flows:
        yield from _flow_lines(incident)


def _flow_lines(incident: Incident) -> Iterator[str]:
    flows, scores = incident.activity.top_flows, incident.activity.top_members["score"]
    sources, targets = _endpoints(flows, "src"), _endpoints(flows, "dst")
    for flow, score, source, target in zip(flows, scores, sources, targets, strict=True):
        if score:
            state = f" {State(flow['state']).name}" if flow["state"] else ""
            yield (
                f"{moment(flow['start_us']):%H:%M:%S} {protocol_name(int(flow['protocol']))} "
                f"{source} -> {target}{state} score={score:.2f}"
            )


def _endpoints(flows: Flows, side: str) -> Iterator[str]:
    addresses, ports = packed_addresses(flows, side), flows[f"{side}_port"]
    for packed, port, icmp in zip(addresses, ports, is_icmp(flows), strict=True):
        address = address_text(packed.tobytes())
        if icmp or port == NO_PORT:
            yield address
        else:
            yield f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
