"""Render what `nadscan show` found, for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rich.text import Text

from nadscan.core.formatting import format_bytes, format_duration, pluralise
from nadscan.outputs.options import TableOptions
from nadscan.outputs.profile import profile, traffic_of
from nadscan.outputs.terminal.table import incident_lines, labelled_lines, to_string
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult

_TITLES = {
    "ip": "Peer",
    "duration_s": "Duration",
    "bytes_sent": "Sent",
    "bytes_received": "Received",
}
_MAX_UNFOLDED, _UNSIZED = 30, "flows_with_unknown_size"
_NUMBERS = ("port", "flows", "answered", "duration_s", "bytes_sent", "bytes_received")


def render_profile(result: ScanResult, lookup: Lookup, options: TableOptions) -> str:
    if not len(lookup.flows):
        return f"{lookup.subject} is in no flow of the input.\n"
    found = profile(result, lookup, options.top)
    own = replace(result, incidents=lookup.incidents, traffic=traffic_of(lookup))
    sizes = (f"{_size(found, f'bytes_{way}')} {way}" for way in ("sent", "received"))
    heads = [
        ("Subject", lookup.subject),
        (
            "Seen",
            " to ".join(_cell("start", found[f"{end}_seen"]) for end in ("first", "last")) + " UTC",
        ),
        (
            "Traffic",
            f"{pluralise(found['flows'], 'flow')} with "
            f"{pluralise(found['peer_count'], 'peer')}; {', '.join(sizes)}",
        ),
        ("Incidents", f"{len(lookup.incidents):,}" if lookup.incidents else "none"),
    ]
    lines = labelled_lines(heads, own, options)
    if lookup.incidents:
        is_few = not options.top or len(lookup.incidents) <= _MAX_UNFOLDED
        lines += [
            Text(),
            *incident_lines(own, replace(options, top=0 if is_few else _MAX_UNFOLDED)),
        ]
    sections = {
        f"Peers ({found['peer_count']:,})": found["peers"],
        f"Services ({found['service_count']:,})": found["services"],
        "Names": found["names"],
        "Largest sessions": found["sessions"],
    }
    for title, rows in sections.items():
        lines += [Text(), Text(title, "bold"), *_table(rows)] if rows else []
    return to_string(lines, options)


def _table(rows: Sequence[dict[str, Any]]) -> Iterator[Text]:
    columns = []
    for key in (key for key in rows[0] if key != _UNSIZED):
        values = (_size(r, key) if key.startswith("bytes") else _cell(key, r[key]) for r in rows)
        cells = [_TITLES.get(key, key.capitalize()), *values]
        width = max(map(len, cells))
        columns.append([c.rjust(width) if key in _NUMBERS else c.ljust(width) for c in cells])
    for number, line in enumerate(zip(*columns, strict=True)):
        yield Text("  " + "  ".join(line).rstrip(), "" if number else "dim")


def _size(row: dict[str, Any], key: str) -> str:
    if row[key] is None:
        return "unknown"
    return "at least " * bool(row[key] and row.get(_UNSIZED)) + format_bytes(row[key])


def _cell(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if key == "duration_s":
        return format_duration(value)
    if key == "start":
        return str(value)[:19].replace("T", " ")
    return f"{value:,}" if key in ("flows", "answered") else str(value)
