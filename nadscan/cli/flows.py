"""Export flows or their features: `nadscan flows`."""

from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.config import ConfigOption
from nadscan.cli.console import exit_status, exiting_on_errors, open_output, refuse_tty_input, say
from nadscan.cli.options import (
    INPUTS,
    ClockOption,
    ColumnOption,
    DateOrderOption,
    HostOption,
    SamplingOption,
    ScratchOption,
    SinceOption,
    TimezoneOption,
    UntilOption,
    read_settings,
)
from nadscan.cli.output_checks import FLOW_EXTENSIONS, check_extension, refuse_to_overwrite
from nadscan.cli.progress import TerminalListener, noting_compilation
from nadscan.cli.signals import terminating_cleanly
from nadscan.features import SchemaName
from nadscan.inputs.sources import find_sources


def flows(
    inputs: Annotated[list[str], INPUTS],
    schema: Annotated[
        SchemaName, typer.Option(help="The flows themselves, or the features that a model reads.")
    ] = SchemaName.FLOW,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Parquet if the name ends in .parquet, otherwise CSV.",
        ),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    host: HostOption = None,
    config: ConfigOption = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
    sampling: SamplingOption = None,
    scratch: ScratchOption = None,
) -> None:
    """Export flows, or their features, as CSV or Parquet.

    An INPUT is a capture or a flow log, compressed or not: a file, a folder, or - for standard
    input.

    \b
    Examples:
      nadscan flows capture.pcap > flows.csv
      nadscan flows conn.log --schema behaviour --output features.parquet
    """
    from nadscan.api.batch import read_flow_tables
    from nadscan.cli.output_checks import refuse_to_replace_traffic
    from nadscan.engine.workers import using_cores
    from nadscan.outputs.flows import writer_for

    settings = read_settings(columns, zone, date_order, clock, scratch, sampling)
    settings.update({"since": since, "until": until, "host": host or []})
    sources = find_sources(inputs)
    refuse_to_overwrite([output], [source.path for source in sources])
    with exiting_on_errors():
        refuse_to_replace_traffic(output, with_flows=True)
        check_extension("--output", output, FLOW_EXTENSIONS)
        refuse_tty_input(sources)
        with terminating_cleanly(), noting_compilation(say), using_cores(None):
            tables, loaded = read_flow_tables(sources, schema, TerminalListener(), settings)
            with open_output(output) as file:
                writer_for(output)(tables, file)
    raise typer.Exit(exit_status(loaded))
