"""Write the results of `nadscan scan` once it has finished."""

import sys

from nadscan.cli.console import open_output, print_results, say
from nadscan.cli.progress import TerminalListener
from nadscan.cli.scan_options import ScanOptions
from nadscan.core.formatting import pluralise
from nadscan.incidents.incident import Incident
from nadscan.inputs.loaded import needs_addresses_error
from nadscan.outputs.allowlist_entry import render_entries
from nadscan.outputs.closing import drift_warning, recollection_note
from nadscan.outputs.options import Format
from nadscan.outputs.render import render
from nadscan.outputs.summary import idle_entries
from nadscan.outputs.terminal.entries import shown_in_table
from nadscan.pipeline.result import ScanResult


def report(result: ScanResult, options: ScanOptions, only_new: bool) -> bool:
    """Return False if the reader of standard output left before it had everything."""
    option = "--format eve" if options.form is Format.EVE else options.needs_flows
    if result.inputs.feature_rows and option:
        raise needs_addresses_error(option)
    if options.entry_ids:
        text = render_entries(result.incidents, options.entry_ids, say)
    elif (options.is_quiet or only_new) and options.prints_table and not result.counts.reported:
        text = ""  # Cron mails whatever is printed.
    else:
        note = TerminalListener(options.is_quiet).note
        text = render(result, options.form, options.table, options.block_unverified, note)
    is_delivered = print_results(text, options.output)
    if options.flagged or options.predictions:
        from nadscan.outputs.flows import flagged_tables, prediction_tables, writer_for

        exports = (options.flagged, flagged_tables), (options.predictions, prediction_tables)
        for path, tables in exports:
            if path:
                with open_output(path) as file:
                    writer_for(path)(tables(result), file)
    if not (options.entry_ids or (options.prints_table and text)):
        print_outcome(result, options)
    return is_delivered


def shown_of(result: ScanResult, options: ScanOptions) -> list[Incident]:
    """Return the incidents that this output tells someone of. A blocklist tells nobody."""
    if options.form is Format.TABLE:
        return shown_in_table(result.incidents, options.top)
    return [] if options.form.is_list else result.incidents


def print_outcome(result: ScanResult, options: ScanOptions) -> None:
    """Summarise the outcome on standard error, for when the results do not show it to the user."""
    idle = idle_entries(result)
    if sys.stderr.isatty() and not options.is_quiet and result.model:
        found = pluralise(result.counts.reported.total(), "incident")
        say(f"{found} in {pluralise(result.size, result.unit)}, by {result.model.name}")
        if unused := idle.get("unused"):
            say(f"unused in the allowlist: {unused}")
    if "expired" in idle and not result.lag:  # A live scan reports each one as it expires.
        say(f"expired in the allowlist: {idle['expired']}")
    has_forgotten = result.recollection and result.recollection.forgotten_until_us
    if result.lists and has_forgotten and not options.is_quiet:
        say(f"the indicators were {recollection_note(result)}")
    if (drift := result.drift.figures())["far_outside_training"]:
        say(drift_warning(drift, result.unit))
