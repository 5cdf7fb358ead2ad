"""Any number of inputs, read into one set of flows with an account of each input."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.flow import Array, Flows, join_flows
from nadscan.inputs.capture.frames import container_for, read_frames
from nadscan.inputs.capture.merge import merge_by_time
from nadscan.inputs.capture.reader import read_packets
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.direction import orient
from nadscan.inputs.logs.dates import Batch, Log, settle_times
from nadscan.inputs.options import DateOrder
from nadscan.inputs.pairing import pair_records
from nadscan.inputs.report import InputReport
from nadscan.inputs.sources import Source, Stream, open_source
from nadscan.timeline import in_order

_EMPTY = "empty file"


@dataclass(frozen=True)
class Reading:
    flows: Flows  # In the order of `timeline.in_order`.
    reports: list[InputReport]

    @property
    def packets(self) -> int | None:
        counts = [report.packets for report in self.reports if report.packets is not None]
        return sum(counts) if counts else None

    @property
    def skipped(self) -> Counter[str]:
        return sum((report.skipped for report in self.reports), Counter())

    @property
    def problems(self) -> list[str]:
        return [f"{r.name}: {'; '.join(r.problems)}" for r in self.reports if r.problems]

    def timed(self) -> "Reading":
        """Without the flows that have no time, which the reports then count as lost."""
        earliest_us = 0
        for report in self.reports:
            if report.used and not report.has_clock:
                hint = "" if report.packets else '. If a column holds them, name it "start"'
                report.fail(f"it has no times, and without them rates mean nothing{hint}")
                report.skip("no time", report.used)
                earliest_us = 1
            else:
                report.lose("no time", report.untimed)
        first = self.flows["start_us"].searchsorted(earliest_us)
        return Reading(self.flows[first:], self.reports)

    def explain_emptiness(self) -> None:
        """An input with no flows is no fault beside others, but alone must not pass for clean."""
        for report in self.reports:
            if not report.problems:
                skipped = ", ".join(f"{n:,} {reason}" for reason, n in report.skipped.items())
                cause = "it is empty" if report.kind == _EMPTY else "it holds no flows"
                report.fail(f"{cause} (skipped: {skipped})" if skipped else cause)


def read_sources(
    sources: Sequence[Source],
    date_order: DateOrder | None = None,
    on_read: Callable[[int], None] = lambda size: None,
) -> Reading:
    """Read all that can be read. A damaged input gives the flows that precede the damage."""
    reports = [InputReport(source.name) for source in sources]
    logs: list[Log] = [(report, []) for report in reports]
    readers = [
        (_first_packet_us(source) if len(sources) > 1 else 0, _read(source, log, on_read))
        for source, log in sorted(zip(sources, logs, strict=True), key=lambda pair: pair[0].path)
    ]
    # One table for all captures, so that a flow is whole however its packets were filed.
    table = FlowTable()
    captured = [ended for packets in merge_by_time(readers) if len(ended := table.add(packets))]
    flows = pair_records(join_flows(list(settle_times(logs, date_order))))
    orient(flows)
    flows = join_flows([flows, *captured, table.open_flows()])
    return Reading(in_order(flows), reports)


def _read(source: Source, log: Log, on_read: Callable[[int], None]) -> Iterator[Array]:
    """A capture's packets. A flow log has none, and fills `log` instead."""
    report = log[0]
    try:
        with open_source(source, on_read) as stream:
            try:
                yield from _read_stream(stream, *log)
            except InputError:
                if not stream.failure:  # Otherwise that is the cause, and this only its symptom.
                    raise
            if stream.failure:
                raise InputError(stream.failure)
    except InputError as error:
        if not (source.in_folder and isinstance(error, OtherZeekLogError)):
            report.fail(str(error))


def _read_stream(stream: Stream, report: InputReport, batches: list[Batch]) -> Iterator[Array]:
    if container := container_for(stream.head):
        yield from read_packets(stream, container, report)
    elif stream.head.startswith(b"PAR1"):
        raise InputError("Parquet is not supported as an input. Export it as CSV")
    elif stream.head:
        # Imported here because Arrow and pandas take longer to load than a capture to read.
        from nadscan.inputs.logs.reader import read_log

        batches.extend(read_log(stream, report))
    else:
        report.kind = _EMPTY


def _first_packet_us(source: Source) -> int:
    """Zero for a flow log, and for a pipe, which cannot be read twice."""
    if source.size_bytes:
        with suppress(InputError), open_source(source, lambda size: None) as stream:
            if container := container_for(stream.head):
                for _, frames in read_frames(stream, container):
                    return int(frames["time_us"].min())
    return 0
