"""Write the results of `nadscan scan` while a live scan runs."""

import shutil
import sys
import time
from collections.abc import Iterator
from itertools import takewhile

from nadscan.api.live import Watch
from nadscan.cli.console import has_reader, open_output, print_results
from nadscan.cli.progress import TerminalListener
from nadscan.cli.scan_output import OutputOptions, print_outcome, report
from nadscan.cli.signals import on_stop_signal
from nadscan.incidents.incident import Incident
from nadscan.outputs.alert import to_alert
from nadscan.outputs.files import append_lines, is_stream, keeping_backup
from nadscan.outputs.options import TableOptions
from nadscan.outputs.render import LineFormat, line_format, render
from nadscan.outputs.terminal.table import render_closing, render_update

_REWRITE_S = 10


def report_live(watch: Watch, options: OutputOptions, *, is_endless: bool) -> None:
    """`is_endless` is false for a pipe, which may as well carry a finished capture."""
    with on_stop_signal(watch.stop), watch:
        if lines := line_format(options.form):
            _write_lines(watch, options, lines, is_endless)
        else:
            with keeping_backup(options.output, TerminalListener(options.is_quiet).note):
                _write_report(watch, options)
    if not watch.is_over:  # A reader such as `head` has closed the pipe.
        return
    result = watch.report().result
    if (is_endless or watch.was_stopped) and not (options.is_quiet or options.prints_table):
        width = shutil.get_terminal_size((TableOptions.width, 0)).columns
        sys.stderr.write(render_closing(result, TableOptions(width)))
    elif lines:
        print_outcome(result, options)


def _rounds(watch: Watch, options: OutputOptions) -> Iterator[list[Incident]]:
    return takewhile(lambda _: watch.is_over or options.output or has_reader(), watch.rounds())


def _write_lines(watch: Watch, options: OutputOptions, lines: LineFormat, is_endless: bool) -> None:
    """Write a line per alert. Append to a file, as it may hold alerts from before a restart."""
    is_first = True
    for updates in _rounds(watch, options):
        if updates or (is_first and (watch.is_over or is_endless)):
            text = "".join(lines.line(to_alert(incident, watch.model)) for incident in updates)
            if options.output:
                append_lines(options.output, text, lines.header)
            elif not print_results(lines.header * is_first + text):
                return
            is_first = False
        watch.remember(updates)


def _write_report(watch: Watch, options: OutputOptions) -> None:
    """Write the full report at the end. Until then, rewrite the file or print table updates."""
    has_printed, is_stale, written_at = False, False, -float("inf")
    for updates in _rounds(watch, options):
        is_stale, shown = is_stale or bool(updates), list[Incident]()
        if watch.is_over:
            break
        if options.output and not is_stream(options.output):
            if is_stale and time.monotonic() > written_at + _REWRITE_S:
                result = watch.report().result
                with open_output(options.output) as file:
                    file.write(render(result, options.form, options.table).encode())
                is_stale, written_at, shown = False, time.monotonic(), options.shown_of(result)
        elif updates and options.prints_table:
            has_printed = True
            if not print_results("".join(render_update(new, options.table) for new in updates)):
                return
            is_stale, shown = False, updates
        if not is_stale:
            watch.remember(shown)
    print_results("\n" * has_printed)
    if report(result := watch.report().result, options):
        watch.remember(options.shown_of(result))
