"""Render a scan's result in any format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nadscan.outputs.options import Format, TableOptions

if TYPE_CHECKING:
    from nadscan.outputs.alert import Alert
    from nadscan.pipeline.result import ScanResult


@dataclass(frozen=True)
class LineFormat:
    """A format with one line per alert, which can therefore be written while a scan runs."""

    line: Callable[["Alert"], str]
    header: str = ""


def line_format(form: Format) -> LineFormat | None:
    from nadscan.outputs.formats import cef, csv, ecs, eve

    return {
        Format.JSON: LineFormat(ecs.ecs_line),
        Format.EVE: LineFormat(eve.eve_line),
        Format.CEF: LineFormat(cef.cef_line),
        Format.CSV: LineFormat(csv.csv_line, csv.CSV_HEADER),
    }.get(form)


def render(
    result: "ScanResult", form: Format, options: TableOptions, block_unverified: bool = False
) -> str:
    from nadscan.outputs.alert import to_alerts

    if lines := line_format(form):
        return lines.header + "".join(map(lines.line, to_alerts(result)))
    if form.is_blocklist:
        from nadscan.outputs.blocking import blocklist_of

        return blocklist_of(result, block_unverified).render(form)
    if form.is_list:
        from nadscan.outputs.exported import exported
        from nadscan.outputs.formats.indicators import render_indicators

        return render_indicators(exported(result), form)
    if form is Format.HTML:
        from nadscan.outputs.html import render_html

        return render_html(result)
    from nadscan.outputs.terminal.table import render_table

    return render_table(result, options)
