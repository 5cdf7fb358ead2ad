"""All live inputs of a scan: their flows so far, and the time that they have reached."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nadscan.errors import InputError, UsageError
from nadscan.flow import LAST_TIME_US, NO_TIME, SECOND_US, Flows, join_flows
from nadscan.inputs.live.arriving import Arriving
from nadscan.inputs.live.feed import Feed
from nadscan.inputs.live.growing import GrowingFile
from nadscan.inputs.live.interface import Interface
from nadscan.inputs.live.pipe import Pipe, is_pipe
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import STANDARD_INPUT, Source
from nadscan.inputs.uids import Uids

if TYPE_CHECKING:
    from nadscan.inputs.live.held_rows import HeldRows

END_OF_TIME_US = 2 * LAST_TIME_US
_ROWS_TO_SHOW_A_CLOCK = 1000


@dataclass(frozen=True)
class Look:
    clock_us: int | None  # None before any traffic, and END_OF_TIME_US after all of it.
    ended: Flows  # Each is given once.
    open: Flows  # As they stand. They will be given again.


def open_live(sources: Sequence[Source], interface: str | None) -> list[Arriving]:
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


def _open(source: Source) -> Arriving:
    if isinstance(source.opened, Arriving):
        return source.opened
    is_stream = source.path == STANDARD_INPUT or is_pipe(source)
    return Pipe(source) if is_stream else GrowingFile(source.path)


class Intake:
    def __init__(self, inputs: Sequence[Arriving], options: ReadOptions) -> None:
        self.feeds = [Feed(arriving, options) for arriving in inputs]
        self.reports, self.uids = [feed.report for feed in self.feeds], Uids()
        self.options = options
        self._held: HeldRows | None = None

    def stop(self) -> None:
        for feed in self.feeds:
            feed.arriving.stop()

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

    def look(self, lateness_us: int) -> Look:
        with self.paused():
            if sum(report.packets is not None for report in self.reports) > 1:
                raise UsageError("--follow takes one capture at most. Join them with mergecap")
            for origin, feed in enumerate(self.feeds):
                self._take_rows(origin, feed)
                report = feed.report
                if report.has_clock or feed.is_over or report.used > _ROWS_TO_SHOW_A_CLOCK:
                    report.lose_untimed()
            clock_us = self._clock_us()
            parts = [] if clock_us is None else self._take_flows(clock_us - lateness_us, clock_us)
            for feed in self.feeds:
                if feed.report.has_failed:
                    feed.arriving.stop()
        ended, going = (join_flows([part[which] for part in parts]) for which in (0, 1))
        return Look(clock_us, *(f.compress(f["start_us"] != NO_TIME) for f in (ended, going)))

    def _take_rows(self, origin: int, feed: Feed) -> None:
        batches = feed.take_batches()
        if batches:
            if not self._held:
                from nadscan.inputs.live.held_rows import HeldRows  # Slow to load, as Arrow is.

                self._held = HeldRows(self.reports, self.options, self.uids)
            feed.note_times(self._held.add(origin, batches))

    def _take_flows(self, cut_us: int, clock_us: int) -> list[tuple[Flows, Flows]]:
        parts = [feed.take_flows(cut_us) for feed in self.feeds if feed.report.has_clock]
        return parts + ([self._held.take_flows(cut_us, clock_us)] if self._held else [])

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
        behind_us = [
            t for feed, t in clocks_us.items() if feed.arriving.is_behind and not feed.is_over
        ]
        return min(behind_us) if behind_us else max(clocks_us.values(), default=None)
