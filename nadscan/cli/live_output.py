"""Write the results of `nadscan scan` while a live scan runs."""

import sys
import time
from collections.abc import Iterator
from itertools import takewhile

from nadscan.api.live import Watch
from nadscan.cli.console import has_reader, print_results, terminal_options
from nadscan.cli.progress import TerminalListener
from nadscan.cli.scan_options import ScanOptions
from nadscan.cli.scan_output import print_outcome, report, shown_of
from nadscan.cli.signals import on_stop_signal
from nadscan.incidents.incident import Incident
from nadscan.outputs.alert import to_alert
from nadscan.outputs.files import append_lines, is_stream, keeping_backup
from nadscan.outputs.options import TableOptions
from nadscan.outputs.render import LINE_FORMATS, LineFormat, render
from nadscan.outputs.terminal.table import render_closing, render_update

_REWRITE_S = 10


def report_live(watch: Watch, options: ScanOptions, only_new: bool) -> None:
    with on_stop_signal(watch.stop), watch:
        if lines := LINE_FORMATS.get(options.form):
            _write_lines(watch, options, lines)
        else:
            with keeping_backup(options.output, TerminalListener(options.is_quiet).note):
                _write_report(watch, options, only_new)
    if not watch.is_over:  # A reader such as `head` has closed the pipe.
        return
    result = watch.report().result
    if (options.is_endless or watch.was_stopped) and not (options.is_quiet or options.prints_table):
        sys.stderr.write(render_closing(result, TableOptions(terminal_options(0).width)))
    elif lines:
        print_outcome(result, options)


def _rounds(watch: Watch, options: ScanOptions) -> Iterator[list[Incident]]:
    return takewhile(lambda _: watch.is_over or options.output or has_reader(), watch.rounds())


def _write_lines(watch: Watch, options: ScanOptions, lines: LineFormat) -> None:
    """Write a line per alert. Append to a file, as it may hold alerts from before a restart."""
    is_first = True
    for updates in _rounds(watch, options):
        if updates or (is_first and (watch.is_over or options.is_endless)):
            text = "".join(lines.line(to_alert(incident, watch.model)) for incident in updates)
            if options.output:
                append_lines(options.output, text, lines.header)
            elif not print_results(lines.header * is_first + text):
                return
            is_first = False
        watch.remember(updates)


def _write_report(watch: Watch, options: ScanOptions, only_new: bool) -> None:
    """Write the full report at the end. Until then, rewrite the file or print table updates."""
    has_printed, is_stale, written_at = False, False, -float("inf")
    for updates in _rounds(watch, options):
        is_stale, shown = is_stale or bool(updates), list[Incident]()
        if watch.is_over:
            break
        if options.output and not is_stream(options.output):
            if is_stale and time.monotonic() > written_at + _REWRITE_S:
                result = watch.report().result
                print_results(render(result, options.form, options.table), options.output)
                is_stale, written_at, shown = False, time.monotonic(), shown_of(result, options)
        elif updates and options.prints_table:
            has_printed = True
            if not print_results("".join(render_update(new, options.table) for new in updates)):
                return
            is_stale, shown = False, updates
        if not is_stale:
            watch.remember(shown)
    print_results("\n" * has_printed)
    if report(result := watch.report().result, options, only_new):
        watch.remember(shown_of(result, options))
