"""Lay out text for a terminal: in paragraphs, beside labels and in columns."""

import io
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rich.console import Console
from rich.text import Text

from nadscan.core.formatting import format_bytes, format_duration, printable
from nadscan.outputs.options import TableOptions

Row = Mapping[str, Any]
Layout = Mapping[str, Callable[[Row], str]]  # By its title, each column gives a row's cell.
_RIGHT = ("Flows", "Answered", "Duration", "Sent", "Received", "Clients", "Risk")
_FLEXIBLE, _MIN_WIDTH = ("Name", "Owner", "Incidents"), 16
GAP = "  "


def to_string(lines: list[Text], options: TableOptions) -> str:
    buffer = io.StringIO()
    console = Console(file=buffer, force_terminal=options.colour, soft_wrap=True)
    console.print(Text("\n").join(lines))
    return buffer.getvalue()


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Wrap between words only, so that an address always stays whole."""
    return textwrap.wrap(
        printable(text),
        max(width, 20),
        initial_indent=indent,
        subsequent_indent=indent + GAP * bool(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def column_lines(rows: Sequence[Row], columns: Layout, width: int) -> Iterator[Text]:
    """A column without values is left out. Names and owners give way if the rows are too wide."""
    cells = {title: [printable(cell(row)) for row in rows] for title, cell in columns.items()}
    cells = {name: [name, *(one or "-" for one in own)] for name, own in cells.items() if any(own)}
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


def _size(key: str, row: Row) -> str:
    is_partial = bool(row[key] and row.get("flows_with_unknown_size"))
    return "unknown" if row[key] is None else "at least " * is_partial + format_bytes(row[key])


def _duration(row: Row) -> str:
    return "" if row["duration_s"] is None else format_duration(row["duration_s"])


SIZES: Layout = {"Sent": partial(_size, "bytes_sent"), "Received": partial(_size, "bytes_received")}
DURATION: Layout = {"Duration": _duration}
