"""What a user can say about inputs that the inputs do not say themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from enum import StrEnum

# The columns that a user can point out, by the names that `nadscan flows` gives them.
NAMED_ROLES = (
    *("start", "date", "end", "duration", "duration_ms", "duration_us"),
    *("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "state", "action"),
    *("src_packets", "dst_packets", "src_bytes", "dst_bytes", "label"),
)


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
