"""Write the results of `nadscan scan`, at the end or while a live scan runs."""

import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from nadscan.cli.console import has_reader, print_results, results_to, say
from nadscan.cli.progress import TerminalListener
from nadscan.cli.signals import on_stop_signal
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.incidents.incident import Incident
from nadscan.inputs.loaded import needs_addresses_error
from nadscan.outputs.alert import to_alert
from nadscan.outputs.files import append_lines, is_stream, keeping_backup
from nadscan.outputs.options import Format, TableOptions
from nadscan.outputs.overview import far_outside
from nadscan.outputs.render import LineFormat, line_format, render
from nadscan.outputs.summary import idle_entries
from nadscan.outputs.terminal.table import render_overview, render_update
from nadscan.pipeline.live.loop import Watch
from nadscan.pipeline.result import ScanResult

_REWRITE_S = 10


@dataclass(frozen=True)
class OutputOptions:
    form: Format
    output: Path | None  # None for standard output.
    top: int
    show_flows: bool
    flagged: Path | None
    entry_ids: Sequence[str]
    is_quiet: bool

    def check(self) -> None:
        if self.entry_ids and self.form is not Format.TABLE:
            raise UsageError("--allow-entry prints TOML, so it takes no --format")
        if str(self.flagged) == str(self.output or "-"):
            raise UsageError("--flagged - needs --output, or two formats would share one stream")

    @property
    def needs_flows(self) -> str | None:
        """The option, if any, for which every flow must be kept to the end."""
        return "--allow-entry" if self.entry_ids else "--flagged" if self.flagged else None

    @property
    def prints_table(self) -> bool:
        """Then standard output has the summary too."""
        return self.form is Format.TABLE and not self.output

    @property
    def table(self) -> TableOptions:
        plain = TableOptions(top=self.top, show_flows=self.show_flows)
        if self.output:
            return plain
        width = shutil.get_terminal_size((plain.width, 0)).columns
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        return TableOptions(width, colour, self.top, self.show_flows)


def report(result: ScanResult, wanted: OutputOptions) -> None:
    option = "--format eve" if wanted.form is Format.EVE else wanted.needs_flows
    if result.inputs.feature_rows and option:
        raise needs_addresses_error(option)
    text = _rendered(result, wanted)
    with results_to(wanted.output) as file:
        file.write(text.encode())
    if wanted.flagged:
        from nadscan.outputs.flows import flagged_tables, writer_for

        with results_to(wanted.flagged) as file:
            writer_for(wanted.flagged)(flagged_tables(result), file)
    if not (wanted.entry_ids or (wanted.prints_table and text)):
        tell_outcome(result, wanted)


def tell_outcome(result: ScanResult, wanted: OutputOptions) -> None:
    """On standard error, for results that do not say it to the person who is watching."""
    idle = idle_entries(result)
    if sys.stderr.isatty() and not wanted.is_quiet and result.model:
        found = pluralise(result.counts.reported.total(), "incident")
        say(f"{found} in {pluralise(result.size, result.unit)}, by {result.model.name}")
        if unused := idle.get("unused"):
            say(f"unused in the allowlist: {unused}")
    if "expired" in idle and not result.lag:  # A live scan tells of each as it expires.
        say(f"expired in the allowlist: {idle['expired']}")
    if (drift := result.drift.figures())["far_outside_training"]:
        say(far_outside(drift, result.unit))


def _rendered(result: ScanResult, wanted: OutputOptions) -> str:
    if wanted.entry_ids:
        from nadscan.outputs.allowlist_entry import render_entries

        text, cautions = render_entries(result.incidents, wanted.entry_ids)
        for caution in cautions:
            say(caution)
        return text
    # So that cron, which mails whatever is printed, writes only when there is something to say.
    if wanted.is_quiet and wanted.prints_table and not result.counts.reported:
        return ""
    return render(result, wanted.form, wanted.table)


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
