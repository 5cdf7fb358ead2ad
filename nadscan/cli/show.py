"""Look into one host, network, domain or incident: `nadscan show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.config import ConfigOption
from nadscan.cli.console import exit_status, open_output, print_results, say, terminal_options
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
from nadscan.cli.output_checks import CAPTURE_EXTENSIONS, check_extension, refuse_to_overwrite
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.inputs.sources import Source, find_sources
from nadscan.outputs.files import check_writable, is_stream

if TYPE_CHECKING:
    from nadscan.pipeline.lookup import Lookup
    from nadscan.pipeline.result import ScanResult


def show(
    context: typer.Context,
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", hidden=True)],
    inputs: Annotated[list[str], INPUTS],
    form: ViewFormatOption = ViewFormat.TABLE,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write its packets to this new file.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="Rows in each list; 0 shows all.")
    ] = 10,
    since: SinceOption = None,
    until: UntilOption = None,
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
    """Look into one host, network, domain or incident.

    The SUBJECT is an address, a network, a domain, a host's name or hardware address, or an
    incident's id. An id may be cut short, as in the report. Give the inputs and options of the scan
    that it came from.

    \b
    Examples:
      nadscan show 203.0.113.9 zeek-logs/
      nadscan show example.net zeek-logs/
      nadscan show 192.0.2.0/24 conn.log --since 2025-03-14T09:00 --format json
      nadscan show 3fa2c1d9 capture.pcap --pcap incident.pcap
    """
    from nadscan.outputs.profile import render_json
    from nadscan.outputs.terminal.profile import render_profile
    from nadscan.pipeline.lookup import parse_subject

    reading = read_settings(columns, zone, date_order, clock, scratch, sampling)
    settings = site_settings(reading, context, model, home_net, allowlist, indicators, asn_db)
    settings.update({"since": since, "until": until})
    sources = find_sources(inputs)
    refuse_to_overwrite([pcap], [source.path for source in sources])
    with examining(sources):
        look_up = parse_subject(subject)
        if pcap:
            _check_pcap(pcap, sources)
        lookup = look_up(result := scanned("show", sources, settings, state))
        if pcap:
            _write_pcap(pcap, sources, result, lookup)
        is_json = form is ViewFormat.JSON
        print_results(
            render_json(result, lookup, top)
            if is_json
            else render_profile(result, lookup, terminal_options(top))
        )
    raise typer.Exit(exit_status(result.inputs))


def _check_pcap(path: Path, sources: list[Source]) -> None:
    check_extension("--pcap", path, CAPTURE_EXTENSIONS)
    if str(path) == "-":
        raise UsageError("--pcap needs a file, as standard output has the report")
    if any(
        source.size_bytes is None
        and not source.file.is_dir()
        and (source.file.exists() or source.path == "-")
        for source in sources
    ):
        raise UsageError("--pcap reads the captures twice, so they cannot be piped")
    if path.is_file() and path.stat().st_size and not is_stream(path):
        raise UsageError(f"--pcap {path}: that file exists, and may hold traffic. Name another")
    check_writable(path)


def _write_pcap(path: Path, sources: list[Source], result: "ScanResult", lookup: "Lookup") -> None:
    from nadscan.inputs.capture.extract import extract

    if not any(report.kind in ("pcap", "pcapng") for report in result.inputs.reports):
        raise UsageError("--pcap needs a capture among the inputs. Logs hold no packets")
    with open_output(path) as file:
        count = extract(sources, lookup.has_packets, result.inputs.workers, file)
    say(f"wrote {pluralise(count, 'packet')} to {path}")
