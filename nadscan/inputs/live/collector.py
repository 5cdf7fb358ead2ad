"""Collect the flows from all of a scan's live inputs, and track the time that they have reached."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nadscan.core.errors import InputError, UsageError
from nadscan.core.flow import END_OF_TIME_US, NO_TIME, SECOND_US, Flows, blank_flows, concat_flows
from nadscan.inputs.live.feed import Feed
from nadscan.inputs.live.folder import FollowedFolder
from nadscan.inputs.live.follow import FollowedFile
from nadscan.inputs.live.interface import Interface
from nadscan.inputs.live.rotation import Checkpoint
from nadscan.inputs.live.streams import LiveStream, Pipe, is_pipe
from nadscan.inputs.names.naming import LiveNames
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.zeek_uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.live.log_buffer import LogBuffer

_MAX_UNTIMED_ROWS = 1000
_MAX_STEP_BACK_US = 3 * 3600 * SECOND_US


@dataclass(frozen=True)
class Snapshot:
    clock_us: int | None  # None before any traffic, and END_OF_TIME_US after all of it.
    ended: Flows  # Each of these appears in only one snapshot.
    open: Flows  # The current state of the others. They appear again in the next snapshot.
    # If the clock has just jumped far back: the last flows from before the jump, all ended.
    before_clock_jump: Flows | None = None


def open_live(
    sources: Sequence[Source], interface: str | None, checkpoints: Mapping[str, Checkpoint]
) -> list[LiveStream]:
    """Open the interface or the sources. `checkpoints` are an earlier scan's, by real path."""
    sources = list(dict.fromkeys(Source(one.found_in) if one.found_in else one for one in sources))
    with ExitStack() as undo:
        opened = []
        for source in [Source(interface)] if interface else sources:
            try:
                opened.append(Interface(source.path) if interface else _open(source, checkpoints))
            except (InputError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                raise InputError(f"{source.name}: {cause}") from None
            undo.callback(opened[-1].close)
        undo.pop_all()
    return opened


def _open(source: Source, checkpoints: Mapping[str, Checkpoint]) -> LiveStream:
    if isinstance(source.opened, LiveStream):
        return source.opened
    if source.file.is_dir():
        return FollowedFolder(source.path)
    is_stream = source.path == STANDARD_INPUT or is_pipe(source)
    checkpoint = checkpoints.get(os.path.realpath(source.path))
    return Pipe(source) if is_stream else FollowedFile(source.path, checkpoint)


class Collector:
    def __init__(self, inputs: Sequence[LiveStream], options: ReadOptions) -> None:
        self.feeds = [Feed(live_stream, options) for live_stream in inputs]
        self.reports, self.uids = [feed.report for feed in self.feeds], Uids()
        self.options, self.names = options, LiveNames()
        self._buffer: LogBuffer | None = None
        self._furthest_us = 0

    def stop(self) -> None:
        for feed in self.feeds:
            feed.live_stream.stop()

    def close(self) -> None:
        self.stop()
        for feed in self.feeds:
            feed.close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with ExitStack() as stack:
            for feed in self.feeds:
                stack.enter_context(feed.paused())
            yield

    @property
    def is_full(self) -> bool:
        return any(feed.is_full and not self._is_ahead(feed) for feed in self.feeds)

    @property
    def reached_us(self) -> int:
        """The latest traffic time that any input has reached."""
        return max(feed.latest_us or 0 for feed in self.feeds)

    def poll(self, lateness_us: int) -> Snapshot:
        with self.paused():
            if sum(report.packets is not None for report in self.reports) > 1:
                raise UsageError("--follow takes one capture at most. Join them with mergecap")
            for feed in [feed for feed in self.feeds if not self._is_ahead(feed)]:
                self._take_rows(feed)
                while feed.sightings:
                    self.names.add(feed.sightings.pop(0))
                report = feed.report
                if report.has_clock or feed.is_over or report.used > _MAX_UNTIMED_ROWS:
                    report.lose_untimed()
                if report.has_failed:
                    feed.live_stream.stop()
            if (clock_us := self._clock_us()) is None:
                return Snapshot(None, blank_flows(0), blank_flows(0))
            beyond_us = self._detect_step_back()
            ended, ongoing = self._take_flows(clock_us - lateness_us, clock_us, beyond_us)
        self.names.name(ended, ongoing, clock_us - lateness_us)
        if beyond_us is None:
            return Snapshot(clock_us, ended, ongoing)
        is_beyond = ended["start_us"] > beyond_us
        return Snapshot(clock_us, ended.compress(~is_beyond), ongoing, ended.compress(is_beyond))

    def _is_ahead(self, feed: Feed) -> bool:
        """Check if it is ahead of a feed that is catching up. Its rows then wait for that feed."""
        behind_us = [other.latest_us for other in self.feeds if other.is_catching_up]
        return any(t is not None and t < (feed.latest_us or 0) for t in behind_us)

    def _detect_step_back(self) -> int | None:
        """Return the midpoint of a jump back in time, as from a reset clock or an older capture."""
        reached_us = self.reached_us
        if reached_us >= self._furthest_us - _MAX_STEP_BACK_US:
            self._furthest_us = max(self._furthest_us, reached_us)
            return None
        between_us, self._furthest_us = (reached_us + self._furthest_us) // 2, reached_us
        return between_us

    def _take_rows(self, feed: Feed) -> None:
        if batches := feed.take_batches():
            if not self._buffer:
                from nadscan.inputs.live.log_buffer import LogBuffer  # Slow to load, as Arrow is.

                self._buffer = LogBuffer(self.reports, self.options, self.uids)
            feed.record_times(self._buffer.add(self.feeds.index(feed), batches))

    def _take_flows(self, cut_us: int, clock_us: int, beyond_us: int | None) -> list[Flows]:
        """Return the ended flows and the open flows."""
        beyond_us = END_OF_TIME_US if beyond_us is None else beyond_us
        parts = [feed.take_flows(cut_us, beyond_us) for feed in self.feeds if feed.report.has_clock]
        if self._buffer:
            parts.append(self._buffer.take_flows(cut_us, clock_us, beyond_us))
        both = (concat_flows([part[which] for part in parts]) for which in (0, 1))
        return [flows.compress(flows["start_us"] != NO_TIME) for flows in both]

    def _clock_us(self) -> int | None:
        """Return the traffic's time. The wall clock advances it only while an input is idle."""
        if all(feed.is_over for feed in self.feeds):
            return END_OF_TIME_US
        clocks_us = {
            feed: feed.latest_us + round(feed.idle_s * SECOND_US)
            for feed in self.feeds
            if feed.latest_us is not None and feed.report.has_clock
        }
        # An input that is still catching up has earlier flows to give.
        behind_us = [t for feed, t in clocks_us.items() if feed.is_catching_up]
        return min(behind_us) if behind_us else max(clocks_us.values(), default=None)
