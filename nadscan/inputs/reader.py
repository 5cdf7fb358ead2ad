"""Open one input, tell a capture from a log by its content, and pass it to the right reader."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, TypeVar

from nadscan.core.errors import InputError, OtherLogError
from nadscan.core.flow import Array
from nadscan.inputs import nfcapd, unsupported
from nadscan.inputs.accounting import EMPTY, OTHER_LOG, OVERWRITTEN, InputReport
from nadscan.inputs.capture.reader import Container, container_for, read_frames, read_packets
from nadscan.inputs.loaded import FeatureRows
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import MAX_DAMAGE_BYTES, REWRITTEN, Source, Stream, open_source

if TYPE_CHECKING:
    from nadscan.inputs.logs.batching import SmallBlocks
    from nadscan.inputs.logs.records import LogBatch

_Part = TypeVar("_Part")

_SECTOR_BYTES = 512


class Input:
    """Call `is_capture`, and then `packets` or `log_parts`. Errors are recorded in `report`."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        on_read: Callable[[int], None] = lambda size: None,
        is_live: bool = False,  # If set, rows are yielded as they arrive, not in full blocks.
        on_names: Callable[[Sightings], None] = lambda sightings: None,
    ) -> None:
        self.on_names = on_names
        self.source, self._options, self._is_live = source, options, is_live
        # For a file from an archive, progress counts the archive's own bytes.
        self._on_read = (lambda size: None) if source.shown_as else on_read
        self.report = InputReport(source.name, modified_us=source.modified_us)
        self._stream: Stream | None = None
        self._closing = ExitStack()

    def is_capture(self) -> bool:
        with suppress(InputError):  # Reading will meet the same error, and report it.
            if self.source.size_bytes is None:  # A pipe cannot be opened again, so it stays open.
                return bool(container_for(self._open().head))
            with open_source(self.source) as stream:
                return bool(container_for(stream.head))
        return False

    def first_packet_us(self) -> int:
        """Return the time at which the capture starts, or 0 for a pipe, which is read only once."""
        if self.source.size_bytes:
            with suppress(InputError), open_source(self.source) as stream:
                for _, frames in read_frames(stream, _container(stream), lambda reason, byte: None):
                    return int(frames["time_us"].min())
        return 0

    def packets(self) -> Iterator[Array]:
        return self._read(self._read_capture)

    def log_parts(self) -> Iterator["LogBatch | FeatureRows"]:
        return _without_waiting(self.log_steps())

    def log_steps(self) -> Iterator["LogBatch | FeatureRows | SmallBlocks"]:
        """Like `log_parts`, but a small log first yields blocks to convert with other logs'."""
        return self._read(self._read_log)

    def pass_over_as_duplicate(self, is_whole: bool) -> None:
        """Report this input as a duplicate. A prefix is still read, in case it is damaged."""
        self.report.passed_over = f"{'a copy' if is_whole else 'the beginning'} of another input"
        self._on_read(self.source.size_bytes or 0)
        if not is_whole:
            trial = Input(self.source, self._options)
            for _ in trial.packets() if trial.is_capture() else trial.log_parts():
                pass
            for problem in trial.report.problems:
                self.report.fail(problem)

    def _open(self) -> Stream:
        if self._stream is None:
            self._stream = self._closing.enter_context(open_source(self.source, self._on_read))
        return self._stream

    def _read(self, reader: Callable[[Stream], Iterator[_Part]]) -> Iterator[_Part]:
        report = self.report
        try:
            stream = self._open()
            try:
                yield from reader(stream)
            except InputError:
                if not stream.failure:  # Otherwise this error is only a symptom of that one.
                    raise
            if stream.failure:
                where = f" at {report.position_unit} {report.reached:,}" * bool(report.reached)
                raise InputError(stream.failure + where)
        except InputError as error:
            is_other = isinstance(error, OtherLogError) and self.source.found_in
            if is_other or (self.source.is_optional and not report.kind):
                report.passed_over = OTHER_LOG
            else:
                report.fail(str(error))
        finally:
            self._closing.close()
            self._stream = None  # This frees its buffers.

    def _read_capture(self, stream: Stream) -> Iterator[Array]:
        return read_packets(stream, _container(stream), self.report, self.on_names, self._is_live)

    def _read_log(self, stream: Stream) -> Iterator["LogBatch | FeatureRows | SmallBlocks"]:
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
        unsupported.reject_binary(head)
        # Imported here because Arrow and pandas take longer to load than a capture to read.
        from nadscan.inputs.logs.reader import LogReader

        reader = LogReader(self._options, self.report, self.on_names, self._is_live)
        if not head.startswith(nfcapd.MAGIC):
            yield from reader.read(stream)
        elif self._is_live:
            raise InputError("an nfcapd file does not grow. Follow the folder that it is in")
        else:
            with nfcapd.as_csv(stream) as converted:
                yield from _without_waiting(reader.read(converted))  # Waiting holds 4 files open.


def _without_waiting(
    steps: Iterator["LogBatch | FeatureRows | SmallBlocks"],
) -> Iterator["LogBatch | FeatureRows"]:
    from nadscan.inputs.logs.batching import SmallBlocks

    return (step for step in steps if not isinstance(step, SmallBlocks))


def _container(stream: Stream) -> Container:
    if container := container_for(stream.head):
        return container
    raise InputError(REWRITTEN)
