"""What `scan` writes once it has its result."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nadscan.cli.terminal import Format, results_to, say
from nadscan.errors import UsageError
from nadscan.outputs.drift import far_outside
from nadscan.outputs.summary import idle_entries
from nadscan.scan import ScanResult
from nadscan.words import counted

_FILE_WIDTH = 120


@dataclass(frozen=True)
class Wanted:
    form: Format
    output: Path | None
    top: int
    show_flows: bool
    flagged: Path | None
    entry_ids: Sequence[str]

    def check(self) -> None:
        if self.entry_ids and self.form is not Format.TABLE:
            raise UsageError("--allow-entry prints TOML, so it takes no --format")
        if str(self.flagged) == str(self.output or "-"):
            raise UsageError("--flagged - needs --output, or two formats would share one stream")


def report(result: ScanResult, wanted: Wanted) -> None:
    text = _rendered(result, wanted)
    with results_to(wanted.output) as file:
        file.write(text.encode())
    if wanted.flagged:
        from nadscan.outputs.flagged import flagged_tables
        from nadscan.outputs.flows import writer_for

        with results_to(wanted.flagged) as file:
            writer_for(wanted.flagged)(flagged_tables(result), file)
    if wanted.entry_ids or (not wanted.output and wanted.form is Format.TABLE):
        return
    unit = result.reading.unit
    if sys.stderr.isatty():
        found = counted(len(result.severities), "incident")
        say(f"{found} in {counted(result.reading.size, unit)}, by {result.model_name}")
        for state, entries in idle_entries(result).items():
            say(f"{state} in the allowlist: {entries}")
    if (drift := result.drift.figures())["far_outside_training"]:
        say(far_outside(drift, unit))


def _rendered(result: ScanResult, wanted: Wanted) -> str:
    if wanted.entry_ids:
        from nadscan.outputs.allow_entry import render_entries

        text, cautions = render_entries(result.incidents, wanted.entry_ids)
        for caution in cautions:
            say(caution)
        return text
    if wanted.form is Format.JSON:
        from nadscan.outputs.ecs import render_ecs

        return render_ecs(result)
    from nadscan.outputs.table import TableOptions, render_table

    width = _FILE_WIDTH if wanted.output else shutil.get_terminal_size((_FILE_WIDTH, 0)).columns
    colour = sys.stdout.isatty() and not wanted.output
    return render_table(result, TableOptions(width, colour, wanted.top, wanted.show_flows))
