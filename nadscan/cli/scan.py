"""`nadscan scan`."""

import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.inputs import DateOrderOption, Inputs, read, status_of
from nadscan.cli.progress import progress
from nadscan.cli.terminal import Status, explain, refuse_to_overwrite, results_to, say
from nadscan.incidents.severity import Severity
from nadscan.inputs.sources import find_sources
from nadscan.model.bundled import DEFAULT_MODEL, find_model
from nadscan.words import counted

if TYPE_CHECKING:
    from nadscan.scan import ScanResult

_FILE_WIDTH = 120


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def scan(
    inputs: Inputs,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", envvar="NADSCAN_MODEL", help="A bundled model, or a model file."
        ),
    ] = DEFAULT_MODEL,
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
    date_order: DateOrderOption = None,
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
    from nadscan.model.file import read_model
    from nadscan.outputs.summary import render_summary
    from nadscan.scan import ScanResult, find_incidents, schema_of

    sources = find_sources(inputs)
    refuse_to_overwrite([output, summary], [model, *(source.path for source in sources)])
    result, error = ScanResult(model, None, Reading(blank_flows(0), []), []), None
    with results_to(summary) if summary else nullcontext() as summary_file:
        try:
            loaded = read_model(find_model(model))
            schema_of(loaded)
            result = replace(result, model=loaded, reading=read(sources, date_order, timed=True))
            flows = result.reading.flows
            if len(flows):
                with progress("Scoring", len(flows)) as advance:
                    result = replace(result, incidents=find_incidents(flows, loaded, advance))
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
    if (output or form is Format.JSON) and sys.stderr.isatty():
        found = counted(len(result.incidents), "incident")
        say(f"{found} in {counted(len(result.reading.flows), 'flow')}, by {result.model_name}")


def _status(result: "ScanResult", fail_on: Severity | None) -> Status:
    if fail_on and any(incident.severity.rank >= fail_on.rank for incident in result.incidents):
        return Status.INCIDENT
    return status_of(result.reading)
