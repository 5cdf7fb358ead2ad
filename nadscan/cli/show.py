"""Look into one incident, address or network: `nadscan show`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.config import ConfigOption
from nadscan.cli.console import (
    exit_status,
    exiting_on_errors,
    open_output,
    print_results,
    refuse_tty_input,
    say,
    terminal_options,
)
from nadscan.cli.options import (
    INPUTS,
    AllowlistOption,
    ClockOption,
    ColumnOption,
    DateOrderOption,
    HomeNetOption,
    ModelOption,
    SamplingOption,
    ScratchOption,
    SinceOption,
    TimezoneOption,
    UntilOption,
    env_option,
    read_settings,
)
from nadscan.cli.output_checks import CAPTURE_EXTENSIONS, check_extension, refuse_to_overwrite
from nadscan.cli.progress import TerminalListener, noting_compilation
from nadscan.cli.signals import terminating_cleanly
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.inputs.sources import Source, find_sources
from nadscan.outputs.files import check_writable, is_stream

if TYPE_CHECKING:
    from nadscan.pipeline.lookup import Lookup
    from nadscan.pipeline.result import ScanResult


class ShowFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def show(
    subject: Annotated[str, typer.Argument(metavar="ID|ADDRESS|NETWORK", hidden=True)],
    inputs: Annotated[list[str], INPUTS],
    form: Annotated[
        ShowFormat, typer.Option("--format", case_sensitive=False, help="json is one object.")
    ] = ShowFormat.TABLE,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write its packets to this new file.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="Rows in each list; 0 shows all.")
    ] = 10,
    since: SinceOption = None,
    until: UntilOption = None,
    state: Annotated[
        Path | None,
        env_option("--state", "FILE", "Use the ids in this state file. It is only read."),
    ] = None,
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
    """Look into one address, network or incident.

    An ID may be cut short, as in the report. Give the inputs and options of the scan that it came
    from.

    \b
    Examples:
      nadscan show 203.0.113.9 zeek-logs/
      nadscan show 192.0.2.0/24 conn.log --since 2025-03-14T09:00 --format json
      nadscan show 3fa2c1d9 capture.pcap --pcap incident.pcap
    """
    import nadscan
    from nadscan.inputs.loaded import needs_addresses_error
    from nadscan.outputs.profile import render_json
    from nadscan.outputs.terminal.profile import render_profile
    from nadscan.pipeline.lookup import look_up, parse_subject
    from nadscan.pipeline.state.file import read_only

    settings = read_settings(columns, zone, date_order, clock, scratch, sampling)
    settings.update({"since": since, "until": until})
    sources = find_sources(inputs)
    refuse_to_overwrite([pcap], [source.path for source in sources])
    with exiting_on_errors(), terminating_cleanly(), noting_compilation(say):
        wanted = parse_subject(subject)
        refuse_tty_input(sources)
        if pcap:
            _check_pcap(pcap, sources)
        with read_only(state) as known:
            result = nadscan.scan(
                sources,
                listener=TerminalListener(),
                model=model,
                home_net=home_net or [],
                allowlist=allowlist,
                state=known,
                **settings,
            ).result
        if result.inputs.feature_rows:
            raise needs_addresses_error("nadscan show")
        lookup = look_up(result, wanted)
        if pcap:
            _write_pcap(pcap, sources, result, lookup)
        is_json = form is ShowFormat.JSON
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
