"""Show where to start looking: `nadscan overview`."""

import json
from typing import Annotated

import typer

from nadscan.cli.config import ConfigOption
from nadscan.cli.console import exit_status, print_results, terminal_options
from nadscan.cli.examine import (
    ReadOnlyStateOption,
    ViewFormat,
    ViewFormatOption,
    examining,
    scanned,
)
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
    ScratchOption,
    SinceOption,
    TimezoneOption,
    UntilOption,
    read_settings,
    site_settings,
)
from nadscan.inputs.sources import find_sources

_TABLE_ROWS, _JSON_ROWS = 5, 100


def overview(
    context: typer.Context,
    inputs: Annotated[list[str], INPUTS],
    form: ViewFormatOption = ViewFormat.TABLE,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Rows in each list: 5, or 100 in JSON. 0 shows all."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    host: HostOption = None,
    state: ReadOnlyStateOption = None,
    indicators: IndicatorsOption = None,
    asn_db: AsnDbOption = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    home_net: HomeNetOption = None,
    allowlist: AllowlistOption = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
    sampling: SamplingOption = None,
    scratch: ScratchOption = None,
) -> None:
    """Show the riskiest hosts, and the largest, longest, rarest and newest traffic.

    An INPUT is as for scan. With the --state of earlier scans, it also shows the hosts, servers
    and services that are new.

    \b
    Examples:
      nadscan overview capture.pcap
      nadscan overview today/ --state nadscan.db --format json
    """
    import numpy as np

    from nadscan.outputs import overview as lists
    from nadscan.outputs.terminal.overview import render_overview
    from nadscan.pipeline.contacts import CONTACT

    reading = read_settings(columns, zone, date_order, clock, scratch, sampling)
    settings = site_settings(reading, context, model, home_net, allowlist, indicators, asn_db)
    settings.update({"since": since, "until": until, "host": host or []})
    is_json = form is ViewFormat.JSON
    top = (_JSON_ROWS if is_json else _TABLE_ROWS) if top is None else top
    with examining(sources := find_sources(inputs)):
        known = (result := scanned("overview", sources, settings, state)).recollection
        remembered = known.contacts if known else np.empty(0, CONTACT) if state else None
        found = lists.overview(result, remembered, top)
        print_results(
            json.dumps(found) + "\n"
            if is_json
            else render_overview(result, found, terminal_options(top))
        )
    raise typer.Exit(exit_status(result.inputs))
