"""Read any number of captures and logs into one timeline of flows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from nadscan.core.errors import ClusterError, UsageError
from nadscan.engine.partitions import split_into_tasks
from nadscan.engine.store import Store
from nadscan.engine.workers import LOCAL, Workers, map_in_turn
from nadscan.inputs.accounting import REPEATED, InputReport
from nadscan.inputs.archives import unpack_archives
from nadscan.inputs.capture.merge import in_batches, merge_by_time
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.duplicates import find_duplicates
from nadscan.inputs.loaded import FeatureRows, LoadedInputs
from nadscan.inputs.names.naming import Namer, StoredSightings
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reader import Input
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.timeline import UnsortedFlows
from nadscan.inputs.zeek_uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.logs.records import LogBatch
    from nadscan.inputs.logs.statistics import Log

_LOGS_AT_ONCE = 100  # They are all open, and macOS allows a process 256 files.
_BYTES_PER_ROW = 30  # Typical of a compressed log. Used to estimate how many files fill a task.


def read_sources(
    sources: Sequence[Source],
    options: ReadOptions,
    on_read: Callable[[int], None] = lambda size: None,
    workers: Workers = LOCAL,
    known: Sightings | None = None,
) -> LoadedInputs:
    """Read everything that is readable. Only the damaged parts of an input are lost.

    `known` has the names of addresses that an earlier scan saw.
    """
    with ExitStack() as cleanup:
        entries = list(unpack_archives(sources, workers, cleanup))
        files = [entry for entry in entries if isinstance(entry, Source)]
        loaded = _read_files(files, options, on_read, workers, known)
    on_read(sum(archive.size_bytes or 0 for archive in set(sources) - set(files)))
    read = iter(loaded.reports)
    reports = [next(read) if isinstance(entry, Source) else entry for entry in entries]
    folders = {source.found_in: source.hidden for source in sources}
    return replace(loaded, reports=reports, hidden=[p for paths in folders.values() for p in paths])


def _read_files(
    sources: Sequence[Source],
    options: ReadOptions,
    on_read: Callable[[int], None],
    workers: Workers,
    known: Sightings | None,
) -> LoadedInputs:
    copies, reports = find_duplicates(sources), {}
    for source, is_whole in copies.items():
        (copy := Input(source, options, on_read)).pass_over_as_duplicate(is_whole)
        reports[source.path] = copy.report
    originals = sorted((one for one in sources if one not in copies), key=lambda one: one.name)

    with workers.temporary_store() as store:
        results = _read_all(originals, options, workers, store, on_read)
        if logs := [results.logs[one.path] for one in originals if one.path in results.logs]:
            from nadscan.inputs.logs.flows import timeline_of_logs  # Arrow is slow to import.

            timeline, features, uids = timeline_of_logs(logs, results.captured, options, workers)
        else:
            timeline = results.captured.timeline(results.captured.time_partitions(store), workers)
            features, uids = None, Uids()
        if known:
            results.names.add(known, workers.store())
        timeline = results.names.name(timeline, namer := Namer(), workers.store())
    reports |= results.reports
    ordered_reports = [reports[source.path] for source in sources]
    row_sets = (results.feature_rows.get(source.path) for source in sources)
    feature_rows = tuple(rows for rows in row_sets if rows and len(rows.table))
    loaded = LoadedInputs(
        timeline, ordered_reports, features, feature_rows, uids, workers, results.names.texts
    )
    loaded = replace(loaded, machines=results.names.machines, look_ups=results.names.look_ups)
    return replace(loaded, namer=namer) if known else loaded


@dataclass
class _Results:
    """What has been read so far. The dictionaries are keyed by source path."""

    reports: dict[str, InputReport] = field(default_factory=dict)
    logs: dict[str, "Log"] = field(default_factory=dict)
    feature_rows: dict[str, FeatureRows] = field(default_factory=dict)
    captured: UnsortedFlows = field(default_factory=UnsortedFlows)
    names: StoredSightings = field(default_factory=StoredSightings)

    def merge(self, other: "_Results") -> None:
        self.reports |= other.reports
        self.logs |= other.logs
        self.names.merge(other.names)
        self.feature_rows |= other.feature_rows
        self.captured.parts += other.captured.parts
        self.captured.samples += other.captured.samples


def _read_all(
    sources: Sequence[Source],
    options: ReadOptions,
    workers: Workers,
    store: Store,
    on_read: Callable[[int], None],
) -> _Results:
    if not workers.are_remote:
        return _read(options, store, workers.store(), sources, on_read)
    merged = _Results()
    tasks = [{file: file.size_bytes for file in task} for task in _remote_tasks(sources, options)]
    parts = workers.map(partial(_read_remotely, options, store, workers.store()), tasks)
    for task, part in zip(tasks, parts, strict=True):
        merged.merge(part)
        on_read(sum(filter(None, task.values())))
    return merged


def _remote_tasks(sources: Sequence[Source], options: ReadOptions) -> Iterator[list[Source]]:
    for source in sources:
        if source.path == STANDARD_INPUT or source.file.is_fifo():
            raise UsageError(f"--scheduler needs files that workers can open, not {source.name}")
    sources = [replace(source, folder=str(Path.cwd())) for source in sources]
    captures = dict.fromkeys(source for source in sources if Input(source, options).is_capture())
    if captures:
        yield list(captures)
    logs = [source for source in sources if source not in captures]
    yield from split_into_tasks(logs, ((log.size_bytes or 0) // _BYTES_PER_ROW for log in logs))


def _read_remotely(
    options: ReadOptions, store: Store, names_store: Store, sizes: dict[Source, int | None]
) -> _Results:
    for source, size_bytes in sizes.items():
        if size_bytes and not source.size_bytes:
            raise ClusterError(f"a worker does not see {source.file}. It must be on shared storage")
    return _read(options, store, names_store, list(sizes))


def _read(
    options: ReadOptions,
    store: Store,
    names_store: Store,  # Names are needed for longer than unsorted flows.
    sources: Sequence[Source],
    on_read: Callable[[int], None] = lambda size: None,
) -> _Results:
    results, captures = _Results(), list[Input]()
    on_names = partial(results.names.add, store=names_store)
    inputs = [Input(source, options, on_read, on_names=on_names) for source in sources]
    results.reports = {file.source.path: file.report for file in inputs}

    def logs() -> Iterator[Input]:
        """A pipe is opened only in its turn, as its writer may wait for the one before it."""
        for file in inputs:
            if file.is_capture():
                captures.append(file)
            else:
                yield file

    for log in (unread := logs()):
        _read_logs(chain([log], islice(unread, _LOGS_AT_ONCE - 1)), store, results)
    _read_captures(captures, store, results.captured)
    return results


def _read_logs(logs: Iterable[Input], store: Store, results: _Results) -> None:
    """Small logs wait until all have been split into rows, and are then converted together."""
    from nadscan.inputs.logs.batching import SmallBlocks, convert_together  # Arrow loads slowly.
    from nadscan.inputs.logs.statistics import Log

    def read_on(log: Input, steps: Iterator["LogBatch | FeatureRows | SmallBlocks"]) -> None:
        for part in steps:
            if isinstance(part, FeatureRows):
                results.feature_rows[log.source.path] = part
            elif not isinstance(part, SmallBlocks):
                results.logs.setdefault(log.source.path, Log(log.report)).add(part, store)
            else:
                waiting.append((log, steps, part))
                return

    waiting: list[tuple[Input, Iterator[LogBatch | FeatureRows | SmallBlocks], SmallBlocks]] = []
    for log in logs:
        read_on(log, log.log_steps())
    convert_together(blocks for _, _, blocks in waiting)
    for log, steps, _ in waiting:
        read_on(log, steps)


def _read_captures(captures: Sequence[Input], store: Store, flows: UnsortedFlows) -> None:
    """Read all captures through one flow table, so that a flow can span several files."""

    def count_duplicates(index: int, count: int) -> None:
        captures[index].report.withdraw(REPEATED, count)

    table = FlowTable()
    readers = [(file.first_packet_us() if captures[1:] else 0, file.packets()) for file in captures]
    batches = in_batches(merge_by_time(readers, count_duplicates))
    for ended in map_in_turn(table.add, batches):
        flows.add(ended, store)
    flows.add(table.open_flows(), store)
    if table.ended_early:
        report = next(file.report for file in captures if file.report.packets)
        report.ended_early = table.ended_early
