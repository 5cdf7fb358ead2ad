"""`nadscan scan`."""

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
from nadscan.errors import UsageError
from nadscan.incidents.severity import Severity
from nadscan.inputs.sources import find_sources
from nadscan.model.bundled import DEFAULT_MODEL, DEFAULT_ROW_MODEL

if TYPE_CHECKING:
    from nadscan.addresses import IPNetwork
    from nadscan.inputs.reading import Reading
    from nadscan.scan import ScanResult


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
    flagged: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write every incident's flows, as CSV or .parquet."),
    ] = None,
    home_net: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NETWORK,...",
            help="Your own addresses. [default: Zeek's local hosts, or else private ranges]",
        ),
    ] = None,
    allowlist: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Expected traffic not to report, as TOML.")
    ] = None,
    allow_entry: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Print only an allowlist entry for this incident."),
    ] = None,
    fail_on: Annotated[
        Severity | None, typer.Option(help="Exit with 1 if an incident is at least this severe.")
    ] = None,
    show_flows: Annotated[
        bool, typer.Option("--show-flows", help="List each incident's top flagged flows.")
    ] = False,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="Entries in the table; 0 lists every incident.")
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
      nadscan scan conn.log --allow-entry 3fa2c1d9 >> allow.toml
      nadscan scan conn.log --allowlist allow.toml --home-net 192.0.2.0/24

    \b
    Exit status: 0 finished, 1 an incident reached --fail-on, 2 wrong usage,
    3 no usable input or model, 4 some input was damaged and the rest was scanned.
    """
    from nadscan.cli.report import Wanted, report
    from nadscan.flow import blank_flows
    from nadscan.incidents.allowlist_file import read_allowlist
    from nadscan.incidents.findings import Site
    from nadscan.inputs.reading import Reading
    from nadscan.outputs.summary import render_summary
    from nadscan.scan import ScanResult, load_model, refusal_of_rows, scan_reading

    options = read_options(columns, zone, date_order, clock)
    home, sources = _home_networks(home_net or []), find_sources(inputs)
    name = model or DEFAULT_MODEL
    in_use = [name, *(source.path for source in sources)]
    refuse_to_overwrite([output, summary, flagged], [*in_use, allowlist] if allowlist else in_use)
    wanted = Wanted(form, output, top, show_flows, flagged, allow_entry or [])
    result, error = ScanResult(name, None, Reading(blank_flows(0), [])), None
    with results_to(summary) if summary else nullcontext() as summary_file:
        try:
            wanted.check()
            loaded = load_model(name)  # Before reading, so that a wrong name costs no time.
            site = Site(home, read_allowlist(allowlist, loaded.classes[1:]) if allowlist else [])
            reading = read(sources, options).timed()
            if not model and reading.row_sets and not len(reading.flows):
                name, loaded = DEFAULT_ROW_MODEL, load_model(DEFAULT_ROW_MODEL)
            reading = reading.keeping_rows(lambda rows: refusal_of_rows(rows, loaded))
            _refuse_rows(
                reading,
                {"--allowlist": allowlist, "--allow-entry": allow_entry, "--flagged": flagged},
            )
            tell_problems(reading)
            result = ScanResult(name, loaded, reading)
            if reading.size:
                with progress("Scoring", reading.size) as advance:
                    result = scan_reading(reading, name, loaded, site, advance)
                report(result, wanted)
            status = _status(result, fail_on)
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            status, error = Status.INTERRUPTED, "interrupted"
        except Exception as failure:
            status = Status.USAGE if isinstance(failure, UsageError) else Status.FAILED
            say(error := explain(failure))
        if summary_file:
            summary_file.write(render_summary(result, status, error).encode())
    raise typer.Exit(status)


def _home_networks(texts: list[str]) -> list["IPNetwork"]:
    from nadscan.addresses import parse_network

    try:
        return [parse_network(part) for text in texts for part in text.split(",")]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--home-net") from None


def _refuse_rows(reading: "Reading", given: dict[str, object]) -> None:
    for option, value in given.items():
        if value and reading.row_sets:
            raise UsageError(f"{option} needs addresses, which rows of KDD features lack")


def _status(result: "ScanResult", fail_on: Severity | None) -> Status:
    if fail_on and any(severity.rank >= fail_on.rank for severity in result.severities):
        return Status.INCIDENT
    return status_of(result.reading)
