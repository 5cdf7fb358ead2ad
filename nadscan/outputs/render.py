"""Render a scan's result in any format."""

from collections.abc import Callable
from typing import NamedTuple

from nadscan.core.listener import DEFAULT_LISTENER
from nadscan.outputs.alert import Alert, to_alerts
from nadscan.outputs.formats import cef, csv, ecs, eve
from nadscan.outputs.formats.blocklist import blocklist_of
from nadscan.outputs.formats.indicators import render_indicators
from nadscan.outputs.options import Format, TableOptions
from nadscan.pipeline.result import ScanResult


class LineFormat(NamedTuple):
    """A format with one line per alert, which can therefore be written while a scan runs."""

    line: Callable[[Alert], str]
    header: str = ""


LINE_FORMATS = {
    Format.JSON: LineFormat(ecs.ecs_line),
    Format.EVE: LineFormat(eve.eve_line),
    Format.CEF: LineFormat(cef.cef_line),
    Format.CSV: LineFormat(csv.csv_line, csv.CSV_HEADER),
}


def render(
    result: ScanResult,
    form: Format,
    options: TableOptions,
    block_unverified: bool = False,
    note: Callable[[str], None] = DEFAULT_LISTENER.note,
) -> str:
    """`note` is told what a blocklist or a list of indicators leaves out."""
    if lines := LINE_FORMATS.get(form):
        return lines.header + "".join(map(lines.line, to_alerts(result)))
    if form.is_blocklist:
        note((blocklist := blocklist_of(result, block_unverified)).note)
        return blocklist.render(form)
    if form.is_list:
        return render_indicators(result, form, note)
    if form is Format.HTML:
        from nadscan.outputs.html import render_html  # Jinja and Rich are slow to import.

        return render_html(result)
    from nadscan.outputs.terminal.table import render_table

    return render_table(result, options)
