"""Look into traffic without changing any state: `nadscan overview` and `nadscan show`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import nadscan
from nadscan.cli.console import exit_status, open_output, print_results, say, terminal_options
from nadscan.cli.options import (
    VIEW_FORMAT,
    HostOptions,
    SiteOptions,
    TrafficOptions,
    ViewFormat,
    argument,
    env_option,
    option,
    with_options,
)
from nadscan.cli.output_checks import CAPTURE_EXTENSIONS, check_output, refuse_to_overwrite
from nadscan.cli.progress import TerminalListener, reading
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.inputs.sources import STANDARD_INPUT, Source, find_sources
from nadscan.outputs.files import check_writable, is_stream

if TYPE_CHECKING:
    from nadscan.pipeline.result import ScanResult

_TABLE_ROWS, _JSON_ROWS = 5, 100
_STATE = env_option("--state", "FILE", "Use what earlier scans stored. The file is only read.")


@with_options(HostOptions, SiteOptions, TrafficOptions)
def overview(
    context: typer.Context,
    inputs: list[str] = argument("INPUT"),
    form: ViewFormat = VIEW_FORMAT,
    top: int | None = option(
        "--top", "N", "Rows in each list: 5, or 100 in JSON. 0 shows all.", min=0
    ),
    state: Path | None = _STATE,
    **settings: Any,
) -> None:
    """Show the riskiest hosts, and the largest, longest, rarest and newest traffic.

    An INPUT is as for scan. With the --state of earlier scans, it also shows the hosts, servers
    and services that are new.

    \b
    Examples:
      nadscan overview capture.pcap
      nadscan overview today/ --state nadscan.db --format json
    """
    from nadscan.outputs import overview as lists
    from nadscan.outputs.terminal.overview import render_overview

    is_json = form is ViewFormat.JSON
    top = (_JSON_ROWS if is_json else _TABLE_ROWS) if top is None else top
    with reading(sources := find_sources(inputs), TerminalListener()):
        result = _scanned("overview", sources, state, settings)
        found = lists.overview(result, top, has_state=bool(state))
        options = terminal_options(top)
        print_results(
            json.dumps(found) + "\n" if is_json else render_overview(result, found, options)
        )
    raise typer.Exit(exit_status(result.inputs.problems))


@with_options(SiteOptions, TrafficOptions)
def show(
    context: typer.Context,
    subject: str = argument("SUBJECT"),
    inputs: list[str] = argument("INPUT"),
    form: ViewFormat = VIEW_FORMAT,
    pcap: Path | None = option("--pcap", "FILE", "Also write its packets to this new file."),
    top: int = option("--top", "N", "Rows in each list; 0 shows all.", 10, min=0),
    state: Path | None = _STATE,
    **settings: Any,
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
    from nadscan.inputs.capture.extract import extract
    from nadscan.outputs.profile import render_json
    from nadscan.outputs.terminal.profile import render_profile
    from nadscan.pipeline.lookup import parse_subject

    sources, look_up = find_sources(inputs), parse_subject(subject)
    if pcap:
        _check_pcap(pcap, sources)
    with reading(sources, TerminalListener()):
        lookup = look_up(result := _scanned("show", sources, state, settings))
        if pcap:
            if not any(report.kind in ("pcap", "pcapng") for report in result.inputs.reports):
                raise UsageError("--pcap needs a capture among the inputs. Logs hold no packets")
            with open_output(pcap) as file:
                count = extract(sources, lookup.has_packets, result.inputs.workers, file)
            say(f"wrote {pluralise(count, 'packet')} to {pcap}")
        render = render_json if form is ViewFormat.JSON else render_profile
        print_results(render(result, lookup, terminal_options(top)))
    raise typer.Exit(exit_status(result.inputs.problems))


def _scanned(
    command: str, sources: list[Source], state: Path | None, settings: Any
) -> "ScanResult":
    from nadscan.inputs.loaded import needs_addresses_error
    from nadscan.pipeline.state.file import read_only

    with read_only(state) as known:
        result = nadscan.scan(sources, listener=TerminalListener(), state=known, **settings).result
    if result.inputs.feature_rows:
        raise needs_addresses_error(f"nadscan {command}")
    return result


def _check_pcap(path: Path, sources: list[Source]) -> None:
    refuse_to_overwrite([path], [source.path for source in sources])
    if str(path) == "-":
        raise UsageError("--pcap needs a file, as standard output has the report")
    if any(one.path == STANDARD_INPUT or one.file.is_fifo() for one in sources):
        raise UsageError("--pcap reads the captures twice, so they cannot be piped")
    if path.is_file() and path.stat().st_size and not is_stream(path):
        raise UsageError(f"--pcap {path}: that file exists, and may hold traffic. Name another")
    check_output("--pcap", path, CAPTURE_EXTENSIONS)
    check_writable(path)
