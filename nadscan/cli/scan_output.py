"""Write the results of `nadscan scan` once it has finished."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nadscan.cli.console import open_output, print_results, say, terminal_options
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.incidents.incident import Incident
from nadscan.inputs.loaded import needs_addresses_error
from nadscan.outputs.closing import drift_warning, recollection_note
from nadscan.outputs.options import Format, TableOptions
from nadscan.outputs.render import render
from nadscan.outputs.summary import idle_entries
from nadscan.pipeline.result import ScanResult


@dataclass(frozen=True)
class OutputOptions:
    form: Format
    output: Path | None  # None for standard output.
    top: int
    show_flows: bool
    flagged: Path | None
    entry_ids: Sequence[str]
    is_quiet: bool
    only_new: bool
    block_unverified: bool
    predictions: Path | None = None

    def check(self) -> None:
        if self.entry_ids and self.form is not Format.TABLE:
            raise UsageError("--allow-entry prints TOML, so it takes no --format")
        streams = [str(path) for path in (self.output or "-", self.flagged, self.predictions)]
        if streams.count("-") > 1:
            option = "--flagged" if streams[1] == "-" else "--predictions"
            raise UsageError(f"{option} - needs --output, or two formats would share one stream")

    @property
    def needs_flows(self) -> str | None:
        """The name of the option, if any, that requires every flow to be kept until the end."""
        if self.form.is_list:
            return f"--format {self.form}"
        return "--allow-entry" if self.entry_ids else "--flagged" if self.flagged else None

    @property
    def needs_finished_input(self) -> str | None:
        return self.needs_flows or ("--predictions" if self.predictions else None)

    @property
    def prints_table(self) -> bool:
        """Whether the table, which includes the summary, goes to standard output."""
        return self.form is Format.TABLE and not self.output

    @property
    def table(self) -> TableOptions:
        options = TableOptions(top=self.top) if self.output else terminal_options(self.top)
        return replace(options, show_flows=self.show_flows)

    def shown_of(self, result: ScanResult) -> list[Incident]:
        """Return the incidents that this output tells someone of. A blocklist tells nobody."""
        if self.form is Format.TABLE:
            from nadscan.outputs.terminal.entries import shown_in_table

            return shown_in_table(result.incidents, self.top)
        return [] if self.form.is_list else result.incidents


def report(result: ScanResult, options: OutputOptions) -> bool:
    """Return False if the reader of standard output left before it had everything."""
    option = "--format eve" if options.form is Format.EVE else options.needs_flows
    if result.inputs.feature_rows and option:
        raise needs_addresses_error(option)
    text, is_delivered = _render(result, options), True
    if options.output:
        with open_output(options.output) as file:
            file.write(text.encode())
    else:
        is_delivered = print_results(text)
    if options.flagged:
        from nadscan.outputs.flows import flagged_tables, writer_for

        with open_output(options.flagged) as file:
            writer_for(options.flagged)(flagged_tables(result), file)
    if options.predictions:
        from nadscan.outputs.flows import writer_for
        from nadscan.outputs.predictions import prediction_tables

        with open_output(options.predictions) as file:
            writer_for(options.predictions)(prediction_tables(result), file)
    if not (options.entry_ids or (options.prints_table and text)):
        print_outcome(result, options)
    return is_delivered


def print_outcome(result: ScanResult, options: OutputOptions) -> None:
    """Summarise the outcome on standard error, for when the results do not show it to the user."""
    idle = idle_entries(result)
    if sys.stderr.isatty() and not options.is_quiet and result.model:
        found = pluralise(result.counts.reported.total(), "incident")
        say(f"{found} in {pluralise(result.size, result.unit)}, by {result.model.name}")
        if unused := idle.get("unused"):
            say(f"unused in the allowlist: {unused}")
    if "expired" in idle and not result.lag:  # A live scan reports each one as it expires.
        say(f"expired in the allowlist: {idle['expired']}")
    if (
        result.lists
        and result.recollection
        and result.recollection.forgotten_until_us
        and not options.is_quiet
    ):
        say(f"the indicators were {recollection_note(result)}")
    if (drift := result.drift.figures())["far_outside_training"]:
        say(drift_warning(drift, result.unit))


def _render(result: ScanResult, options: OutputOptions) -> str:
    if options.entry_ids:
        from nadscan.outputs.allowlist_entry import render_entries

        text, cautions = render_entries(result.incidents, options.entry_ids)
        for caution in cautions:
            say(caution)
        return text
    if options.form.is_blocklist:
        from nadscan.outputs.blocking import blocklist_of

        blocklist = blocklist_of(result, options.block_unverified)
        if not options.is_quiet:
            say(blocklist.note)
        return blocklist.render(options.form)
    if options.form.is_list:
        from nadscan.outputs.exported import decoy_note, exported
        from nadscan.outputs.formats.indicators import render_indicators

        found = exported(result)
        if not options.is_quiet and (note := decoy_note(found)):
            say(note)
        return render_indicators(found, options.form)
    # Cron mails whatever is printed, so print nothing unless there is an incident.
    if (
        (options.is_quiet or options.only_new)
        and options.prints_table
        and not result.counts.reported
    ):
        return ""
    return render(result, options.form, options.table)
