"""One input, handed to the reader that its content calls for."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from nadscan.core.errors import InputError, OtherLogError
from nadscan.core.flow import Array
from nadscan.inputs import unsupported
from nadscan.inputs.accounting import EMPTY, OTHER_LOG, OVERWRITTEN, InputReport
from nadscan.inputs.capture.frames import container_for, read_frames
from nadscan.inputs.capture.reader import read_packets
from nadscan.inputs.loaded import FeatureRows
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import MAX_DAMAGE_BYTES, Source, Stream, open_source

if TYPE_CHECKING:
    from nadscan.inputs.logs.records import LogBatch


_SECTOR_BYTES = 512


def is_capture(source: Source) -> bool:
    with suppress(InputError), open_source(source) as stream:
        return bool(container_for(stream.head))
    return False


class Input:
    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        on_read: Callable[[int], None] = lambda size: None,
        on_batch: Callable[["LogBatch"], None] = lambda batch: None,
        is_live: bool = False,
    ) -> None:
        """Of a live input, rows are handed on as they come, and not in full blocks."""
        self._on_batch, self._is_live = on_batch, is_live
        self.source, self._options, self._on_read = source, options, on_read
        self.report = InputReport(source.name, modified_us=source.modified_us)
        self.rows: FeatureRows | None = None

    def pass_over_as_copy(self, is_whole: bool) -> None:
        """A part of another input may end in damage, which the user should still hear of."""
        self.report.passed_over = f"{'a copy' if is_whole else 'the beginning'} of another input"
        self._on_read(self.source.size_bytes or 0)
        if not is_whole:
            trial = Input(self.source, self._options)
            for _ in trial.read():
                pass
            for problem in trial.report.problems:
                self.report.fail(problem)

    def first_packet_us(self) -> int:
        """Zero for a flow log, and for a pipe, which cannot be read twice."""
        if self.source.size_bytes:
            with suppress(InputError), open_source(self.source) as stream:
                if container := container_for(stream.head):
                    for _, frames in read_frames(stream, container, lambda reason, byte: None):
                        return int(frames["time_us"].min())
        return 0

    def read(self) -> Iterator[Array]:
        """A capture's packets. Any other input has none, but batches, or it fills `rows`."""
        report = self.report
        try:
            with open_source(self.source, self._on_read) as stream:
                try:
                    yield from self._read_stream(stream)
                except InputError:
                    if not stream.failure:  # Otherwise that is the cause, and this its symptom.
                        raise
                if stream.failure:
                    place = f" at {report.position_unit} {report.reached:,}" * bool(report.reached)
                    raise InputError(stream.failure + place)
        except OtherLogError as error:
            if self.source.in_folder:
                report.passed_over = OTHER_LOG
            else:
                report.fail(str(error))
        except InputError as error:
            report.fail(str(error))

    def _read_stream(self, stream: Stream) -> Iterator[Array]:
        if container := container_for(stream.head):
            yield from read_packets(stream, container, self.report)
            return
        if stream.head.startswith(bytes(4)):
            zeros = stream.skip_zeros(max(self.source.size_bytes or 0, MAX_DAMAGE_BYTES))
            if not any(stream.head):
                raise InputError("it holds nothing but zero bytes")
            if zeros % _SECTOR_BYTES == 0:  # A hole left by log rotation may have any length.
                self.report.lose(OVERWRITTEN, 1, 1)
        head = (stream.peek1 if self._is_live else stream.peek)(unsupported.HEAD_BYTES)
        if len(head) < unsupported.HEAD_BYTES and not (head if self._is_live else head.strip()):
            self.report.kind = EMPTY
            self.report.passed_over = None if self._is_live else EMPTY
            return
        unsupported.refuse_if_foreign(head)
        # Imported here because Arrow and pandas take longer to load than a capture to read.
        from nadscan.inputs.logs.reader import read_log

        for part in read_log(stream, self._options.columns, self.report, self._is_live):
            if isinstance(part, FeatureRows):
                self.rows = part
            else:
                self._on_batch(part)
