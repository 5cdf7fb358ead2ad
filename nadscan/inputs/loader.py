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
from nadscan.engine.store import Store, StoredObject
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
    results, names = _Results(), StoredSightings(workers.store())
    with ExitStack() as cleanup:
        entries = list(unpack_archives(sources, workers, cleanup))
        files = [entry for entry in entries if isinstance(entry, Source)]
        for source, is_whole in find_duplicates(files).items():
            (copy := Input(source, options, on_read)).pass_over_as_duplicate(is_whole)
            results.reports[source.path] = copy.report
        originals = [file for file in files if file.path not in results.reports]
        originals.sort(key=lambda file: file.name)
        store = cleanup.enter_context(workers.temporary_store())
        if workers.are_remote:
            for part, stored in _read_on_cluster(originals, options, workers, store, on_read):
                results.merge(part)
                for sightings in stored:
                    names.add(sightings.read())
        else:
            results.merge(_read(options, store, originals, names.add, on_read))
        if logs := [results.logs[one.path] for one in originals if one.path in results.logs]:
            from nadscan.inputs.logs.flows import timeline_of_logs  # Arrow is slow to import.

            timeline, features, uids = timeline_of_logs(logs, results.captured, options, workers)
        else:
            timeline = results.captured.timeline(results.captured.time_partitions(store), workers)
            features, uids = None, Uids()
        if known:
            names.add(known)
        timeline = names.name(timeline)
    on_read(sum(archive.size_bytes or 0 for archive in set(sources) - set(files)))
    row_sets = (results.feature_rows.get(file.path) for file in files)
    hidden = {source.found_in: source.hidden for source in sources}
    return LoadedInputs(
        timeline,
        [results.reports[one.path] if isinstance(one, Source) else one for one in entries],
        features,
        tuple(rows for rows in row_sets if rows and len(rows.table)),
        uids,
        workers,
        names.texts,
        names.namer if known else Namer(),  # Only a state file needs what it holds.
        names.machines,
        names.look_ups,
        list(chain.from_iterable(hidden.values())),
    )


@dataclass
class _Results:
    """What has been read so far. The dictionaries are keyed by source path."""

    reports: dict[str, InputReport] = field(default_factory=dict)
    logs: dict[str, "Log"] = field(default_factory=dict)
    feature_rows: dict[str, FeatureRows] = field(default_factory=dict)
    captured: UnsortedFlows = field(default_factory=UnsortedFlows)

    def merge(self, other: "_Results") -> None:
        self.reports |= other.reports
        self.logs |= other.logs
        self.feature_rows |= other.feature_rows
        self.captured.parts += other.captured.parts
        self.captured.samples += other.captured.samples


def _read_on_cluster(
    sources: Sequence[Source],
    options: ReadOptions,
    workers: Workers,
    store: Store,
    on_read: Callable[[int], None],
) -> Iterator[tuple[_Results, list[StoredObject[Sightings]]]]:
    for source in sources:
        if source.path == STANDARD_INPUT or source.file.is_fifo():
            raise UsageError(f"--scheduler needs files that workers can open, not {source.name}")
    sources = [replace(source, folder=str(Path.cwd())) for source in sources]
    captures = dict.fromkeys(source for source in sources if Input(source, options).is_capture())
    logs = [source for source in sources if source not in captures]
    groups = split_into_tasks(logs, ((log.size_bytes or 0) // _BYTES_PER_ROW for log in logs))
    tasks = [{file: file.size_bytes for file in group} for group in (captures, *groups) if group]
    parts = workers.map(partial(_read_remotely, options, store), tasks)
    for task, part in zip(tasks, parts, strict=True):
        yield part
        on_read(sum(filter(None, task.values())))


def _read_remotely(
    options: ReadOptions, store: Store, sizes: dict[Source, int | None]
) -> tuple[_Results, list[StoredObject[Sightings]]]:
    for source, size_bytes in sizes.items():
        if size_bytes and not source.size_bytes:
            raise ClusterError(f"a worker does not see {source.file}. It must be on shared storage")
    stored: list[StoredObject[Sightings]] = []
    results = _read(options, store, list(sizes), lambda one: stored.append(store.put_object(one)))
    return results, stored


def _read(
    options: ReadOptions,
    store: Store,
    sources: Sequence[Source],
    on_names: Callable[[Sightings], None],
    on_read: Callable[[int], None] = lambda size: None,
) -> _Results:
    results, captures = _Results(), list[Input]()
    inputs = [Input(source, options, on_read, on_names=on_names) for source in sources]
    results.reports = {file.source.path: file.report for file in inputs}

    def logs() -> Iterator[Input]:
        """Open pipes one at a time, as one writer may fill them in order."""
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
    """Large logs are read at once. Small ones are split into rows, and converted together."""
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
