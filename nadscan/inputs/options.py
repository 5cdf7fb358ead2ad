"""What a user can say about inputs that the inputs do not say themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone, tzinfo
from enum import StrEnum
from zoneinfo import ZoneInfo

from nadscan.core.errors import UsageError

_OFFSET = re.compile(r"(?i)(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?")

# The columns that a user can point out, by the names that `nadscan flows` gives them.
NAMED_ROLES = (
    *("start", "date", "end", "duration", "duration_ms", "duration_us"),
    *("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "state", "action"),
    *("src_packets", "dst_packets", "src_bytes", "dst_bytes", "label"),
)

# How long after its start a live scan waits for a flow. Zeek logs a silent connection after 300 s.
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
    zone: tzinfo = UTC  # Of the times that name none.
    columns: Mapping[str, str] = field(default_factory=dict)  # A log's own names, by role.
    needs_times: bool = False  # A log's rows without any are then only counted.

    def as_arguments(self) -> list[str]:
        """The command line's options that give these."""
        zone = None if self.zone is UTC else self.zone
        given: list[tuple[str, object]] = [
            ("--date-order", self.date_order),
            ("--clock", self.clock),
            ("--timezone", zone),
        ]
        given += [("--column", f"{role}={name}") for role, name in self.columns.items()]
        return [str(word) for pair in given if pair[1] for word in pair]


def zone_named(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError("give a name such as Europe/Berlin, or an offset such as +02:00") from None
