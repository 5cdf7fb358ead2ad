"""`nadscan flows`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nadscan.cli.inputs import Inputs, read, status_of, tell_problems
from nadscan.cli.options import (
    ClockOption,
    ColumnOption,
    DateOrderOption,
    TimezoneOption,
    read_options,
)
from nadscan.cli.terminal import refuse_to_overwrite, results_to
from nadscan.inputs.sources import find_sources


class SchemaName(StrEnum):
    FLOW = "flow"
    KDD = "kdd"
    NCTU = "nctu"
    BEHAVIOUR = "behaviour"


def flows(
    inputs: Inputs,
    schema: Annotated[
        SchemaName, typer.Option(help="The flows themselves, or the features that a model reads.")
    ] = SchemaName.FLOW,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Parquet if the name ends in .parquet, otherwise CSV."),
    ] = None,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
) -> None:
    """Export flows, or their features, as CSV or Parquet.

    \b
    Examples:
      nadscan flows capture.pcap > flows.csv
      nadscan flows conn.log --schema behaviour --output features.parquet
    """
    from nadscan.outputs.flows import feature_tables, flow_tables, writer_for

    options = read_options(columns, zone, date_order, clock)
    sources = find_sources(inputs)
    refuse_to_overwrite([output], [source.path for source in sources])
    reading = read(sources, options)
    wants_features = schema is not SchemaName.FLOW
    reading = reading.timed() if wants_features else reading
    reading = reading.keeping_rows(lambda rows: "it holds KDD features, not flows")
    tell_problems(reading)
    if len(found := reading.flows):
        tables = feature_tables(found, schema) if wants_features else flow_tables(found)
        with results_to(output) as file:
            writer_for(output)(tables, file)
    raise typer.Exit(status_of(reading))
