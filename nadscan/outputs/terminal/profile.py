"""Render what `nadscan show` found, for a terminal."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rich.text import Text

from nadscan.core.formatting import list_briefly, pluralise
from nadscan.incidents.known_hosts import Machine
from nadscan.outputs.options import TableOptions
from nadscan.outputs.profile import profile
from nadscan.outputs.terminal.table import incident_lines, labelled_lines
from nadscan.outputs.terminal.text import (
    DURATION,
    SIZES,
    Layout,
    Row,
    column_lines,
    count,
    plain,
    to_string,
)
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.totals import TrafficTotals

_MAX_UNFOLDED, _MAX_ADDRESSES, _MAX_IN_CELL = 30, 8, 2
_TOTALS = {"Flows": count("flows"), "Answered": count("answered"), **SIZES}
_SERVICE = {"Direction": plain("direction"), "Protocol": plain("protocol"), "Port": plain("port")}


def render_profile(result: ScanResult, lookup: Lookup, options: TableOptions) -> str:
    own = replace(result, incidents=lookup.incidents, traffic=TrafficTotals.of(lookup.flows))
    if not len(lookup.flows):
        absent = Text(f"{lookup.subject} is in no flow of the input.")
        return to_string(
            [absent, *(incident_lines(own, options) if own.incidents else ())], options
        )
    found = profile(result, lookup, options.top)
    lines = labelled_lines(_heads(found, lookup), own, options)
    if lookup.incidents:
        is_few = not options.top or len(lookup.incidents) <= _MAX_UNFOLDED
        listed = replace(options, top=0 if is_few else _MAX_UNFOLDED)
        lines += [Text(), *incident_lines(own, listed, in_order_of_time=True)]
    for title, rows, layout in _sections(found, is_located=lookup.flows["src_zone"].any()):
        if rows:
            lines += [Text(), Text(title, "bold"), *column_lines(rows, layout, options.width)]
    if agents := found["user_agents"]:
        lines += [Text(), Text(f"User agents ({len(agents):,})", "bold")]
        lines += (Text(f"  {agent}") for agent in agents[: options.top or None])
    return to_string(lines, options)


def _sections(found: Row, is_located: object) -> Iterator[tuple[str, list[Row], Layout]]:
    times = [found["first_seen"], found["last_seen"], *(one["time"] for one in found["story"])]
    part = slice(11, 19) if len({time[:10] for time in times}) == 1 else slice(5, 16)

    def time(key: str) -> Callable[[Row], str]:
        return lambda row: row[key][part].replace("T", " ")

    if found["story"][1:]:
        yield "Story", found["story"], {"Time": time("time"), "Event": plain("event")}
    span = {"First": time("first_seen"), "Last": time("last_seen")}
    peer = {**span, "Peer": plain("ip"), "Name": plain("name"), "Port": _ports, **_TOTALS}
    peer["Owner"], inside = plain("owner"), found["inside_peer_count"]
    outside = "Peers outside" if is_located else "Peers", False, found["peer_count"] - inside
    for title, is_inside, total in (outside, ("Peers inside", True, inside)):
        rows = [one for one in found["peers"] if one["is_inside"] is is_inside]
        yield _counted(title, rows, total), rows, peer
    name = {"Name": plain("name"), "Flows": count("flows"), "Addresses": _addresses}
    yield "Names", found["names"], span | name
    services = found["services"]
    yield _counted("Services", services, found["service_count"]), services, _SERVICE | _TOTALS
    session = {"Start": time("start"), **DURATION, "Peer": plain("ip"), **_SERVICE}
    yield "Largest sessions", found["sessions"], {**session, "State": plain("state"), **SIZES}


def _counted(title: str, rows: list[Row], total: int) -> str:
    shown = f"{len(rows):,} of {total:,}; --top 0 lists all" if len(rows) < total else f"{total:,}"
    return f"{title} ({shown})"


def _ports(row: Row) -> str:
    return ",".join(map(str, row["ports"][:_MAX_IN_CELL])) + ",..." * (
        len(row["ports"]) > _MAX_IN_CELL
    )


def _addresses(row: Row) -> str:
    return list_briefly(row["addresses"], _MAX_IN_CELL) or "no such name" * (row["exists"] is False)


def _heads(found: dict[str, Any], lookup: Lookup) -> Iterator[tuple[str, str]]:
    yield "Subject", lookup.subject
    machine = Machine(b"", "", *map(found.get, ("name", "mac", "role")))
    if machine.description:
        yield "Machine", machine.description
    if addresses := [one for one in found.get("addresses", ()) if one != lookup.subject]:
        label = "Also at" if lookup.subject in found["addresses"] else "Address"
        yield label, list_briefly(addresses, _MAX_ADDRESSES)
    if found.get("owner"):
        yield "Owner", found["owner"]
    first, last = (found[f"{end}_seen"][:19].replace("T", " ") for end in ("first", "last"))
    yield "Seen", f"{first} to {last} UTC"
    sizes = ", ".join(f"{cell(found)} {way.lower()}" for way, cell in SIZES.items())
    counts = pluralise(found["flows"], "flow"), pluralise(found["peer_count"], "peer")
    yield "Traffic", f"{' with '.join(counts)}; {sizes}"
    risk = f"; risk {found['risk']:.2f}" if found.get("risk") else ""
    yield "Incidents", f"{len(lookup.incidents):,}{risk}" if lookup.incidents else "none"
