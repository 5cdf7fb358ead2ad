"""Narrow what is reported or exported to a time range and to some hosts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np

from nadscan.core.addresses import IPNetwork, are_within, is_within
from nadscan.core.flow import END_OF_TIME_US, NO_TIME, SECOND_US, Flows, Mask
from nadscan.incidents.incident import Incident

_AGO = re.compile(r"(\d{1,6}) *(m|min|h|d|w)")
_UNITS_S = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


@dataclass(frozen=True)
class Selection:
    since_us: int = NO_TIME
    until_us: int = END_OF_TIME_US  # Exclusive.
    hosts: Sequence[IPNetwork] = ()

    def __bool__(self) -> bool:
        return (self.since_us, self.until_us) != (NO_TIME, END_OF_TIME_US) or bool(self.hosts)

    def covers(self, incident: Incident) -> bool:
        """An incident is kept whole if any of its time lies in the range."""
        activity = incident.activity
        if activity.last_us < self.since_us or activity.first_us >= self.until_us:
            return False
        sides = (activity.tallies[side].values for side in ("sources", "targets"))
        return not self.hosts or any(are_within(side, self.hosts).any() for side in sides)

    def matches(self, flows: Flows) -> Mask:
        """A flow goes by its start, so that adjacent ranges share none."""
        found = (flows["start_us"] >= self.since_us) & (flows["start_us"] < self.until_us)
        if self.hosts:
            found &= is_within(flows, "src", self.hosts) | is_within(flows, "dst", self.hosts)
        return np.asarray(found)


EVERYTHING = Selection()


def parse_time_us(given: str | datetime, zone: tzinfo) -> int:
    """A ValueError tells the user what to write instead."""
    text, now = str(given).strip().lower(), datetime.now(zone)
    try:
        if ago := _AGO.fullmatch(text):
            return _microseconds(now) - int(ago[1]) * _UNITS_S[ago[2][0]] * SECOND_US
        if text in _DAYS_AGO:
            text = str(now.date() - timedelta(days=_DAYS_AGO[text]))
        time = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        return _microseconds(time if time.tzinfo else time.replace(tzinfo=zone))
    except (ValueError, OverflowError):
        examples = "2025-03-14, 2025-03-14T09:30, yesterday or 24h"
        raise ValueError(f"{given} is not a time such as {examples}") from None


def _microseconds(time: datetime) -> int:
    return round(time.timestamp() * SECOND_US)
