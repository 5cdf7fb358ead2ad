"""All live inputs of a scan: their flows so far, and the time that they have reached."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nadscan.core.errors import InputError, UsageError
from nadscan.core.flow import END_OF_TIME_US, NO_TIME, SECOND_US, Flows, blank_flows, concat_flows
from nadscan.inputs.live.feed import Feed
from nadscan.inputs.live.follow import FollowedFile
from nadscan.inputs.live.interface import Interface
from nadscan.inputs.live.streams import LiveStream, Pipe, is_pipe
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.zeek_uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.live.log_buffer import LogBuffer

_ROWS_TO_SHOW_A_CLOCK = 1000
_MAX_STEP_BACK_US = 3 * 3600 * SECOND_US


@dataclass(frozen=True)
class Snapshot:
    clock_us: int | None  # None before any traffic, and END_OF_TIME_US after all of it.
    ended: Flows  # Each is given once.
    open: Flows  # As they stand. They will be given again.
    # If the clock has just gone far back: the last flows from before that, all of them ended.
    left_behind: Flows | None = None


def open_live(sources: Sequence[Source], interface: str | None) -> list[LiveStream]:
    if folder := next((source for source in sources if source.in_folder), None):
        raise UsageError(f"--follow takes files, not their folder. Name each, as in {folder.path}")
    with ExitStack() as undo:
        opened = []
        for source in [Source(interface)] if interface else sources:
            try:
                opened.append(Interface(source.path) if interface else _open(source))
            except (InputError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                raise InputError(f"{source.name}: {cause}") from None
            undo.callback(opened[-1].close)
        undo.pop_all()
    return opened


def _open(source: Source) -> LiveStream:
    if isinstance(source.opened, LiveStream):
        return source.opened
    is_stream = source.path == STANDARD_INPUT or is_pipe(source)
    return Pipe(source) if is_stream else FollowedFile(source.path)


class Collector:
    def __init__(self, inputs: Sequence[LiveStream], options: ReadOptions) -> None:
        self.feeds = [Feed(live_stream, options) for live_stream in inputs]
        self.reports, self.uids = [feed.report for feed in self.feeds], Uids()
        self.options = options
        self._held: LogBuffer | None = None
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
        """How far the traffic of the foremost input has got."""
        return max(feed.latest_us or 0 for feed in self.feeds)

    def poll(self, lateness_us: int) -> Snapshot:
        with self.paused():
            if sum(report.packets is not None for report in self.reports) > 1:
                raise UsageError("--follow takes one capture at most. Join them with mergecap")
            for feed in [feed for feed in self.feeds if not self._is_ahead(feed)]:
                self._take_rows(feed)
                report = feed.report
                if report.has_clock or feed.is_over or report.used > _ROWS_TO_SHOW_A_CLOCK:
                    report.lose_untimed()
                if report.has_failed:
                    feed.live_stream.stop()
            if (clock_us := self._clock_us()) is None:
                return Snapshot(None, blank_flows(0), blank_flows(0))
            beyond_us = self._step_back()
            ended, going = self._take_flows(clock_us - lateness_us, clock_us, beyond_us)
        if beyond_us is None:
            return Snapshot(clock_us, ended, going)
        is_beyond = ended["start_us"] > beyond_us
        return Snapshot(clock_us, ended.compress(~is_beyond), going, ended.compress(is_beyond))

    def _is_ahead(self, feed: Feed) -> bool:
        """Of another that is catching up. Its rows then wait, so that the two stay in step."""
        behind_us = [one.latest_us for one in self.feeds if one.is_catching_up]
        return any(t is not None and t < (feed.latest_us or 0) for t in behind_us)

    def _step_back(self) -> int | None:
        """A time between the two, if a sensor's clock was set back or an older capture follows."""
        reached_us = self.reached_us
        if reached_us >= self._furthest_us - _MAX_STEP_BACK_US:
            self._furthest_us = max(self._furthest_us, reached_us)
            return None
        between_us, self._furthest_us = (reached_us + self._furthest_us) // 2, reached_us
        return between_us

    def _take_rows(self, feed: Feed) -> None:
        batches = feed.take_batches()
        if batches:
            if not self._held:
                from nadscan.inputs.live.log_buffer import LogBuffer  # Slow to load, as Arrow is.

                self._held = LogBuffer(self.reports, self.options, self.uids)
            feed.note_times(self._held.add(self.feeds.index(feed), batches))

    def _take_flows(self, cut_us: int, clock_us: int, beyond_us: int | None) -> list[Flows]:
        """The ended and the open."""
        beyond_us = END_OF_TIME_US if beyond_us is None else beyond_us
        parts = [feed.take_flows(cut_us, beyond_us) for feed in self.feeds if feed.report.has_clock]
        if self._held:
            parts.append(self._held.take_flows(cut_us, clock_us, beyond_us))
        both = (concat_flows([part[which] for part in parts]) for which in (0, 1))
        return [flows.compress(flows["start_us"] != NO_TIME) for flows in both]

    def _clock_us(self) -> int | None:
        """The traffic's own. Only while an input is idle does the wall clock move it on."""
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
