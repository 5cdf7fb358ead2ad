"""Check the files and options of `nadscan scan`, and start the scan."""

from dataclasses import fields
from typing import Any

import typer

from nadscan.cli.config import is_preset
from nadscan.cli.options import HostOptions, SiteOptions, TrafficOptions, argument, with_options
from nadscan.cli.output_checks import (
    FLOW_EXTENSIONS,
    REPORT_EXTENSIONS,
    SUMMARY_EXTENSIONS,
    check_output,
    refuse_to_overwrite,
)
from nadscan.cli.scan_options import ReportOptions, ScanOptions
from nadscan.inputs.sources import find_sources


@with_options(ScanOptions, ReportOptions, SiteOptions, HostOptions, TrafficOptions)
def scan(
    context: typer.Context, inputs: list[str] | None = argument("INPUT", None), **settings: Any
) -> None:
    """Find the incidents in captures, logs or live traffic.

    An INPUT is a capture, a flow log, or a resolver's or proxy's log, compressed or not: a file, a
    folder, or - for standard input. With a --model that was trained on a table, it is such a table.
    With --state and --indicators it may be left out, to search only the remembered contacts.

    \b
    Examples:
      nadscan scan capture.pcap
      nadscan scan capture.pcap --format html --output report.html
      nadscan scan zeek-logs/ --format json --output incidents.json --fail-on high
      nadscan scan conn.log --allow-entry 3fa2c1d9 >> allow.toml
      nadscan scan conn.log --allowlist allow.toml --home-net 192.0.2.0/24
      nadscan scan yesterday/ --state nadscan.db --only-new
      nadscan scan conn.log --indicators cert-list.txt
      nadscan scan --state nadscan.db --indicators cert-list.txt
      nadscan scan capture.pcap --format stix --output indicators.json
      nadscan scan conn.log --format blocklist
      nadscan scan --follow conn.log --format eve
      tcpdump -U -w - | nadscan scan - --format json

    \b
    Exit status: 0 finished, 1 an incident reached --fail-on, 2 wrong usage,
    3 no usable input or model, 4 some input was damaged and the rest was scanned.
    1 wins over 4.
    """
    options = ScanOptions(*(settings.pop(one.name) for one in fields(ScanOptions)))
    options.choose_format(context)
    if inputs and is_preset(context, "interface"):
        options.interface = None
    searches_state = (
        settings["state"] and settings["indicators"] and not (inputs or options.follows)
    )
    if bool(inputs) == bool(options.interface) and not searches_state:
        context.fail("Name either an INPUT or an --interface.")
    # A firewall needs the known attackers too, and an entry may be for any incident.
    settings["only_new"] &= not (options.form.is_list or options.entry_ids)
    sources = find_sources(inputs or [])
    outputs = {
        "--output": (options.output, REPORT_EXTENSIONS),
        "--summary": (options.summary, SUMMARY_EXTENSIONS),
        "--flagged": (options.flagged, FLOW_EXTENSIONS),
        "--predictions": (options.predictions, FLOW_EXTENSIONS),
    }
    read = [settings["model"], settings["asn_db"], *(source.path for source in sources)]
    read += [*(settings["allowlist"] or ()), *(settings["indicators"] or ())]
    refuse_to_overwrite([*(path for path, _ in outputs.values()), settings["state"]], read)
    for name, (path, extensions) in outputs.items():
        check_output(name, path, extensions)
    from nadscan.cli.scan_run import ScanRun

    raise typer.Exit(ScanRun(options, settings).run(sources))
