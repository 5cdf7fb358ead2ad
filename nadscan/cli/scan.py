"""Define the options of `nadscan scan`, and start the scan."""

from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.config import ConfigOption, is_preset
from nadscan.cli.options import (
    INPUTS,
    AllowlistOption,
    AsnDbOption,
    ClockOption,
    ColumnOption,
    DateOrderOption,
    HomeNetOption,
    HostOption,
    IndicatorsOption,
    ModelOption,
    SamplingOption,
    SchedulerOption,
    ScratchOption,
    SinceOption,
    TimezoneOption,
    UntilOption,
    env_option,
    read_settings,
    site_settings,
)
from nadscan.cli.output_checks import format_for, refuse_to_overwrite
from nadscan.incidents.severity import Severity
from nadscan.inputs.options import DEFAULT_LATENESS_S
from nadscan.inputs.sources import find_sources
from nadscan.outputs.options import Format


def scan(
    context: typer.Context,
    inputs: Annotated[list[str] | None, INPUTS] = None,
    form: Annotated[
        Format | None,
        env_option(
            "--format",
            None,
            "By default table, or as the ending of --output says. json is one "
            "Elastic Common Schema event a line.",
        ),
    ] = None,
    output: Annotated[
        Path | None, env_option("--output", "FILE", "Write the results to this file.", "-o")
    ] = None,
    summary: Annotated[
        Path | None, env_option("--summary", "FILE", "Also write the counts to this file, as JSON.")
    ] = None,
    flagged: Annotated[
        Path | None,
        env_option(
            "--flagged",
            "FILE",
            "Also write every incident's flows, as CSV or .parquet. "
            "A score of 0 marks one that only led up to flagged ones.",
        ),
    ] = None,
    predictions: Annotated[
        Path | None,
        env_option(
            "--predictions",
            "FILE",
            "Also write each row's or flow's class and probabilities, as CSV or .parquet.",
        ),
    ] = None,
    min_severity: Annotated[
        Severity, env_option("--min-severity", None, "Leave out less severe incidents.")
    ] = Severity.LOW,
    since: SinceOption = None,
    until: UntilOption = None,
    host: HostOption = None,
    indicators: IndicatorsOption = None,
    asn_db: AsnDbOption = None,
    state: Annotated[
        Path | None,
        env_option("--state", "FILE", "Remember incidents and contacts for later scans."),
    ] = None,
    only_new: Annotated[
        bool,
        env_option("--only-new", None, "With --state: leave out what an earlier scan reported."),
    ] = False,
    block_unverified: Annotated[
        bool,
        env_option(
            "--block-unverified",
            None,
            "In a blocklist, add sources of mere SYNs, which can be forged.",
        ),
    ] = False,
    config: ConfigOption = None,
    fail_on: Annotated[
        Severity | None,
        env_option("--fail-on", None, "Exit with 1 if an incident is at least this severe."),
    ] = None,
    quiet: Annotated[
        bool,
        env_option("--quiet", None, "Print no progress or notes, and no empty report.", "-q"),
    ] = False,
    top: Annotated[
        int, env_option("--top", "N", "How many entries the table has; 0 lists all.", min=0)
    ] = 30,
    show_flows: Annotated[
        bool, env_option("--show-flows", None, "List each incident's top flagged flows.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on reading as the files grow and rotate.")
    ] = False,
    interface: Annotated[
        str | None,
        typer.Option(
            "--interface", "-i", metavar="NAME", help="Capture from this interface (needs root)."
        ),
    ] = None,
    lateness: Annotated[
        int, env_option("--lateness", "SECONDS", "How long a live scan waits for a flow.")
    ] = DEFAULT_LATENESS_S,
    jobs: Annotated[
        int | None, env_option("--jobs", "N", "Cores to use; by default all, up to 8.", min=1)
    ] = None,
    scheduler: SchedulerOption = None,
    scratch: ScratchOption = None,
    model: ModelOption = None,
    home_net: HomeNetOption = None,
    allowlist: AllowlistOption = None,
    allow_entry: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Print only an allowlist entry for this incident."),
    ] = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
    sampling: SamplingOption = None,
) -> None:
    """Find the incidents in captures, logs or live traffic.

    An INPUT is a capture, a flow log, or a resolver's or proxy's log, compressed or not: a file, a
    folder, or - for standard input. With a --model that was trained on a table, it is such a table.
    With --state and --indicators it may be left out, to search only the remembered contacts.

    \b
    Examples:
      nadscan scan capture.pcap
      nadscan scan capture.pcap --format html --output report.html
      nadscan scan zeek-logs/ --format json --output incidents.json --fail-on high
      nadscan scan conn.log --allow-entry 3fa2c1d9 >> allow.toml
      nadscan scan conn.log --allowlist allow.toml --home-net 192.0.2.0/24
      nadscan scan yesterday/ --state nadscan.db --only-new
      nadscan scan conn.log --indicators cert-list.txt
      nadscan scan --state nadscan.db --indicators cert-list.txt
      nadscan scan capture.pcap --format stix --output indicators.json
      nadscan scan conn.log --format blocklist
      nadscan scan --follow conn.log --format eve
      tcpdump -U -w - | nadscan scan - --format json

    \b
    Exit status: 0 finished, 1 an incident reached --fail-on, 2 wrong usage,
    3 no usable input or model, 4 some input was damaged and the rest was scanned.
    1 wins over 4.
    """
    interface = None if inputs and is_preset(context, "interface") else interface
    if bool(inputs) == bool(interface) and (inputs or follow or not (state and indicators)):
        context.fail("Name either an INPUT or an --interface.")
    if allow_entry:  # The entry must not replace the results file that the site's settings name.
        form = Format.TABLE if not form or is_preset(context, "form") else form
        output = None if is_preset(context, "output") else output
        only_new = False
    is_configured = context.default_map and form == context.default_map.get("form")
    if is_configured and is_preset(context, "form") and output and not is_preset(context, "output"):
        form = format_for(output, form)
    form = form or format_for(output)
    only_new &= not form.is_list  # A firewall needs the known attackers too.
    sources = find_sources(inputs or [])
    paths = (
        model,
        asn_db,
        *(allowlist or ()),
        *(indicators or ()),
        *(source.path for source in sources),
    )
    refuse_to_overwrite(
        [output, summary, flagged, predictions, state], [str(path) for path in paths if path]
    )

    from nadscan.cli.scan_output import OutputOptions
    from nadscan.cli.scan_run import Live, ScanRun

    reading = read_settings(columns, zone, date_order, clock, scratch, sampling)
    settings = site_settings(reading, context, model, home_net, allowlist, indicators, asn_db)
    settings.update({"min_severity": min_severity, "jobs": jobs, "scheduler": scheduler})
    settings.update({"state": state, "only_new": only_new})
    settings.update({"since": since, "until": until, "host": host or []})
    output = None if str(output) == "-" else output
    options = OutputOptions(
        form,
        output,
        top,
        show_flows,
        flagged,
        allow_entry or [],
        quiet,
        only_new,
        block_unverified,
        predictions,
    )
    run = ScanRun(settings, options, Live(follow, interface, lateness))
    raise typer.Exit(run.run(sources, summary, fail_on))
