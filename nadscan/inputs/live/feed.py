"""Read one live input in its own thread, so that no packet waits while flows are scored."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from nadscan.core.errors import Stopped
from nadscan.core.flow import NO_TIME, SECOND_US, Array, Flows, blank_flows, concat_flows
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.live.folder import FollowedFolder
from nadscan.inputs.live.streams import LiveStream
from nadscan.inputs.loaded import FeatureRows
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reader import Input
from nadscan.inputs.sources import Source

if TYPE_CHECKING:
    from nadscan.inputs.logs.records import LogBatch

MAX_WAITING = 150_000  # Flows or rows. Reading pauses until they have been taken.
DROPPED = "dropped by the kernel"

_RECENT_TIMES, _LOOK_EVERY_S = 20, 1.0
_REPLY_US = SECOND_US  # A younger flow is not scored yet, as its reply may be on its way.
_MAX_JITTER_US = 3600 * SECOND_US


class Feed:
    """One live input. Other threads may use its reports, rows and flows only within `paused`."""

    def __init__(self, live_stream: LiveStream, options: ReadOptions) -> None:
        self.live_stream, self._options = live_stream, options
        self.sightings: list[Sightings] = []
        source = Source(live_stream.name, opened=self)
        self._batches: list[LogBatch] = []
        self._input = Input(source, options, is_live=True, on_names=self.sightings.append)
        self.report = self._input.report
        self.dropped_packets: int | None = None
        self.last_read_at: float | None = None  # When it last had something to read.
        self.is_full = self.is_over = False
        self._last_timestamp_at = 0.0  # When it last had a packet or a row with a time.
        self._young_from_us = 0
        self._table, self._ended = FlowTable(), [blank_flows(0)]
        self._recent_us = np.empty(0, np.int64)
        self._condition, self._errors = threading.Condition(), list[BaseException]()
        self._thread = threading.Thread(target=self._read, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self.live_stream.stop()
        with self._condition:
            self._condition.notify()
        self._thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._condition:
            if self._errors:
                raise self._errors.pop()
            if not self.is_over:
                self._count_losses()
            yield
            self._condition.notify()

    @property
    def is_catching_up(self) -> bool:
        return (self.is_full or self.live_stream.is_behind) and not self.is_over

    @property
    def idle_s(self) -> float:
        """The time since its last packet or row. Those with no flow, such as ARP, do not count."""
        is_idle = self._last_timestamp_at and not self.is_catching_up
        return time.monotonic() - self._last_timestamp_at if is_idle else 0

    @property
    def latest_us(self) -> int | None:
        """The median of the latest times, which a few damaged times or long flows cannot move."""
        count = len(self._recent_us)
        return int(np.sort(self._recent_us)[(count - 1) // 2]) if count else None

    def record_times(self, times_us: Array) -> None:
        recent_us = times_us[-_RECENT_TIMES:]
        if len(recent_us := recent_us[recent_us != NO_TIME]):
            self._recent_us = np.append(self._recent_us, recent_us)[-_RECENT_TIMES:]
            self._last_timestamp_at = time.monotonic()

    def take_batches(self) -> list["LogBatch"]:
        batches, self._batches, self.is_full = self._batches, [], False
        return batches

    def take_flows(self, cut_us: int, beyond_us: int) -> tuple[Flows, Flows]:
        """Return a capture's ended flows, and the current state of its open flows."""
        if self.report.packets is None:
            return blank_flows(0), blank_flows(0)
        self._ended.append(self._table.retire(max(self.latest_us or 0, cut_us), beyond_us))
        ended, self._ended, ongoing = concat_flows(self._ended), [], self._table.open_flows()
        self.report.ended_early = max(self.report.ended_early, self._table.ended_early)
        if self.is_over:
            self._table = FlowTable()
            return concat_flows([ended, ongoing]), blank_flows(0)
        now_us = int(self._recent_us[-1] + self.idle_s * SECOND_US)
        # A flow that was already returned must not vanish when traffic resumes after a pause.
        was_shown = now_us - _REPLY_US < self._young_from_us < now_us + _MAX_JITTER_US
        self._young_from_us = self._young_from_us if was_shown else now_us - _REPLY_US
        is_young = (self._young_from_us < ongoing["start_us"]) & (ongoing["start_us"] <= now_us)
        return ended, ongoing.compress(~is_young)

    def readinto1(self, buffer: Any, /) -> int:
        """Supply the reader with bytes. This is the only point at which it can be paused."""
        self._wait_for_room()
        if self.report.reached:
            self.last_read_at = time.monotonic()
        self._condition.release()
        try:
            return self.live_stream.readinto1(buffer)
        finally:
            self._condition.acquire()

    def _wait_for_room(self) -> None:
        waiting = sum(map(len, self._ended)) + sum(len(b.records) for b in self._batches)
        self.is_full = waiting >= MAX_WAITING
        self._condition.wait_for(lambda: not self.is_full or self.live_stream.is_stopped)

    def _read(self) -> None:
        with self._condition:
            try:
                if isinstance(self.live_stream, FollowedFolder):
                    self._read_folder(self.live_stream)
                elif self._input.is_capture():
                    for packets in self._input.packets():
                        if len(ended := self._table.add(packets)):
                            self._ended.append(ended)
                        self.record_times(packets["time_us"])
                else:
                    for batch in _log_batches(self._input):
                        self._batches.append(batch)
            except Stopped:
                pass
            except BaseException as error:
                self._errors.append(error)
            finally:
                self.is_over, self.last_read_at = True, time.monotonic()
                self._count_losses()
                if self.dropped_packets == 0 and not (self.report.reached or self.report.problems):
                    self.report.fail("no packet arrived")
                self.live_stream.close()

    def _read_folder(self, folder: FollowedFolder) -> None:
        is_last_look = False
        while not is_last_look:
            is_last_look, folder.is_behind = folder.is_stopped, True
            for source in folder.new_parts():
                file = Input(source, self._options, on_names=self.sightings.append)
                for batch in _log_batches(file):
                    self._batches.append(batch)
                    self._wait_for_room()
                self.last_read_at = time.monotonic()
                self.report.add_file(file.report)  # A file's errors do not stop the folder.
                if folder.is_overdue:
                    return
            folder.is_behind = False
            self._condition.wait_for(lambda: folder.is_stopped, _LOOK_EVERY_S)

    def _count_losses(self) -> None:
        while self.live_stream.problems:
            self.report.warn(self.live_stream.problems.pop())
        if (count := self.live_stream.dropped_packets()) is not None:
            self.dropped_packets = (self.dropped_packets or 0) + count
            self.report.lose(DROPPED, count, self.report.reached + 1)


def _log_batches(file: Input) -> Iterator["LogBatch"]:
    if file.is_capture():
        file.report.fail("a capture in a folder cannot be followed. Pipe it from tcpdump")
        return
    for part in file.log_parts():
        if isinstance(part, FeatureRows) or part.features is not None:
            file.report.fail("only flows can be followed, not a list of packets or of features")
            return
        yield part
