"""`nadscan scan`."""

import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.inputs import Inputs, read, status_of, tell_problems
from nadscan.cli.options import (
    ClockOption,
    ColumnOption,
    DateOrderOption,
    TimezoneOption,
    read_options,
)
from nadscan.cli.progress import progress
from nadscan.cli.terminal import Format, Status, explain, refuse_to_overwrite, results_to, say
from nadscan.incidents.severity import Severity
from nadscan.inputs.sources import find_sources
from nadscan.model.bundled import DEFAULT_MODEL, DEFAULT_ROW_MODEL
from nadscan.outputs.drift import far_outside
from nadscan.words import counted

if TYPE_CHECKING:
    from nadscan.scan import ScanResult

_FILE_WIDTH = 120


def scan(
    inputs: Inputs,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            envvar="NADSCAN_MODEL",
            help="A bundled model, or a model file. [default: traffic, or nslkdd for KDD rows]",
        ),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", help="json is one Elastic Common Schema event a line.")
    ] = Format.TABLE,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results to this file.")
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the counts to this, as JSON.")
    ] = None,
    fail_on: Annotated[
        Severity | None, typer.Option(help="Exit with 1 if an incident is at least this severe.")
    ] = None,
    show_flows: Annotated[
        bool, typer.Option("--show-flows", help="List each incident's top flagged flows.")
    ] = False,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Incidents in the table; 0 lists them all.")
    ] = 30,
    columns: ColumnOption = None,
    zone: TimezoneOption = "UTC",
    date_order: DateOrderOption = None,
    clock: ClockOption = None,
) -> None:
    """Report the incidents in captures and flow logs.

    \b
    Examples:
      nadscan scan capture.pcap
      nadscan scan zeek-logs/ --format json --output incidents.json --fail-on high

    \b
    Exit status: 0 finished, 1 an incident reached --fail-on, 2 wrong usage,
    3 no usable input or model, 4 some input was damaged and the rest was scanned.
    """
    from nadscan.flow import blank_flows
    from nadscan.inputs.reading import Reading
    from nadscan.outputs.summary import render_summary
    from nadscan.scan import ScanResult, load_model, refusal_of_rows, scan_reading

    options = read_options(columns, zone, date_order, clock)
    sources = find_sources(inputs)
    name = model or DEFAULT_MODEL
    refuse_to_overwrite([output, summary], [name, *(source.path for source in sources)])
    result, error = ScanResult(name, None, Reading(blank_flows(0), [])), None
    with results_to(summary) if summary else nullcontext() as summary_file:
        try:
            loaded = load_model(name)  # Before reading, so that a wrong name costs no time.
            reading = read(sources, options).timed()
            if not model and reading.row_sets and not len(reading.flows):
                name, loaded = DEFAULT_ROW_MODEL, load_model(DEFAULT_ROW_MODEL)
            reading = reading.keeping_rows(lambda rows: refusal_of_rows(rows, loaded))
            tell_problems(reading)
            result = ScanResult(name, loaded, reading)
            if reading.size:
                with progress("Scoring", reading.size) as advance:
                    result = scan_reading(reading, name, loaded, advance)
                _report(result, form, output, top, show_flows)
            status = _status(result, fail_on)
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            status, error = Status.INTERRUPTED, "interrupted"
        except Exception as failure:
            status, error = Status.FAILED, explain(failure)
            say(error)
        if summary_file:
            summary_file.write(render_summary(result, status, error).encode())
    raise typer.Exit(status)


def _report(
    result: "ScanResult", form: Format, output: Path | None, top: int, show_flows: bool
) -> None:
    if form is Format.JSON:
        from nadscan.outputs.ecs import render_ecs

        text = render_ecs(result)
    else:
        from nadscan.outputs.table import TableOptions, render_table

        width = _FILE_WIDTH if output else shutil.get_terminal_size((_FILE_WIDTH, 0)).columns
        text = render_table(
            result, TableOptions(width, sys.stdout.isatty() and not output, top, show_flows)
        )
    with results_to(output) as file:
        file.write(text.encode())
    if not output and form is Format.TABLE:
        return
    unit = result.reading.unit
    if sys.stderr.isatty():
        found = counted(len(result.severities), "incident")
        say(f"{found} in {counted(result.reading.size, unit)}, by {result.model_name}")
    if (drift := result.drift.figures())["far_outside_training"]:
        say(far_outside(drift, unit))


def _status(result: "ScanResult", fail_on: Severity | None) -> Status:
    if fail_on and any(severity.rank >= fail_on.rank for severity in result.severities):
        return Status.INCIDENT
    return status_of(result.reading)
