"""The functions that `import nadscan` gives, and that the command line calls."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from nadscan.core.errors import UsageError
from nadscan.core.listener import Listener
from nadscan.engine.workers import Workers, using_cores
from nadscan.features import SchemaName
from nadscan.inputs.loaded import LoadedInputs, needs_addresses_error, require_columns
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import DEFAULT_LATENESS_S, MAX_LATENESS_S, Clock, ReadOptions
from nadscan.inputs.sources import Source
from nadscan.model.bundled import DEFAULT_ROW_MODEL
from nadscan.outputs.report import NoFlowsError, Report
from nadscan.pipeline.batch import refusal_of_rows, scan_reading
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import (
    Inputs,
    ReadSettings,
    ScanSettings,
    can_run_live,
    choice,
    load_config,
    load_model,
    resolve_sources,
    scratch_folder,
    to_read_options,
)

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from nadscan.pipeline.live.loop import Watch

MAX_LISTED = 1000

_WARN = Listener()


def scan(
    inputs: Inputs,
    *,
    listener: Listener = _WARN,
    **settings: Unpack[ScanSettings],
) -> Report:
    """Find the incidents in captures and flow logs: files, folders, or "-" for standard input.

    Damaged input gives an InputWarning, and the report is of the rest. No usable input at all
    raises NoFlowsError.
    """
    options, sources = to_read_options(settings, ScanSettings), resolve_sources(inputs)
    config = load_config(settings)  # Before reading, so that a wrong name costs no time.
    with using_cores(config.jobs), _workers(settings, listener) as workers:
        reading = _read(sources, replace(options, needs_times=True), workers, listener).timed()
        if not settings.get("model") and reading.feature_rows and not reading.timeline:
            config = replace(config, model=load_model(DEFAULT_ROW_MODEL))
        reading = reading.keeping_rows(lambda rows: refusal_of_rows(rows, config.model.model))
        if reading.feature_rows and settings.get("allowlist"):
            raise needs_addresses_error("--allowlist")
        _account_for(ScanResult(config.model, reading), listener)
        with listener.progress("Scoring", reading.size) as advance:
            return Report(scan_reading(reading, config, advance))


def watch(
    inputs: Inputs = (),
    *,
    interface: str | None = None,
    lateness_s: float = DEFAULT_LATENESS_S,
    most_listed: int = MAX_LISTED,
    listener: Listener = _WARN,
    **settings: Unpack[ScanSettings],
) -> "Watch":
    """Follow growing files or a pipe, or capture from an interface. Iterate for the incidents.

    The watch keeps the `most_listed` most severe of them for its report.
    """
    from nadscan.inputs.live.collector import Collector, open_live
    from nadscan.pipeline.live.loop import Watch

    options, sources = to_read_options(settings, ScanSettings), resolve_sources(inputs)
    if bool(sources) == bool(interface):
        raise UsageError("name either inputs or an interface")
    if not 0 <= lateness_s <= MAX_LATENESS_S:
        raise UsageError(f"the lateness must be from 0 to {MAX_LATENESS_S} seconds")
    if settings.get("scheduler") is not None:
        raise UsageError("--scheduler needs finished input, so it cannot run live")
    if most_listed < 0:
        raise UsageError("most_listed must be 0 or more")
    if options.clock is Clock.TWELVE_HOUR:
        raise UsageError("--clock 12 needs a whole day's rows, so it cannot go with --follow")
    config = load_config(settings)
    if not can_run_live(config.model.model):
        raise UsageError(
            f"{config.model.name} needs its whole input at once, so it cannot run live"
        )
    collector = Collector(open_live(sources, interface), options)
    if interface:
        listener.note(f"listening on {interface}")
    return Watch(collector, config, lateness_s, most_listed, listener)


def read_flows(
    inputs: Inputs,
    *,
    schema: str = "flow",
    listener: Listener = _WARN,
    **settings: Unpack[ReadSettings],
) -> "pd.DataFrame":
    """The flows in order of time or, with the schema "behaviour", "kdd" or "nctu", their features.

    Damage and unusable input are treated as by `scan`.
    """
    from nadscan.outputs.flows import tables_to_frame

    with using_cores(None):
        return tables_to_frame(read_flow_tables(inputs, schema, listener, settings)[0])


def read_flow_tables(
    inputs: Inputs, schema: str, listener: Listener, settings: ReadSettings
) -> tuple[Iterator["pa.Table"], LoadedInputs]:
    """The same in parts, which are made as they are taken."""
    from nadscan.outputs.flows import feature_tables, flow_tables

    name = choice(SchemaName, schema)
    options, workers = to_read_options(settings), Workers(scratch_folder(settings))
    reading = _read(resolve_sources(inputs), options, workers, listener)
    reading = reading if name is SchemaName.FLOW else reading.timed()
    reading = reading.keeping_rows(lambda rows: "it holds KDD features, not flows")
    _account_for(ScanResult(None, reading), listener)
    if name is SchemaName.FLOW:
        return flow_tables(reading.timeline), reading
    return feature_tables(reading.timeline, name, workers), reading


def _workers(settings: ScanSettings, listener: Listener) -> AbstractContextManager[Workers]:
    if (address := settings.get("scheduler")) is not None:
        from nadscan.engine.cluster import cluster_at

        return cluster_at(address, scratch_folder(settings), listener.note)
    return nullcontext(Workers(scratch_folder(settings)))


def _read(
    sources: Sequence[Source], options: ReadOptions, workers: Workers, listener: Listener
) -> LoadedInputs:
    if not sources:
        raise UsageError("name a capture, a flow log or a folder, or - for standard input")
    sizes = [source.size_bytes for source in sources]
    with listener.progress("Reading", None if None in sizes else sum(filter(None, sizes))) as step:
        reading = read_sources(sources, options, step, workers)
    require_columns(reading.reports, options)
    return reading


def _account_for(result: ScanResult, listener: Listener) -> None:
    reading = result.inputs
    if not reading.size:
        raise NoFlowsError(Report(result))
    if reading.passed_over:
        listener.note(f"passed over {reading.passed_over}")
    for problem in reading.problems:
        listener.problem(problem)
