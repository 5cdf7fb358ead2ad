"""Declare the options of `nadscan scan`, and check that they go together."""

from dataclasses import dataclass, replace
from pathlib import Path

import typer

from nadscan.cli.config import is_preset
from nadscan.cli.console import terminal_options
from nadscan.cli.options import SCHEDULER, env_option, option
from nadscan.cli.output_checks import format_for
from nadscan.core.errors import UsageError
from nadscan.incidents.severity import Severity
from nadscan.inputs.options import DEFAULT_LATENESS_S
from nadscan.outputs.files import check_writable
from nadscan.outputs.options import Format, TableOptions


class ReportOptions:
    """These are keywords of the Python API too."""

    min_severity: Severity = env_option(
        "--min-severity", None, "Leave out less severe incidents.", Severity.LOW
    )
    state: Path | None = env_option(
        "--state", "FILE", "Remember incidents and contacts for later scans."
    )
    only_new: bool = env_option(
        "--only-new", None, "With --state: leave out what an earlier scan reported.", False
    )
    jobs: int | None = env_option("--jobs", "N", "Cores to use; by default all, up to 8.", min=1)
    scheduler: str | None = SCHEDULER


@dataclass
class ScanOptions:
    """Those that only the command has."""

    form: Format = env_option(
        "--format", None, "By default table, or what the extension of --output says."
    )
    output: Path | None = env_option("--output -o", "FILE", "Write the results to this file.")
    summary: Path | None = env_option(
        "--summary", "FILE", "Also write the counts to this file, as JSON."
    )
    flagged: Path | None = env_option(
        "--flagged", "FILE", "Also write every incident's flows, as CSV or .parquet."
    )
    predictions: Path | None = env_option(
        "--predictions", "FILE", "Also write the model's class for each row, as CSV or .parquet."
    )
    top: int = env_option("--top", "N", "How many entries the table has; 0 lists all.", 30, min=0)
    show_flows: bool = env_option("--show-flows", None, "List each incident's top flows.", False)
    is_quiet: bool = env_option(
        "--quiet -q", None, "Print no progress or notes, and no empty report.", False
    )
    fail_on: Severity | None = env_option(
        "--fail-on", None, "Exit with 1 if an incident is at least this severe."
    )
    entry_ids: list[str] | None = option(
        "--allow-entry", "ID", "Print only an allowlist entry for this incident."
    )
    block_unverified: bool = env_option(
        "--block-unverified", None, "Also block sources of only SYNs, which may be forged.", False
    )
    follows: bool = option("--follow -f", None, "Go on reading as files grow and rotate.", False)
    interface: str | None = option(
        "--interface -i", "NAME", "Capture from this interface (needs root)."
    )
    lateness_s: int = env_option(
        "--lateness", "SECONDS", "How long a live scan waits for a flow.", DEFAULT_LATENESS_S
    )

    def choose_format(self, context: typer.Context) -> None:
        """An --output on the command line wins over a format in the settings file."""
        form: Format | None = self.form
        is_standing_form, is_standing_output = (is_preset(context, n) for n in ("form", "output"))
        if self.entry_ids:  # The entry must not replace the results file that the settings name.
            form = Format.TABLE if is_standing_form or not form else form
            self.output = None if is_standing_output else self.output
        is_configured = is_standing_form and form == (context.default_map or {}).get("form")
        if not form or (is_configured and not is_standing_output):
            form = format_for(self.output, form)
        self.form, self.output = form, None if str(self.output) == "-" else self.output

    def check(self) -> None:
        if self.entry_ids and self.form is not Format.TABLE:
            raise UsageError("--allow-entry prints TOML, so it takes no --format")
        streams = [str(path) for path in (self.output or "-", self.flagged, self.predictions)]
        if streams.count("-") > 1:
            name = "--flagged" if streams[1] == "-" else "--predictions"
            raise UsageError(f"{name} - needs --output, or two formats would share one stream")
        for path in filter(None, (self.output, self.flagged, self.predictions)):
            check_writable(path)
        if self.is_endless and self.needs_finished_input:
            raise UsageError(
                f"{self.needs_finished_input} needs finished input, so it cannot run live"
            )

    @property
    def is_endless(self) -> bool:
        """This is false for a pipe, which may as well carry a finished capture."""
        return self.follows or bool(self.interface)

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
