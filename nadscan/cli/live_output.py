"""Write the results of `nadscan scan` while a live scan runs."""

import shutil
import sys
import time
from collections.abc import Iterator
from itertools import takewhile

from nadscan.api.live import Watch
from nadscan.cli.console import has_reader, print_results, results_to
from nadscan.cli.progress import TerminalListener
from nadscan.cli.scan_output import OutputOptions, report, tell_outcome
from nadscan.cli.signals import on_stop_signal
from nadscan.incidents.incident import Incident
from nadscan.outputs.alert import to_alert
from nadscan.outputs.files import append_lines, is_stream, keeping_backup
from nadscan.outputs.options import TableOptions
from nadscan.outputs.render import LineFormat, line_format, render
from nadscan.outputs.terminal.table import render_overview, render_update

_REWRITE_S = 10


def report_live(watch: Watch, wanted: OutputOptions, *, is_endless: bool) -> None:
    """`is_endless` is false for a pipe, which may as well carry a finished capture."""
    with watch, on_stop_signal(watch.stop):
        if lines := line_format(wanted.form):
            _write_lines(watch, wanted, lines, is_endless)
        else:
            with keeping_backup(wanted.output, TerminalListener(wanted.is_quiet).note):
                _write_page(watch, wanted)
    if not watch.is_over:  # A reader such as `head` has seen enough.
        return
    result = watch.report().result
    if (is_endless or watch.was_stopped) and not (wanted.is_quiet or wanted.prints_table):
        width = shutil.get_terminal_size((TableOptions.width, 0)).columns
        sys.stderr.write(render_overview(result, TableOptions(width)))
    elif lines:
        tell_outcome(result, wanted)


def _rounds(watch: Watch, wanted: OutputOptions) -> Iterator[list[Incident]]:
    return takewhile(lambda news: watch.is_over or wanted.output or has_reader(), watch.rounds())


def _write_lines(watch: Watch, wanted: OutputOptions, lines: LineFormat, is_endless: bool) -> None:
    """A file is only ever added to, as it may hold the alerts from before a restart."""
    is_first = True
    for news in _rounds(watch, wanted):
        if not (news or (is_first and (watch.is_over or is_endless))):
            continue
        text = "".join(lines.line(to_alert(incident, watch.model)) for incident in news)
        if wanted.output:
            append_lines(wanted.output, text, lines.header)
        elif not print_results(lines.header * is_first + text):
            return
        is_first = False


def _write_page(watch: Watch, wanted: OutputOptions) -> None:
    """The whole report comes at the end. Till then a file is rewritten, and a table gives news."""
    has_printed, is_stale, written_at = False, False, -float("inf")
    for news in _rounds(watch, wanted):
        is_stale |= bool(news)
        if watch.is_over:
            break
        if wanted.output and not is_stream(wanted.output):
            if is_stale and time.monotonic() > written_at + _REWRITE_S:
                with results_to(wanted.output) as file:
                    file.write(render(watch.report().result, wanted.form, wanted.table).encode())
                is_stale, written_at = False, time.monotonic()
        elif news and wanted.prints_table:
            has_printed = True
            if not print_results("".join(render_update(one, wanted.table) for one in news)):
                return
    print_results("\n" * has_printed)
    report(watch.report().result, wanted)
