"""Define the options that tell the readers what the inputs themselves leave unstated."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone, tzinfo
from enum import StrEnum
from zoneinfo import ZoneInfo

from nadscan.core.errors import UsageError

_OFFSET = re.compile(r"(?i)(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?")

# The roles that --column accepts. They are named after the columns of `nadscan flows`.
NAMED_ROLES = (
    *("start", "date", "end", "duration", "duration_ms", "duration_us"),
    *("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "state", "action"),
    *("src_packets", "dst_packets", "src_bytes", "dst_bytes", "label"),
)

# How long a live scan waits for a flow after its start. Zeek logs an idle connection after 300 s.
DEFAULT_LATENESS_S, MAX_LATENESS_S = 600, 3600


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Clock(StrEnum):
    TWELVE_HOUR = "12"
    TWENTY_FOUR_HOUR = "24"


@dataclass(frozen=True)
class ReadOptions:
    date_order: DateOrder | None = None
    clock: Clock | None = None
    zone: tzinfo = UTC  # For times that state no zone.
    columns: Mapping[str, str] = field(default_factory=dict)  # A log's own names, by role.
    sampling: int | None = None  # One packet in this many was recorded, where a log does not say.
    needs_times: bool = False  # If set, log rows without a time are counted and dropped.
    as_tables: bool = False  # If set, every log is a table of features, whatever its columns.

    def as_arguments(self) -> list[str]:
        """Return the equivalent command-line arguments."""
        zone = None if self.zone is UTC else self.zone
        given: list[tuple[str, object]] = [
            ("--date-order", self.date_order),
            ("--clock", self.clock),
            ("--timezone", zone),
            ("--sampling", self.sampling),
        ]
        given += [("--column", f"{role}={name}") for role, name in self.columns.items()]
        return [str(argument) for pair in given if pair[1] for argument in pair]


def parse_timezone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError("give a name such as Europe/Berlin, or an offset such as +02:00") from None
