"""Read an allowlist from TOML. Anything not understood is an error, as it could hide an attack."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

from nadscan.core.addresses import parse_network
from nadscan.core.errors import UsageError
from nadscan.core.flow import SECOND_US
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, protocol_name
from nadscan.core.toml import read_toml
from nadscan.incidents.allowlist import Entry

TABLE = "allow"

_HEADER = re.compile(rf"\s*\[\[\s*{TABLE}\s*\]\]", re.IGNORECASE)
_CONDITIONS = ("source", "destination", "domain", "port", "protocol", "class")
_KEYS = (*_CONDITIONS, "sessions", "reason", "expires")
_PORTS = re.compile(r"([0-9]{1,5})(?: *- *([0-9]{1,5}))?")
_PROTOCOLS: dict[str, tuple[int, ...]] = {protocol_name(n): (n,) for n in range(NO_PROTOCOL)}
_PROTOCOLS["icmp"] = (ICMP, ICMPV6)
_DAY_US = 86_400 * SECOND_US


def read_allowlists(
    paths: Sequence[Path], classes: Collection[str], others: Collection[str]
) -> list[Entry]:
    """With several files, each entry's location includes the name of its file."""
    return [
        replace(entry, location=f"{path.name}, {entry.location}") if paths[1:] else entry
        for path in paths
        for entry in read_allowlist(path, classes, others)
    ]


def read_allowlist(
    path: Path, classes: Collection[str], others: Collection[str] = ()
) -> list[Entry]:
    """An entry may name the scan's `classes`, or the `others` that other models have."""
    document, text = read_toml(path)
    document = _in_lower_case(document)
    tables = document.pop(TABLE, [])
    if document or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        stray = next(iter(document), TABLE)
        raise UsageError(f"{path}: {stray} is not understood. Begin each entry with [[{TABLE}]]")

    # The parser gives no line numbers, but the headers are in the same order as the entries.
    lines = [number for number, line in enumerate(text.split("\n"), 1) if _HEADER.match(line)]
    entries = []
    for index, table in enumerate(tables):
        location = f"entry {index + 1}"
        if len(lines) == len(tables):
            location += f", line {lines[index]}"
        try:
            entries.append(_entry(_in_lower_case(table), location, classes, others))
        except ValueError as error:
            raise UsageError(f"{path}: {location}: {error}") from None
    return entries


def _in_lower_case(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError("two keys differ only in letter case")
    return lowered


def _entry(
    table: dict[str, Any], location: str, classes: Collection[str], others: Collection[str]
) -> Entry:
    def parse_all(key: str, parse: Callable[[str], Any]) -> tuple[Any, ...]:
        values = table.get(key, [])
        if key in table and values == []:
            raise ValueError(f"{key} is empty. Leave it out to mean any")
        try:
            parts = values if isinstance(values, list) else [values]
            return tuple(parse(item.strip()) for part in parts for item in str(part).split(","))
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None

    def class_name(text: str) -> str:
        if text.lower() not in (*classes, *others):
            raise ValueError(f"{text} is none of {', '.join(classes)}")
        return text.lower()

    if unknown := [key for key in table if key not in _KEYS]:
        raise ValueError(f"{unknown[0]} is not a key. The keys are {', '.join(_KEYS)}")
    if table.keys().isdisjoint(_CONDITIONS):
        raise ValueError(f"it would allow everything. Give one of {', '.join(_CONDITIONS)}")
    if not isinstance(reason := table.get("reason"), str) or not reason.strip():
        raise ValueError('say why, as in reason = "our own scanner"')
    entry = Entry(
        location=location,
        reason=reason.strip(),
        sources=parse_all("source", parse_network),
        destinations=parse_all("destination", parse_network),
        domains=parse_all("domain", parse_domain),
        ports=parse_all("port", _ports),
        protocols=sum(parse_all("protocol", _protocols), ()),
        classes=parse_all("class", class_name),
        expires_us=_expiry_us(table["expires"]) if "expires" in table else None,
        sessions=_boolean(table, "sessions"),
    )
    if entry.ports and entry.protocols and {ICMP, ICMPV6}.issuperset(entry.protocols):
        raise ValueError("ICMP has no ports, so nothing could match")
    return entry


def _boolean(table: dict[str, Any], key: str) -> bool:
    if not isinstance(value := table.get(key, False), bool):
        raise ValueError(f"{key}: write true or false, without quotes")
    return value


def parse_domain(text: str) -> str:
    """Odd characters are written as in a report, such as %3b."""
    name = text.lower().removeprefix("*.").strip(".")
    name = name if name.isascii() else name.encode("idna").decode()
    if not re.fullmatch(r"([\w%*-]+\.)+[a-z][\w%-]*", name):
        raise ValueError(f"{text} is not a name such as updates.example.com")
    return name


def _ports(text: str) -> range:
    if match := _PORTS.fullmatch(text):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last <= 0xFFFF:
            return range(first, last + 1)
    raise ValueError(f'{text} is not a port, or a range such as "8000-8099"')


def _protocols(text: str) -> tuple[int, ...]:
    if re.fullmatch("[0-9]{1,3}", text) and int(text) < NO_PROTOCOL:
        return (int(text),)
    if text.lower() not in _PROTOCOLS:
        raise ValueError(f"{text} is not a protocol's number, or a name such as tcp, udp or icmp")
    return _PROTOCOLS[text.lower()]


def _expiry_us(value: object) -> int:
    """A date is valid to the end of that day. Like every time without a zone, it is in UTC."""
    text = str(value).strip()
    is_day = len(text) <= len("2027-01-31")
    try:
        day = date.fromisoformat(text) if is_day else None
        expiry = datetime.combine(day, time()) if day else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"expires: write {text} as year-month-day, as in 2027-01-31") from None
    seconds = expiry.replace(tzinfo=expiry.tzinfo or UTC).timestamp()
    return round(seconds * SECOND_US) + _DAY_US * is_day
