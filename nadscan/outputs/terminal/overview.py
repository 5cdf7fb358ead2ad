"""Render what `nadscan overview` found, for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.text import Text

from nadscan.core.formatting import pluralise, to_datetime
from nadscan.outputs.closing import time_span
from nadscan.outputs.options import TableOptions
from nadscan.outputs.terminal.columns import Row, column_lines, count, duration, plain, size
from nadscan.outputs.terminal.table import to_string, wrapped
from nadscan.pipeline.result import ScanResult


def _host(row: Row) -> str:
    ip, name = (row["ip"], None) if "ip" in row else (row["source"], row["source_name"])
    return f"{ip} ({name})" if name else ip or ""


def _port(row: Row) -> str:
    return (
        f"{row['port']}/{row['protocol']}"
        if row.get("port") is not None
        else row.get("protocol", "")
    )


_SIZES = {"Sent": size("bytes_sent"), "Received": size("bytes_received")}
_SERVER = {"Server": plain("destination"), "Name": plain("name"), "Port": _port}
_PAIR, _FLOWS, _OWNER = (
    {"Host": _host, **_SERVER},
    {"Flows": count("flows")},
    {"Owner": plain("owner")},
)
_HOST = {
    "Host": _host,
    "Name": plain("name"),
    "Hardware": plain("mac"),
    "Role": plain("role"),
    "Risk": lambda row: f"{row['risk']:.2f}",
    **_SIZES,
    "Incidents": lambda row: ", ".join(row["classes"]),
}
_SECTIONS: dict[str, tuple[str, Mapping[str, Callable[[Row], str]]]] = {
    "hosts": ("Own hosts by risk", _HOST),
    "uploads": ("Largest uploads", _PAIR | _FLOWS | _SIZES | _OWNER),
    "long_connections": (
        "Longest connections",
        {"Client": _host} | _SERVER | {"Duration": duration} | _SIZES | _OWNER,
    ),
    "rare_servers": (
        "Rarest servers",
        {"First client": _host} | _SERVER | {"Clients": count("clients")} | _FLOWS | _OWNER,
    ),
    "services": (
        "Services that answered outsiders",
        _SERVER | {"Clients": count("clients")} | _FLOWS | _SIZES,
    ),
    "new": ("New since the earlier scans", {"Kind": plain("kind")} | _PAIR | _FLOWS | _OWNER),
}


def render_overview(
    result: ScanResult, found: Mapping[str, Sequence[Row]], options: TableOptions
) -> str:
    incidents = pluralise(len(result.incidents), "incident")
    opening = f"{pluralise(result.size, 'flow')} and {incidents}, {time_span(result.traffic)}."
    lines = [
        Text(line) for line in wrapped(" ".join([opening, *_caveats(result, found)]), options.width)
    ]
    for key, rows in found.items():
        title, layout = _SECTIONS[key]
        lines += [Text(), Text.assemble((title, "bold"), ": none" * (not rows))]
        lines += column_lines(rows, layout, options.width)
    return to_string(lines, options)


def _caveats(result: ScanResult, found: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    if not found["hosts"]:
        yield "No host is known to be yours; --home-net would tell."
    if 2 * result.traffic.flows_with_unknown_size > result.traffic.flows:
        yield "Most flows show no sizes."
    known = result.recollection
    if "new" in found and not (
        known and known.first_us and known.first_us < result.traffic.first_us
    ):
        yield "The state file has no earlier traffic to compare with; nadscan scan --state adds it."
    elif known and known.forgotten_until_us:
        day = f"{to_datetime(known.forgotten_until_us):%Y-%m-%d}"
        yield f"The state file lacks some contacts up to {day}, which may seem new."
