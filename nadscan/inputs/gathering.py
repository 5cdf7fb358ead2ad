"""The inputs read onto a shelf: captures as flows, and logs as batches of records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nadscan.errors import ClusterError, UsageError
from nadscan.inputs.capture.merge import merge_by_time
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.input import Input, is_capture
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.ordering import Unordered
from nadscan.inputs.report import REPEATED, InputReport
from nadscan.inputs.row_set import RowSet
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.work.bins import in_tasks
from nadscan.work.shelf import Shelf
from nadscan.work.workers import Workers

if TYPE_CHECKING:
    from nadscan.inputs.logs.batch import Batch
    from nadscan.inputs.logs.log import Log

_BYTES_PER_ROW = 30  # Of a compressed log, to judge how many files make a task.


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
        from nadscan.inputs.logs.log import Log  # Like the log reader, slow to load.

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
