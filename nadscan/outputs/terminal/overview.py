"""Render what `nadscan overview` found, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from nadscan.core.formatting import pluralise, to_datetime
from nadscan.outputs.closing import time_span
from nadscan.outputs.options import TableOptions
from nadscan.outputs.terminal.text import (
    DURATION,
    SIZES,
    Layout,
    Row,
    column_lines,
    count,
    plain,
    to_string,
    wrapped,
)
from nadscan.pipeline.result import ScanResult


def _host(row: Row) -> str:
    ip, name = (row["ip"], None) if "ip" in row else (row["source"], row["source_name"])
    return f"{ip} ({name})" if name else ip or ""


def _port(row: Row) -> str:
    return "/".join(str(row[key]) for key in ("port", "protocol") if row.get(key) is not None)


_SERVER = {"Server": plain("destination"), "Name": plain("name"), "Port": _port}
_FLOWS, _OWNER = {"Flows": count("flows")}, {"Owner": plain("owner")}
_CLIENTS = {"Clients": count("clients"), **_FLOWS}
_HOST = {
    "Host": _host,
    "Name": plain("name"),
    "Hardware": plain("mac"),
    "Role": plain("role"),
    "Risk": lambda row: f"{row['risk']:.2f}",
    **SIZES,
    "Incidents": lambda row: ", ".join(row["classes"]),
}
_SECTIONS: dict[str, tuple[str, Layout]] = {
    "hosts": ("Own hosts by risk", _HOST),
    "uploads": ("Largest uploads", {"Host": _host, **_SERVER, **_FLOWS, **SIZES, **_OWNER}),
    "long_connections": (
        "Longest connections",
        {"Client": _host, **_SERVER, **DURATION, **_FLOWS, **SIZES, **_OWNER},
    ),
    "rare_servers": ("Rarest servers", {"First client": _host, **_SERVER, **_CLIENTS, **_OWNER}),
    "services": ("Services that answered outsiders", {**_SERVER, **_CLIENTS, **SIZES}),
    "new": (
        "New since the earlier scans",
        {"Kind": plain("kind"), "Host": _host, **_SERVER, **_FLOWS, **_OWNER},
    ),
}


def render_overview(
    result: ScanResult, found: Mapping[str, Sequence[Row]], options: TableOptions
) -> str:
    incidents = pluralise(len(result.incidents), "incident")
    opening = f"{pluralise(result.size, 'flow')} and {incidents}, {time_span(result.traffic)}."
    lines = list(map(Text, wrapped(" ".join([opening, *_caveats(result, found)]), options.width)))
    for key, rows in found.items():
        title, layout = _SECTIONS[key]
        lines += [Text(), Text.assemble((title, "bold"), ": none" * (not rows))]
        lines += column_lines(rows, layout, options.width)
    return to_string(lines, options)


def _caveats(result: ScanResult, found: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    if not found["hosts"]:
        yield "No host is known to be yours; name yours with --home-net."
    if result.traffic.mostly_lacks("size"):
        yield "Most flows show no sizes."
    known = result.recollection
    has_earlier = known and known.first_us and known.first_us < result.traffic.first_us
    if "new" in found and not has_earlier:
        yield "The state file has no earlier traffic to compare with; nadscan scan --state adds it."
    elif known and known.forgotten_until_us:
        day = f"{to_datetime(known.forgotten_until_us):%Y-%m-%d}"
        yield f"The state file lacks some contacts up to {day}, which may seem new."
