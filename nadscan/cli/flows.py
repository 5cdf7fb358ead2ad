"""Export flows or their features: `nadscan flows`."""

from pathlib import Path
from typing import Any

import typer

from nadscan.cli.console import exit_status, open_output
from nadscan.cli.options import HostOptions, TrafficOptions, argument, option, with_options
from nadscan.cli.output_checks import FLOW_EXTENSIONS, check_output, refuse_to_overwrite
from nadscan.cli.progress import TerminalListener, reading
from nadscan.features import SchemaName
from nadscan.inputs.sources import find_sources


@with_options(HostOptions, TrafficOptions)
def flows(
    context: typer.Context,
    inputs: list[str] = argument("INPUT"),
    schema: SchemaName = option(
        "--schema",
        None,
        "The flows themselves, or the features that a model reads.",
        SchemaName.FLOW,
    ),
    output: Path | None = option(
        "--output -o", "FILE", "Parquet if the name ends in .parquet, otherwise CSV."
    ),
    **settings: Any,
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
    from nadscan.outputs.flows import writer_for

    sources, listener = find_sources(inputs), TerminalListener()
    refuse_to_overwrite([output], [source.path for source in sources])
    check_output("--output", output, FLOW_EXTENSIONS)
    with reading(sources, listener):
        tables, loaded = read_flow_tables(sources, schema, listener, **settings)
        with open_output(output) as file:
            writer_for(output)(tables, file)
    raise typer.Exit(exit_status(loaded.problems))
