"""Format numbers, times and untrusted text for display."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from itertools import islice

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = (("days", 86400), ("h", 3600), ("min", 60))


def pluralise(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def list_briefly(items: Collection[object], max_items: int, separator: str = ", ") -> str:
    """Return a list such as "a, b and 3 others"."""
    more = len(items) - max_items
    rest = f" and {pluralise(more, 'other')}" if more > 0 else ""
    return separator.join(map(str, islice(items, max_items))) + rest


def list_in_words(items: Collection[object], max_items: int) -> str:
    """Return a list such as "a, b and c", or else a brief one."""
    if len(items) > max_items or len(items) < 2:
        return list_briefly(items, max_items)
    *firsts, last = items
    return f"{', '.join(map(str, firsts))} and {last}"


def format_duration(seconds: float) -> str:
    for unit, unit_s in _UNITS:
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:,.0f} {unit}"
    if seconds < 0.1:
        return "under 0.1 s" if seconds else "under 1 s"  # A log in whole seconds gives zero.
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def format_bytes(size_bytes: float) -> str:
    for unit, unit_bytes in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= unit_bytes:
            return f"{size_bytes / unit_bytes:,.{int(size_bytes < 10 * unit_bytes)}f} {unit}"
    return pluralise(round(size_bytes), "byte")


def to_datetime(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time_us))


def iso_time(time_us: int) -> str:
    return iso_datetime(to_datetime(time_us))


def iso_datetime(when: datetime) -> str:
    return f"{when:%Y-%m-%dT%H:%M:%S.%f}Z"


def printable(text: str) -> str:
    """Escape the characters that a terminal or a log would interpret."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
