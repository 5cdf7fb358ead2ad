"""One live input, read in a thread of its own so that no packet waits while flows are scored."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from nadscan.errors import Stopped
from nadscan.flow import NO_TIME, SECOND_US, Array, Flows, blank_flows, join_flows
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.input import Input
from nadscan.inputs.live.arriving import Arriving
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source

if TYPE_CHECKING:
    from nadscan.inputs.logs.batch import Batch

MOST_WAITING = 100_000  # Flows or rows. Reading pauses until they have been taken.
DROPPED = "dropped by the kernel"

_RECENT_TIMES, _STRAY_TIMES = 20, 2
_REPLY_US = SECOND_US  # A younger flow's reply may be on its way.


class Feed:
    """Whatever the reading changes may be touched only within `paused`."""

    def __init__(self, arriving: Arriving, options: ReadOptions) -> None:
        self.arriving = arriving
        source = Source(arriving.name, opened=self)
        self._input = Input(source, options, lambda size: None, is_live=True)
        self.report = self._input.report
        self.dropped_packets: int | None = None
        self.heard_at: float | None = None  # When it last had something to read.
        self.is_full = self.is_over = False
        self._is_waiting = False
        self._table, self._ended = FlowTable(), [blank_flows(0)]
        self._recent_us = np.empty(0, np.int64)
        self._turn, self._fault = threading.Condition(), list[BaseException]()
        self._thread = threading.Thread(target=self._read, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self.arriving.stop()
        with self._turn:
            self._turn.notify()
        self._thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._turn:
            if self._fault:
                raise self._fault.pop()
            if not self.is_over:
                self._count_drops()
            yield
            self._turn.notify()

    @property
    def idle_s(self) -> float:
        is_idle = self.heard_at and (self._is_waiting or self.is_over)
        return time.monotonic() - (self.heard_at or 0) if is_idle else 0

    @property
    def latest_us(self) -> int | None:
        """How far the traffic has got. A damaged time or two does not move it."""
        if not len(self._recent_us):
            return None
        return int(np.sort(self._recent_us)[-_STRAY_TIMES - 1 :][0])

    def note_times(self, times_us: Array) -> None:
        recent_us = times_us[-_RECENT_TIMES:]
        self._recent_us = np.append(self._recent_us, recent_us[recent_us != NO_TIME])[
            -_RECENT_TIMES:
        ]

    def take_batches(self) -> list["Batch"]:
        batches, self._input.batches = self._input.batches, []
        self.is_full = False
        return batches

    def take_flows(self, cut_us: int) -> tuple[Flows, Flows]:
        """A capture's flows that have ended, and those that are open, as they stand."""
        if self.report.packets is None:
            return blank_flows(0), blank_flows(0)
        self._ended.append(self._table.retire(max(self.latest_us or 0, cut_us)))
        ended, self._ended, going = join_flows(self._ended), [], self._table.open_flows()
        if self.is_over:
            self._table = FlowTable()
            return join_flows([ended, going]), blank_flows(0)
        now_us = self._recent_us[-1:].max(initial=0) + self.idle_s * SECOND_US
        return ended, going.compress(np.abs(now_us - going["start_us"]) >= _REPLY_US)

    def readinto1(self, buffer: Any, /) -> int:
        """The reader's way to its bytes, and the only place where it can be paused."""
        waiting = sum(map(len, self._ended)) + sum(len(b.records) for b in self._input.batches)
        self.is_full = waiting >= MOST_WAITING
        self._turn.wait_for(lambda: not self.is_full or self.arriving.is_stopped)
        if self.report.reached:
            self.heard_at = time.monotonic()
        self._is_waiting = True
        self._turn.release()
        try:
            return self.arriving.readinto1(buffer)
        finally:
            self._is_waiting = False
            self._turn.acquire()

    def _read(self) -> None:
        with self._turn:
            try:
                for packets in self._input.read():
                    if len(ended := self._table.add(packets)):
                        self._ended.append(ended)
                    self.note_times(packets["time_us"])
            except Stopped:
                pass
            except BaseException as fault:
                self._fault.append(fault)
            finally:
                self.is_over = True
                self._count_drops()
                self.arriving.close()

    def _count_drops(self) -> None:
        if (count := self.arriving.dropped_packets()) is not None:
            self.dropped_packets = (self.dropped_packets or 0) + count
            self.report.lose(DROPPED, count, self.report.reached + 1)
