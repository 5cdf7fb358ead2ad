"""The options by which every command is told how to read a log."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from nadscan.inputs.options import NAMED_ROLES, Clock, DateOrder, ReadOptions

_OFFSET = re.compile(r"(?i)(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?")

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="Read this role from the column of that name, as in src_ip=Client. Repeatable.",
    ),
]
TimezoneOption = Annotated[
    str,
    typer.Option(
        "--timezone", metavar="ZONE", help="Of times that name none, as Europe/Berlin or +02:00."
    ),
]
DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option(help="How to read a date such as 03/04/2025, where the log does not show it."),
]
ClockOption = Annotated[
    Clock | None, typer.Option(help="How to read hours with no AM or PM, where that is in doubt.")
]


def read_options(
    columns: list[str] | None, zone: str, date_order: DateOrder | None, clock: Clock | None
) -> ReadOptions:
    return ReadOptions(date_order, clock, _zone(zone), _columns(columns or []))


def _columns(pairs: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        role, _, name = (part.strip() for part in pair.partition("="))
        if role not in NAMED_ROLES or not name:
            cause = f"write ROLE=NAME, with one of these roles: {', '.join(NAMED_ROLES)}"
            raise typer.BadParameter(cause, param_hint="--column")
        if columns.setdefault(role, name) != name:
            raise typer.BadParameter(f"{role} is given twice", param_hint="--column")
    return columns


def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        cause = "give a name such as Europe/Berlin, or an offset such as +02:00"
        raise typer.BadParameter(cause, param_hint="--timezone") from None
