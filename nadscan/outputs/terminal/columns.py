"""Lay out the rows of `show` and `overview` in columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from nadscan.core.formatting import format_bytes, format_duration, list_briefly, printable

Row = Mapping[str, Any]
_RIGHT = ("Flows", "Answered", "Duration", "Sent", "Received", "Clients", "Risk")
_FLEXIBLE, _MIN_WIDTH = ("Name", "Owner", "Incidents"), 16
_MAX_PORTS, _MAX_ADDRESSES = 2, 2


def column_lines(
    rows: Sequence[Row], columns: Mapping[str, Callable[[Row], str]], width: int
) -> Iterator[Text]:
    """A column without values is left out. Names and owners give way if the rows are too wide."""
    cells = {title: [printable(cell(row)) for row in rows] for title, cell in columns.items()}
    cells = {
        title: [title, *(one or "-" for one in own)] for title, own in cells.items() if any(own)
    }
    widths = {title: max(map(len, own)) for title, own in cells.items()}
    flexible = [title for title in _FLEXIBLE if title in widths]
    while flexible and sum(widths.values()) + 2 * len(widths) > width:
        if widths[widest := max(flexible, key=widths.__getitem__)] <= _MIN_WIDTH:
            break
        widths[widest] -= 1
    fitted = ([_fit(one, title, widths[title]) for one in own] for title, own in cells.items())
    for number, line in enumerate(zip(*fitted, strict=True)):
        yield Text("  " + "  ".join(line).rstrip(), "" if number else "dim")


def _fit(text: str, title: str, width: int) -> str:
    """A name keeps its end, which is its domain."""
    if len(text) > width:
        text = f"...{text[3 - width :]}" if title == "Name" else f"{text[: width - 3]}..."
    return text.rjust(width) if title in _RIGHT else text.ljust(width)


def plain(key: str) -> Callable[[Row], str]:
    return lambda row: "" if row.get(key) is None else str(row[key])


def count(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key]:,}"


def size(key: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if row[key] is None:
            return "unknown"
        return "at least " * bool(row[key] and row.get("flows_with_unknown_size")) + format_bytes(
            row[key]
        )

    return cell


def moment(key: str, is_one_day: bool) -> Callable[[Row], str]:
    return lambda row: row[key][11:19] if is_one_day else row[key][5:16].replace("T", " ")


def duration(row: Row) -> str:
    return "" if row["duration_s"] is None else format_duration(row["duration_s"])


def ports(row: Row) -> str:
    return ",".join(map(str, row["ports"][:_MAX_PORTS])) + ",..." * (len(row["ports"]) > _MAX_PORTS)


def addresses(row: Row) -> str:
    return (
        "no such name" if row["exists"] is False else list_briefly(row["addresses"], _MAX_ADDRESSES)
    )
