"""Any number of inputs, read into one set of flows with an account of each input."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.flow import Flows, join_flows
from nadscan.inputs.capture.frames import container_for, read_frames
from nadscan.inputs.capture.reader import read_capture
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.direction import orient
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
                report.fail("it has no times, and without them rates mean nothing")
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
    # One table for all captures, oldest first, so that rotating a file splits no flow.
    table = FlowTable()
    captured: list[Flows] = []
    logged: list[Flows] = []
    reports = []
    for source in sorted(sources, key=_first_packet_us) if len(sources) > 1 else sources:
        report = InputReport(source.name)
        reports.append(report)
        try:
            with open_source(source, on_read) as stream:
                for batch in _read_stream(stream, table, date_order, report):
                    (logged if report.packets is None else captured).append(batch)
        except InputError as error:
            if source.in_folder and isinstance(error, OtherZeekLogError):
                report.skip("file that is one of Zeek's other logs", 1)
            else:
                report.fail(str(error))
    rows = pair_records(join_flows(logged))
    logged.clear()
    orient(rows)
    rows = join_flows([rows, *captured, table.open_flows()])
    return Reading(in_order(rows), reports)


def _read_stream(
    stream: Stream, table: FlowTable, date_order: DateOrder | None, report: InputReport
) -> Iterator[Flows]:
    try:
        if container := container_for(stream.head):
            yield from read_capture(stream, container, table, report)
        elif stream.head:
            # Imported here because Arrow and pandas take longer to load than a capture to read.
            from nadscan.inputs.logs.reader import read_log

            yield from read_log(stream, date_order, report)
        else:
            report.kind = _EMPTY
    except InputError:
        if not stream.failure:  # Otherwise that is the cause, and this only its symptom.
            raise
    if stream.failure:
        raise InputError(stream.failure)


def _first_packet_us(source: Source) -> tuple[int, str]:
    if source.size_bytes:
        with suppress(InputError), open_source(source, lambda size: None) as stream:
            if container := container_for(stream.head):
                for _, frames in read_frames(stream, container):
                    return int(frames["time_us"][0]), source.path
    return 0, source.path
