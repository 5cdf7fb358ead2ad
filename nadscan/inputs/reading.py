"""Any number of inputs, read into one set of flows with an account of each input."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.flow import Array, Flows, join_flows
from nadscan.inputs.capture.frames import container_for, read_frames
from nadscan.inputs.capture.merge import merge_by_time
from nadscan.inputs.capture.reader import read_packets
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.direction import orient
from nadscan.inputs.logs.dates import Batch, settle_times
from nadscan.inputs.options import DateOrder
from nadscan.inputs.pairing import pair_records
from nadscan.inputs.report import InputReport
from nadscan.inputs.row_set import RowSet
from nadscan.inputs.sources import Source, Stream, open_source
from nadscan.table import Table, join_tables
from nadscan.timeline import order_of

_EMPTY = "empty file"


@dataclass(frozen=True)
class Reading:
    flows: Flows  # In the order of `timeline.in_order`.
    reports: list[InputReport]
    # The logs' own features, with a row for each flow. Only if every flow came with them.
    features: Table | None = None
    row_sets: tuple[RowSet, ...] = ()

    @property
    def size(self) -> int:
        """Its flows and its rows of features."""
        return len(self.flows) + sum(len(rows.table) for rows in self.row_sets)

    @property
    def unit(self) -> str:
        """The word for what `size` counts."""
        return "flow" if len(self.flows) else "row"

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
        of_rows = {id(rows.report) for rows in self.row_sets}
        for report in self.reports:
            if report.used and not report.has_clock and id(report) not in of_rows:
                hint = "" if report.packets else '. If a column holds them, name it "start"'
                report.fail(f"it has no times, and without them rates mean nothing{hint}")
                report.skip("no time", report.used)
                earliest_us = 1
            else:
                report.lose("no time", report.untimed)
        first = self.flows["start_us"].searchsorted(earliest_us)
        features = None if self.features is None else self.features[first:]
        return replace(self, flows=self.flows[first:], features=features)

    def keeping_rows(self, refusal: Callable[[RowSet], str | None]) -> "Reading":
        """Without the row sets that have a refusal, which the reports then give."""
        kept = []
        for rows in self.row_sets:
            if cause := refusal(rows):
                rows.report.fail(cause)
                rows.report.skip("row of KDD features", rows.report.used)
                rows.report.used = 0
            else:
                kept.append(rows)
        return replace(self, row_sets=tuple(kept))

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
    texts = [_Text(InputReport(source.name, modified_us=source.modified_us)) for source in sources]
    readers = [
        (_first_packet_us(source) if len(sources) > 1 else 0, _read(source, text, on_read))
        for source, text in sorted(zip(sources, texts, strict=True), key=lambda pair: pair[0].path)
    ]
    # One table for all captures, so that a flow is whole however its packets were filed.
    table = FlowTable()
    captured = [ended for packets in merge_by_time(readers) if len(ended := table.add(packets))]
    logs = [(text.report, text.batches) for text in texts]
    flows, features = _logged(settle_times(logs, date_order))
    flows = join_flows([flows, *captured, table.open_flows()])
    order = order_of(flows)
    return Reading(
        flows.take(order),
        [text.report for text in texts],
        features[order] if features and len(features) == len(flows) else None,
        tuple(text.rows for text in texts if text.rows and len(text.rows.table)),
    )


@dataclass
class _Text:
    """What one input gave, unless it is a capture."""

    report: InputReport
    batches: list[Batch] = field(default_factory=list)
    rows: RowSet | None = None


def _logged(batches: Iterable[Batch]) -> tuple[Flows, Table | None]:
    """The logs' flows, and the features that the first of them came with."""
    plain, described, tables = [], [], []
    for batch in batches:
        if batch.features is None:
            plain.append(batch.flows)
        else:
            described.append(batch.flows)
            tables.append(batch.features)
    records = join_flows(plain)
    plain.clear()
    flows = pair_records(records)
    orient(flows)
    # A row's own counters are about the source that it names, so it is neither paired nor turned.
    return (join_flows([*described, flows]), join_tables(tables)) if tables else (flows, None)


def _read(source: Source, text: _Text, on_read: Callable[[int], None]) -> Iterator[Array]:
    """A capture's packets. Any other input has none, and fills `text` instead."""
    try:
        with open_source(source, on_read) as stream:
            try:
                yield from _read_stream(stream, text)
            except InputError:
                if not stream.failure:  # Otherwise that is the cause, and this only its symptom.
                    raise
            if stream.failure:
                raise InputError(stream.failure)
    except InputError as error:
        if not (source.in_folder and isinstance(error, OtherZeekLogError)):
            text.report.fail(str(error))


def _read_stream(stream: Stream, text: _Text) -> Iterator[Array]:
    if container := container_for(stream.head):
        yield from read_packets(stream, container, text.report)
    elif stream.head.startswith(b"PAR1"):
        raise InputError("Parquet is not supported as an input. Export it as CSV")
    elif stream.head:
        # Imported here because Arrow and pandas take longer to load than a capture to read.
        from nadscan.inputs.logs.reader import read_log

        for part in read_log(stream, text.report):
            if isinstance(part, RowSet):
                text.rows = part
            else:
                text.batches.append(part)
    else:
        text.report.kind = _EMPTY


def _first_packet_us(source: Source) -> int:
    """Zero for a flow log, and for a pipe, which cannot be read twice."""
    if source.size_bytes:
        with suppress(InputError), open_source(source, lambda size: None) as stream:
            if container := container_for(stream.head):
                for _, frames in read_frames(stream, container):
                    return int(frames["time_us"].min())
    return 0
