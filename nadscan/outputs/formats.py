"""The formats of `nadscan scan`. They are imported late, as `--help` needs only their names."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nadscan.outputs.alert import Alert
    from nadscan.result import ScanResult


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    EVE = "eve"
    CEF = "cef"
    CSV = "csv"
    HTML = "html"


@dataclass(frozen=True)
class TableOptions:
    width: int = 120
    colour: bool = False
    top: int = 30  # Zero lists every incident.
    show_flows: bool = False


@dataclass(frozen=True)
class LineFormat:
    """One that gives each alert a line, and so can be written while a scan goes on."""

    line: Callable[["Alert"], str]
    header: str = ""


def line_format(form: Format) -> LineFormat | None:
    from nadscan.outputs import cef, ecs, eve, sheet

    return {
        Format.JSON: LineFormat(ecs.ecs_line),
        Format.EVE: LineFormat(eve.eve_line),
        Format.CEF: LineFormat(cef.cef_line),
        Format.CSV: LineFormat(sheet.csv_line, sheet.CSV_HEADER),
    }.get(form)


def render(result: "ScanResult", form: Format, options: TableOptions) -> str:
    from nadscan.outputs.alert import alerts_of

    if lines := line_format(form):
        return lines.header + "".join(map(lines.line, alerts_of(result)))
    if form is Format.HTML:
        from nadscan.outputs.page import render_page

        return render_page(result)
    from nadscan.outputs.table import render_table

    return render_table(result, options)
