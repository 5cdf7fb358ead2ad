"""The report for a person: what was read, and the incidents in order of importance."""

import io
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from nadscan.addresses import address_text, packed_addresses
from nadscan.flow import NO_PORT, Flows, State, is_icmp, protocol_name
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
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


def _incident_lines(result: ScanResult, options: TableOptions) -> Iterator[Text]:
    shown = result.incidents[: options.top or None]
    first, last = (moment(time_us) for time_us in result.reading.flows["start_us"][[0, -1]])
    clock = "%H:%M:%S" if first.date() == last.date() else "%b %d %H:%M"
    rows = [_cells(incident, clock) for incident in shown]
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    # Addresses that would not fit in columns get lines of their own, rather than being cut.
    stacked = sum(widths.values()) + len(_GAP) * (len(widths) - 1) > options.width
    if stacked:
        del widths["Source"], widths["Target"]

    def aligned(row: dict[str, str]) -> str:
        cells = (row[n].rjust(w) if n == "Flows" else row[n].ljust(w) for n, w in widths.items())
        return _GAP.join(cells)

    yield Text(aligned({name: name for name in widths}), "bold")
    for incident, row in zip(shown, rows, strict=True):
        line = Text(aligned(row))
        line.stylize(_STYLES[incident.severity], 0, len(row["Severity"]))
        yield line
        details = [f"{row['Source']} -> {row['Target']}"] if stacked else []
        for detail in [*details, incident.evidence]:
            yield from map(Text, _wrapped(detail, options.width, _INDENT))
        for detail in _flow_lines(incident) if options.show_flows else ():
            yield from (Text(part, "dim") for part in _wrapped(detail, options.width, _INDENT))
    if hidden := len(result.incidents) - len(shown):
        yield Text(f"\n{counted(hidden, 'more incident')}; --top 0 lists them all.")


def _cells(incident: Incident, clock: str) -> dict[str, str]:
    activity = incident.activity
    return {
        "Severity": incident.severity.value,
        "Class": printable(incident.class_name),
        "Source": party(activity.tallies["sources"]),
        "Target": party(activity.tallies["targets"]),
        "Start": moment(activity.first_us).strftime(clock),
        "Flows": f"{activity.count('flows'):,}",
    }


def _flow_lines(incident: Incident) -> Iterator[str]:
    flows, scores = incident.activity.top_flows, incident.activity.top_scores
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
