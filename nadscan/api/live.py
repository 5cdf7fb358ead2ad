"""`nadscan.watch`: poll live inputs, and run a round of the scan whenever one is due."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from typing import Unpack

from nadscan.api.batch import note_unused
from nadscan.api.report import NoFlowsError, Report
from nadscan.core.errors import UsageError
from nadscan.core.flow import END_OF_TIME_US, SECOND_US, concat_flows
from nadscan.core.listener import DEFAULT_LISTENER, Listener
from nadscan.engine.workers import using_cores
from nadscan.incidents.incident import Incident
from nadscan.inputs.live.collector import Collector, Snapshot, open_live
from nadscan.inputs.live.rotation import Checkpoint
from nadscan.inputs.loaded import LoadedInputs, require_columns
from nadscan.inputs.options import DEFAULT_LATENESS_S, MAX_LATENESS_S, Clock
from nadscan.inputs.timeline import Timeline
from nadscan.outputs.alert import Alert, to_alert
from nadscan.pipeline.live.rounds import Rounds
from nadscan.pipeline.live.warnings import LiveWarnings
from nadscan.pipeline.settings import (
    Inputs,
    ScanConfig,
    ScanSettings,
    can_run_live,
    load_config,
    open_state,
    resolve_sources,
    to_read_options,
)

MAX_LISTED = 1000

_POLL_S = 0.05
_FIRST_ROUND_S = 3  # A pipe that closes sooner is reported once, exactly as its file would be.
_BUSY_S, _IDLE_S = 2, 5  # The time between rounds.
# Above this many times the wall clock's speed, an incident is over within seconds anyway.
_MIN_REPLAY_SPEED = 2000
_COLUMN_CHECK_ROWS = 1000
_SAVE_EVIDENCE_S = 60
_PAUSE_S = 1  # An input that is idle for this long has caught up.


class Watch:
    """Yields each incident when it is found, and again under the same id whenever it grows.

    Iteration ends with the last input, or after `stop`. If no flow arrived, it raises NoFlowsError.
    """

    def __init__(
        self,
        collector: Collector,
        config: ScanConfig,
        lateness_s: float,
        most_listed: int,
        listener: Listener,
        closing: ExitStack,
    ) -> None:
        self._state, self._closing = config.state, closing
        self._is_started, self._saved_at = False, time.monotonic()
        collector.names.texts.update(config.state.names if config.state else {})
        self._collector, self.model, self._listener = collector, config.model, listener
        self._inputs = LoadedInputs(
            Timeline(),
            collector.reports,
            uids=collector.uids,
            names=collector.names.texts,
            namer=collector.names.namer,
            machines=collector.names.machines,
            look_ups=collector.names.look_ups,
        )
        self._rounds = Rounds(config, self._inputs, lateness_s, most_listed)
        self._lateness_us, self._jobs = round(lateness_s * SECOND_US), config.jobs
        self._polled_at = time.monotonic()
        self._next_at = self._polled_at + _FIRST_ROUND_S
        self._clock_us: int | None = None
        self._warnings, self._allowlist = LiveWarnings(), config.site.allowlist
        self.is_over = self.was_stopped = self._was_replay = False

    def __enter__(self) -> "Watch":
        """Reading waits until now, so that a caller can first set up its signal handlers."""
        if not self._is_started:
            self._is_started = True
            for feed in self._collector.feeds:
                feed.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._collector.close()
        self._closing.close()

    def __iter__(self) -> Iterator[Alert]:
        with self:
            for updates in self.rounds():
                yield from (to_alert(incident, self.model) for incident in updates)
                self.remember(updates)

    def remember(self, shown: Iterable[Incident]) -> None:
        """Move any state file on. Call it only when these incidents have been passed on."""
        if not self._state:
            return
        self._state.history.mark_shown(shown)
        is_due = self.is_over or time.monotonic() > self._saved_at + _SAVE_EVIDENCE_S
        if is_due:
            self._rounds.update_state()
            self._saved_at = time.monotonic()
        # Flows within the lateness are not in the evidence yet, so they must be read again.
        until_ns = time.time_ns() - self._lateness_us * 1000 - _SAVE_EVIDENCE_S * 10**9
        for feed in self._collector.feeds:
            path, is_behind = os.path.realpath(feed.live_stream.name), feed.live_stream.is_behind
            if path not in self._state.followed or (is_due and not (is_behind or feed.is_full)):
                self._state.followed[path] = Checkpoint(until_ns, feed.live_stream.generation)
        self._state.commit()

    def stop(self) -> None:
        """Report the open incidents and end. This is safe in another thread or a signal handler."""
        self.was_stopped = True
        self._collector.stop()

    def report(self) -> Report:
        """Return a report of the scan so far. It lists the most severe incidents and counts all."""
        with self._collector.paused():
            inputs = replace(self._inputs, reports=deepcopy(self._inputs.reports))
        return Report(replace(self._rounds.result(), inputs=inputs))

    def rounds(self) -> Iterator[list[Incident]]:
        """Yield the new and updated incidents of each round. The list is often empty."""
        self.__enter__()
        while not self.is_over:
            while not self._is_due():
                time.sleep(_POLL_S)
            yield self._run_round()

    def _is_due(self) -> bool:
        feeds, now = self._collector.feeds, time.monotonic()
        if all(feed.is_over for feed in feeds) or self._collector.is_full:
            return True
        last_read_at = max(feed.last_read_at or 0 for feed in feeds)
        if not last_read_at:
            self._polled_at, self._next_at = now, now + _FIRST_ROUND_S
        # The last round left out the newest flows, so they need another round too.
        is_busy = last_read_at > self._polled_at - _BUSY_S or self._was_replay
        return now >= self._next_at + _IDLE_S * (not is_busy)

    def _run_round(self) -> list[Incident]:
        began_at = time.monotonic()
        snapshot = self._collector.poll(self._lateness_us)
        self.is_over = snapshot.clock_us == END_OF_TIME_US
        with self._collector.paused():
            # A JSON log may omit a key from its first rows.
            reports = self._inputs.reports
            if self.is_over or sum(report.used for report in reports) > _COLUMN_CHECK_ROWS:
                require_columns(reports, self._collector.options)
            self._rounds.lag.dropped_packets = self._collector.feeds[0].dropped_packets
            problems = [] if self.is_over else self._warnings.of_inputs(self._collector.reports)
        self._was_replay = self._is_replay(snapshot, began_at)
        with using_cores(self._jobs):
            updates = self._rounds.run(snapshot, provisional=not self._was_replay)
        if self.is_over:
            if not self._rounds.flows:
                raise NoFlowsError(self.report())
            for feed in self._collector.feeds:
                if feed.live_stream.is_behind and not feed.report.has_failed:
                    feed.report.fail("the scan was stopped before it had caught up with this")
            problems = self._warnings.new_only(self._inputs.problems)
        for problem in problems + self._warnings.of_lag(self._rounds.lag, self._rounds.flows):
            self._listener.problem(problem)
        for warning in self._warnings.of_allowlist(self._allowlist, self._collector.reached_us):
            self._listener.warning(warning)
        ended_at = time.monotonic()
        self._polled_at, self._clock_us = began_at, snapshot.clock_us
        self._next_at = ended_at + max(_BUSY_S, ended_at - began_at)
        return updates

    def _is_replay(self, snapshot: Snapshot, now: float) -> bool:
        """Detect a fast replay, in which provisional reports would be many and instantly stale."""
        if snapshot.clock_us is None or self.is_over:
            return False
        if all(feed.idle_s > _PAUSE_S for feed in self._collector.feeds):
            return False
        before_us = self._clock_us
        if before_us is None:
            flows = concat_flows([snapshot.ended, snapshot.open])
            before_us = int(flows["start_us"].min(initial=snapshot.clock_us))
        advanced_s = (snapshot.clock_us - before_us) / SECOND_US
        return advanced_s > _MIN_REPLAY_SPEED * (now - self._polled_at)


def watch(
    inputs: Inputs = (),
    *,
    interface: str | None = None,
    lateness_s: float = DEFAULT_LATENESS_S,
    most_listed: int = MAX_LISTED,
    listener: Listener = DEFAULT_LISTENER,
    **settings: Unpack[ScanSettings],
) -> Watch:
    """Follow growing files or a pipe, or capture from an interface. Iterate for the incidents.

    The watch keeps the `most_listed` most severe of them for its report.
    """
    options, sources = to_read_options(settings, ScanSettings), resolve_sources(inputs)
    if bool(sources) == bool(interface):
        raise UsageError("name either inputs or an interface")
    if not 0 <= lateness_s <= MAX_LATENESS_S:
        raise UsageError(f"the lateness must be from 0 to {MAX_LATENESS_S} seconds")
    if settings.get("scheduler") is not None:
        raise UsageError("--scheduler needs finished input, so it cannot run live")
    if most_listed < 0:
        raise UsageError("most_listed must be 0 or more")
    if options.clock is Clock.TWELVE_HOUR:
        raise UsageError("--clock 12 needs a whole day's rows, so it cannot go with --follow")
    config = load_config(settings)
    note_unused(config, listener)
    if not can_run_live(config.model.model):
        raise UsageError(f"{config.model.name} needs finished input, so it cannot run live")
    with ExitStack() as stack:
        state = stack.enter_context(open_state(settings.get("state")))
        feeds = open_live(sources, interface, state.followed if state else {})
        collector = Collector(feeds, options)
        if state:
            collector.names.add(state.sightings._replace(leases=list(state.leases)))
        if interface:
            listener.note(f"listening on {interface}")
        config = replace(config, state=state)
        return Watch(collector, config, lateness_s, most_listed, listener, stack.pop_all())
