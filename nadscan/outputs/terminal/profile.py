"""Render what `nadscan show` found, for a terminal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rich.text import Text

from nadscan.core.formatting import list_briefly, pluralise
from nadscan.incidents.known_hosts import Machine
from nadscan.outputs.options import TableOptions
from nadscan.outputs.profile import profile, traffic_of
from nadscan.outputs.terminal import columns
from nadscan.outputs.terminal.columns import column_lines, count, moment, plain, size
from nadscan.outputs.terminal.table import incident_lines, labelled_lines, to_string
from nadscan.pipeline.lookup import Lookup
from nadscan.pipeline.result import ScanResult

_MAX_UNFOLDED, _MAX_ADDRESSES = 30, 8
_SIZES = {"Sent": size("bytes_sent"), "Received": size("bytes_received")}
_TOTALS = {"Flows": count("flows"), "Answered": count("answered"), **_SIZES}
_SERVICE = {"Direction": plain("direction"), "Protocol": plain("protocol"), "Port": plain("port")}


def render_profile(result: ScanResult, lookup: Lookup, options: TableOptions) -> str:
    own = replace(result, incidents=lookup.incidents, traffic=traffic_of(lookup))
    if not len(lookup.flows):
        remembered = incident_lines(own, options) if lookup.incidents else ()
        return to_string(
            [Text(f"{lookup.subject} is in no flow of the input."), *remembered], options
        )
    found = profile(result, lookup, options.top)
    lines = labelled_lines(_heads(found, lookup), own, options)
    if lookup.incidents:
        is_few = not options.top or len(lookup.incidents) <= _MAX_UNFOLDED
        listed = replace(options, top=0 if is_few else _MAX_UNFOLDED)
        lines += [Text(), *incident_lines(own, listed, in_order_of_time=True)]

    days = {
        text[:10]
        for text in (
            found["first_seen"],
            found["last_seen"],
            *(one["time"] for one in found["story"]),
        )
    }
    times = {title: moment(f"{title.lower()}_seen", len(days) == 1) for title in ("First", "Last")}
    peer = times | {"Peer": plain("ip"), "Name": plain("name"), "Port": columns.ports}
    peer |= _TOTALS | {"Owner": plain("owner")}
    inside, outside = (
        [one for one in found["peers"] if one["is_inside"] is is_inside]
        for is_inside in (True, False)
    )
    session = {
        "Start": moment("start", len(days) == 1),
        "Duration": columns.duration,
        "Peer": plain("ip"),
    }
    others = found["peer_count"] - found["inside_peer_count"]
    is_located = bool(lookup.flows["src_zone"].any())
    sections = (
        (
            "Story",
            found["story"] * (len(found["story"]) > 1),
            {"Time": moment("time", len(days) == 1), "Event": plain("event")},
        ),
        (f"Peers{' outside' * is_located} ({others:,})", outside, peer),
        (f"Peers inside ({found['inside_peer_count']:,})", inside, peer),
        (
            "Names",
            found["names"],
            times
            | {"Name": plain("name"), "Flows": count("flows"), "Addresses": columns.addresses},
        ),
        (f"Services ({found['service_count']:,})", found["services"], _SERVICE | _TOTALS),
        (
            "Largest sessions",
            found["sessions"],
            session | _SERVICE | {"State": plain("state")} | _SIZES,
        ),
    )
    for title, rows, layout in sections:
        lines += (
            [Text(), Text(title, "bold"), *column_lines(rows, layout, options.width)]
            if rows
            else []
        )
    if agents := found["user_agents"]:
        lines += [Text(), Text(f"User agents ({len(agents):,})", "bold")]
        lines += (Text(f"  {agent}") for agent in agents[: options.top or None])
    return to_string(lines, options)


def _heads(found: dict[str, Any], lookup: Lookup) -> Iterator[tuple[str, str]]:
    yield "Subject", lookup.subject
    machine = Machine(b"", "", *map(found.get, ("name", "mac", "role")))
    if machine.description:
        yield "Machine", machine.description
    if addresses := [one for one in found.get("addresses", ()) if one != lookup.subject]:
        yield (
            "Also at" if lookup.subject in found["addresses"] else "Address",
            list_briefly(addresses, _MAX_ADDRESSES),
        )
    if found.get("owner"):
        yield "Owner", found["owner"]
    first, last = (found[f"{end}_seen"][:19].replace("T", " ") for end in ("first", "last"))
    yield "Seen", f"{first} to {last} UTC"
    sizes = ", ".join(f"{cell(found)} {way.lower()}" for way, cell in _SIZES.items())
    counts = pluralise(found["flows"], "flow"), pluralise(found["peer_count"], "peer")
    yield "Traffic", f"{' with '.join(counts)}; {sizes}"
    risk = f"; risk {found['risk']:.2f}" if found.get("risk") else ""
    yield "Incidents", f"{len(lookup.incidents):,}{risk}" if lookup.incidents else "none"
