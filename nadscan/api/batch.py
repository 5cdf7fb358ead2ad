"""Scan finished input, or read its flows: `nadscan.scan` and `nadscan.read_flows`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from nadscan.api.report import NoFlowsError, Report
from nadscan.core.errors import UsageError
from nadscan.core.formatting import pluralise
from nadscan.core.listener import DEFAULT_LISTENER, Listener
from nadscan.engine.workers import Workers, using_cores
from nadscan.features import SchemaName
from nadscan.inputs.loaded import LoadedInputs, require_columns
from nadscan.inputs.loader import read_sources
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source
from nadscan.inputs.timeline import Timeline
from nadscan.model.file import LoadedModel
from nadscan.model.model import TABLE_SCHEMA
from nadscan.pipeline.batch import scan_inputs
from nadscan.pipeline.feature_rows import match_model, readable_by
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import (
    Inputs,
    ReadSettings,
    ScanConfig,
    ScanSettings,
    choice,
    load_config,
    open_state,
    resolve_sources,
    scratch_folder,
    to_read_options,
    to_selection,
)
from nadscan.pipeline.state.file import StateFile

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def scan(
    inputs: Inputs, *, listener: Listener = DEFAULT_LISTENER, **settings: Unpack[ScanSettings]
) -> Report:
    """Find the incidents in captures and flow logs: files, folders, or "-" for standard input.

    An input may also be a pandas frame or an Arrow table of flows. With `indicators` and `state`,
    the inputs may be an empty list.

    Damaged input gives an InputWarning, and the report covers the rest. If no input is usable,
    this raises NoFlowsError.
    """
    options, sources = to_read_options(settings, ScanSettings), resolve_sources(inputs)
    config = load_config(settings)  # Load it first, so that a wrong name fails at once.
    note_unused(config, listener)
    options = _for_model(options, config.model)
    with open_state(settings.get("state")) as state, using_cores(config.jobs):
        with _workers(settings, listener) as workers:
            config = replace(config, state=state)
            if state and config.lists and not sources:
                loaded = _no_input(state)
            else:
                known = state.sightings if state else None
                loaded = _read(sources, options, workers, listener, known).timed()
                loaded, config = match_model(loaded, config)
                _report_problems(ScanResult(config.model, loaded), listener)
            with listener.progress("Scoring", loaded.size) as advance:
                result = scan_inputs(loaded, config, advance)
        if state and state.contacts.newly_forgotten:
            count = pluralise(state.contacts.newly_forgotten, "contact")
            listener.note(f"the state file is full, and had to forget {count} of the busiest hosts")
        if state and state is not settings.get("state"):
            state.history.mark_shown(result.incidents)
            state.commit()
    return Report(result)


def read_for_model(model: LoadedModel, inputs: Inputs, settings: ReadSettings) -> LoadedInputs:
    options = _for_model(to_read_options(settings), model)
    workers = Workers(scratch_folder(settings))
    loaded = _read(resolve_sources(inputs), options, workers, DEFAULT_LISTENER)
    loaded = readable_by(model.model, loaded.timed())
    if not loaded.size:
        raise NoFlowsError(Report(ScanResult(model, loaded)))
    return loaded


def _for_model(options: ReadOptions, model: LoadedModel) -> ReadOptions:
    return replace(options, needs_times=True, as_tables=model.model.schema == TABLE_SCHEMA)


def note_unused(config: ScanConfig, listener: Listener) -> None:
    for one in config.lists:
        if one.unused.total or not one.size:
            listener.note(f"{one.name}: {one.unused if one.size else 'the list is empty'}")


def _no_input(state: StateFile) -> LoadedInputs:
    if not len(state.contacts.rows):
        raise UsageError(f"--state {state.path}: it remembers no traffic. Name an INPUT too")
    return LoadedInputs(Timeline(), [])


def read_flows(
    inputs: Inputs,
    *,
    schema: str = "flow",
    listener: Listener = DEFAULT_LISTENER,
    **settings: Unpack[ReadSettings],
) -> "pd.DataFrame":
    """Return the flows in time order, or their "behaviour", "kdd" or "nctu" features.

    Damaged and unusable input is handled as in `scan`.
    """
    from nadscan.outputs.flows import tables_to_frame

    with using_cores(None):
        return tables_to_frame(read_flow_tables(inputs, schema, listener, **settings)[0])


def read_flow_tables(
    inputs: Inputs, schema: str, listener: Listener, **settings: Unpack[ReadSettings]
) -> tuple[Iterator["pa.Table"], LoadedInputs]:
    """Return the rows of `read_flows` as a lazy series of Arrow tables, with the loaded inputs."""
    from nadscan.outputs.flows import feature_tables, flow_tables

    name = choice(SchemaName, schema)
    options, workers = to_read_options(settings), Workers(scratch_folder(settings))
    selection = to_selection(settings)
    loaded = _read(resolve_sources(inputs), options, workers, listener)
    loaded = loaded if name is SchemaName.FLOW else loaded.timed()
    loaded = loaded.refuse_feature_rows()
    _report_problems(ScanResult(None, loaded), listener)
    if name is SchemaName.FLOW:
        return flow_tables(loaded.timeline, loaded.names, selection), loaded
    return feature_tables(loaded.timeline, name, workers, selection), loaded


def _workers(settings: ScanSettings, listener: Listener) -> AbstractContextManager[Workers]:
    if (address := settings.get("scheduler")) is not None:
        from nadscan.engine.cluster import cluster_at

        return cluster_at(address, scratch_folder(settings), listener.note)
    return nullcontext(Workers(scratch_folder(settings)))


def _read(
    sources: Sequence[Source],
    options: ReadOptions,
    workers: Workers,
    listener: Listener,
    known: Sightings | None = None,
) -> LoadedInputs:
    if not sources:
        raise UsageError("name a capture, a flow log or a folder, or - for standard input")
    sizes = [source.size_bytes for source in sources]
    total_bytes = None if None in sizes else sum(filter(None, sizes))
    with listener.progress("Reading", total_bytes) as advance:
        loaded = read_sources(sources, options, advance, workers, known)
    require_columns(loaded.reports, options)
    return loaded


def _report_problems(result: ScanResult, listener: Listener) -> None:
    loaded = result.inputs
    if not loaded.size:
        raise NoFlowsError(Report(result))
    if loaded.passed_over:
        listener.note(f"passed over {loaded.passed_over}")
    for problem in loaded.problems:
        listener.problem(problem)
