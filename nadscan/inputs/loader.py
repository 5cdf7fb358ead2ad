"""Read any number of captures and logs into one timeline of flows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nadscan.core.errors import ClusterError, UsageError
from nadscan.engine.partitions import in_tasks
from nadscan.engine.store import Shelf
from nadscan.engine.workers import LOCAL, Workers
from nadscan.inputs.accounting import REPEATED, InputReport
from nadscan.inputs.capture.merge import merge_by_time
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.duplicates import find_copies
from nadscan.inputs.loaded import Reading, RowSet
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reader import Input, is_capture
from nadscan.inputs.sorting import Unordered
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.zeek_uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.logs.records import Batch
    from nadscan.inputs.logs.statistics import Log


_BYTES_PER_ROW = 30  # Of a compressed log, to judge how many files make a task.


def read_sources(
    sources: Sequence[Source],
    options: ReadOptions,
    on_read: Callable[[int], None] = lambda size: None,
    workers: Workers = LOCAL,
) -> Reading:
    """Read all that can be read. Damage loses only what is damaged."""
    copies, reports = find_copies(sources), {}
    for source, is_whole in copies.items():
        (copy := Input(source, options, on_read)).pass_over_as_copy(is_whole)
        reports[source.path] = copy.report
    originals = sorted((one for one in sources if one not in copies), key=lambda one: one.path)

    with workers.passing_shelf() as shelf:
        found = gather(originals, options, workers, shelf, on_read)
        if logs := [found.logs[path] for path in sorted(found.logs)]:
            from nadscan.inputs.logs.flows import timeline_of_logs  # Slow to load, as Arrow is.

            timeline, features, uids = timeline_of_logs(logs, found.captured, options, workers)
        else:
            timeline = found.captured.timeline(found.captured.bins(shelf), workers)
            features, uids = None, Uids()
    reports |= found.reports
    row_sets = (found.row_sets.get(source.path) for source in sources)
    return Reading(
        timeline,
        [reports[source.path] for source in sources],
        features,
        tuple(rows for rows in row_sets if rows and len(rows.table)),
        uids,
        workers,
    )


@dataclass
class Gathered:
    """By the sources' paths."""

    reports: dict[str, InputReport] = field(default_factory=dict)
    logs: dict[str, "Log"] = field(default_factory=dict)
    row_sets: dict[str, RowSet] = field(default_factory=dict)
    captured: Unordered = field(default_factory=Unordered)

    def absorb(self, other: "Gathered") -> None:
        self.reports |= other.reports
        self.logs |= other.logs
        self.row_sets |= other.row_sets
        self.captured.parts += other.captured.parts
        self.captured.samples += other.captured.samples


def gather(
    sources: Sequence[Source],
    options: ReadOptions,
    workers: Workers,
    shelf: Shelf,
    on_read: Callable[[int], None],
) -> Gathered:
    if not workers.are_remote:
        return _read(options, shelf, sources, on_read)
    whole = Gathered()
    tasks = [{source: source.size_bytes for source in task} for task in _remote_tasks(sources)]
    parts = workers.map(partial(_read_remotely, options, shelf), tasks)
    for task, part in zip(tasks, parts, strict=True):
        whole.absorb(part)
        on_read(sum(filter(None, task.values())))
    return whole


def _remote_tasks(sources: Sequence[Source]) -> Iterator[list[Source]]:
    for source in sources:
        if source.path == STANDARD_INPUT or source.file.is_fifo():
            raise UsageError(f"--scheduler needs files that workers can open, not {source.name}")
    sources = [replace(source, folder=str(Path.cwd())) for source in sources]
    captures = dict.fromkeys(filter(is_capture, sources))
    if captures:
        yield list(captures)
    logs = [source for source in sources if source not in captures]
    yield from in_tasks(logs, ((log.size_bytes or 0) // _BYTES_PER_ROW for log in logs))


def _read_remotely(options: ReadOptions, shelf: Shelf, sizes: dict[Source, int | None]) -> Gathered:
    for source, size_bytes in sizes.items():
        if size_bytes and not source.size_bytes:
            raise ClusterError(f"a worker does not see {source.file}. It must be on shared storage")
    return _read(options, shelf, list(sizes))


def _read(
    options: ReadOptions,
    shelf: Shelf,
    sources: Sequence[Source],
    on_read: Callable[[int], None] = lambda size: None,
) -> Gathered:
    found = Gathered()

    def keep(path: str, batch: "Batch") -> None:
        from nadscan.inputs.logs.statistics import Log  # Like the log reader, slow to load.

        found.logs.setdefault(path, Log(found.reports[path])).add(batch, shelf)

    def count_copies(place: int, count: int) -> None:
        inputs[place].report.withdraw(REPEATED, count)

    inputs = [Input(one, options, on_read, partial(keep, one.path)) for one in sources]
    found.reports = {one.source.path: one.report for one in inputs}
    # One table for all captures, so that a flow is whole however its packets were filed.
    table = FlowTable()
    readers = [(one.first_packet_us() if inputs[1:] else 0, one.read()) for one in inputs]
    for packets in merge_by_time(readers, count_copies):
        found.captured.add(table.add(packets), shelf)
    found.captured.add(table.open_flows(), shelf)
    if table.ended_early:
        next(one.report for one in inputs if one.report.packets).ended_early = table.ended_early
    found.row_sets = {one.source.path: one.rows for one in inputs if one.rows}
    return found
