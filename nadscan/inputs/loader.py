"""Read any number of captures and logs into one timeline of flows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nadscan.core.errors import ClusterError, UsageError
from nadscan.engine.partitions import split_into_tasks
from nadscan.engine.store import Store
from nadscan.engine.workers import LOCAL, Workers
from nadscan.inputs.accounting import REPEATED, InputReport
from nadscan.inputs.capture.merge import merge_by_time
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.duplicates import find_duplicates
from nadscan.inputs.loaded import FeatureRows, LoadedInputs
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reader import Input
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.timeline import UnsortedFlows
from nadscan.inputs.zeek_uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.logs.statistics import Log


_BYTES_PER_ROW = 30  # Of a compressed log, to judge how many files make a task.


def read_sources(
    sources: Sequence[Source],
    options: ReadOptions,
    on_read: Callable[[int], None] = lambda size: None,
    workers: Workers = LOCAL,
) -> LoadedInputs:
    """Read all that can be read. Damage loses only what is damaged."""
    copies, reports = find_duplicates(sources), {}
    for source, is_whole in copies.items():
        (copy := Input(source, options, on_read)).pass_over_as_duplicate(is_whole)
        reports[source.path] = copy.report
    originals = sorted((one for one in sources if one not in copies), key=lambda one: one.path)

    with workers.temporary_store() as store:
        found = gather(originals, options, workers, store, on_read)
        if logs := [found.logs[path] for path in sorted(found.logs)]:
            from nadscan.inputs.logs.flows import timeline_of_logs  # Slow to load, as Arrow is.

            timeline, features, uids = timeline_of_logs(logs, found.captured, options, workers)
        else:
            timeline = found.captured.timeline(found.captured.bins(store), workers)
            features, uids = None, Uids()
    reports |= found.reports
    feature_rows = (found.feature_rows.get(source.path) for source in sources)
    return LoadedInputs(
        timeline,
        [reports[source.path] for source in sources],
        features,
        tuple(rows for rows in feature_rows if rows and len(rows.table)),
        uids,
        workers,
    )


@dataclass
class Gathered:
    """By the sources' paths."""

    reports: dict[str, InputReport] = field(default_factory=dict)
    logs: dict[str, "Log"] = field(default_factory=dict)
    feature_rows: dict[str, FeatureRows] = field(default_factory=dict)
    captured: UnsortedFlows = field(default_factory=UnsortedFlows)

    def merge(self, other: "Gathered") -> None:
        self.reports |= other.reports
        self.logs |= other.logs
        self.feature_rows |= other.feature_rows
        self.captured.parts += other.captured.parts
        self.captured.samples += other.captured.samples


def gather(
    sources: Sequence[Source],
    options: ReadOptions,
    workers: Workers,
    store: Store,
    on_read: Callable[[int], None],
) -> Gathered:
    if not workers.are_remote:
        return _read(options, store, sources, on_read)
    whole = Gathered()
    tasks = [
        {source: source.size_bytes for source in task} for task in _remote_tasks(sources, options)
    ]
    parts = workers.map(partial(_read_remotely, options, store), tasks)
    for task, part in zip(tasks, parts, strict=True):
        whole.merge(part)
        on_read(sum(filter(None, task.values())))
    return whole


def _remote_tasks(sources: Sequence[Source], options: ReadOptions) -> Iterator[list[Source]]:
    for source in sources:
        if source.path == STANDARD_INPUT or source.file.is_fifo():
            raise UsageError(f"--scheduler needs files that workers can open, not {source.name}")
    sources = [replace(source, folder=str(Path.cwd())) for source in sources]
    captures = dict.fromkeys(one for one in sources if Input(one, options).is_capture())
    if captures:
        yield list(captures)
    logs = [source for source in sources if source not in captures]
    yield from split_into_tasks(logs, ((log.size_bytes or 0) // _BYTES_PER_ROW for log in logs))


def _read_remotely(options: ReadOptions, store: Store, sizes: dict[Source, int | None]) -> Gathered:
    for source, size_bytes in sizes.items():
        if size_bytes and not source.size_bytes:
            raise ClusterError(f"a worker does not see {source.file}. It must be on shared storage")
    return _read(options, store, list(sizes))


def _read(
    options: ReadOptions,
    store: Store,
    sources: Sequence[Source],
    on_read: Callable[[int], None] = lambda size: None,
) -> Gathered:
    inputs = [Input(source, options, on_read) for source in sources]
    found, captures = Gathered({one.source.path: one.report for one in inputs}), []
    for one in inputs:
        if one.is_capture():
            captures.append(one)
        else:
            _read_log(one, store, found)
    _read_captures(captures, store, found.captured)
    return found


def _read_log(log: Input, store: Store, found: Gathered) -> None:
    for part in log.log_parts():
        if isinstance(part, FeatureRows):
            found.feature_rows[log.source.path] = part
        else:
            from nadscan.inputs.logs.statistics import Log  # Like the log reader, slow to load.

            found.logs.setdefault(log.source.path, Log(log.report)).add(part, store)


def _read_captures(captures: Sequence[Input], store: Store, flows: UnsortedFlows) -> None:
    """With one flow table, so that a flow is whole however its packets were split into files."""

    def count_duplicates(number: int, count: int) -> None:
        captures[number].report.withdraw(REPEATED, count)

    table = FlowTable()
    readers = [(one.first_packet_us() if captures[1:] else 0, one.packets()) for one in captures]
    for packets in merge_by_time(readers, count_duplicates):
        flows.add(table.add(packets), store)
    flows.add(table.open_flows(), store)
    if table.ended_early:
        next(one.report for one in captures if one.report.packets).ended_early = table.ended_early
