"""Run `nadscan scan` with its parsed options, and choose the exit status."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import nadscan
from nadscan.api.report import NoFlowsError
from nadscan.cli.console import Status, exit_status, print_results, report_failure
from nadscan.cli.progress import TerminalListener, reading
from nadscan.cli.scan_options import ScanOptions
from nadscan.cli.scan_output import report, shown_of
from nadscan.inputs.capture.reader import container_for
from nadscan.inputs.live.streams import Pipe, is_pipe
from nadscan.inputs.sources import Source
from nadscan.outputs.files import check_writable
from nadscan.outputs.render import LINE_FORMATS
from nadscan.outputs.summary import render_summary
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import can_run_live, load_model, open_state
from nadscan.pipeline.state.file import read_only

_MAGIC_BYTES = 4


class ScanRun:
    def __init__(self, options: ScanOptions, settings: dict[str, Any]) -> None:
        self._options, self._settings = options, settings
        self._listener, self._result = TerminalListener(options.is_quiet), ScanResult()

    def run(self, sources: Sequence[Source]) -> Status:
        """The summary is written however the scan ends."""
        error, summary = None, self._options.summary
        if summary:
            check_writable(summary)
        try:
            self._options.check()
            with reading(sources, self._listener):
                self._scan(sources)
            status = self._status()
        except (Exception, KeyboardInterrupt) as failure:
            status, error = report_failure(failure)
            if isinstance(failure, NoFlowsError):
                self._result = failure.report.result
        if summary:
            print_results(render_summary(self._result, status, error), summary)
        return status

    def _scan(self, sources: Sequence[Source]) -> None:
        is_live = self._options.is_endless
        if not is_live and self._may_carry_live_traffic(sources):
            pipe = Pipe(sources[0])
            sources = [replace(sources[0], opened=pipe)]
            is_live = bool(container_for(pipe.peek(_MAGIC_BYTES)))
        (self._watch if is_live else self._scan_files)(sources)

    def _scan_files(self, sources: Sequence[Source]) -> None:
        """The state is saved only once the results have been written."""
        options, path = self._options, self._settings["state"]
        with read_only(path) if options.entry_ids else open_state(path) as state:
            settings: dict[str, Any] = self._settings | {"state": state}
            self._result = nadscan.scan(sources, listener=self._listener, **settings).result
            if report(self._result, options, settings["only_new"]) and state:
                state.history.mark_shown(shown_of(self._result, options))
                state.commit()

    def _may_carry_live_traffic(self, sources: Sequence[Source]) -> bool:
        needs_files = self._options.needs_finished_input or self._settings["scheduler"] is not None
        if len(sources) != 1 or needs_files or not is_pipe(sources[0]):
            return False
        name = self._settings["model"]
        return not name or can_run_live(load_model(name).model)

    def _watch(self, sources: Sequence[Source]) -> None:
        from nadscan.api.live import MAX_LISTED  # Not loaded for a scan of files.
        from nadscan.cli.live_output import report_live

        watch = nadscan.watch(
            sources,
            interface=self._options.interface,
            lateness_s=self._options.lateness_s,
            most_listed=0 if self._options.form in LINE_FORMATS else MAX_LISTED,
            listener=self._listener,
            **self._settings,
        )
        try:
            report_live(watch, self._options, self._settings["only_new"])
        finally:
            self._result = watch.report().result

    def _status(self) -> Status:
        limit, counts = self._options.fail_on, self._result.counts
        if limit and any(severity >= limit for severity in counts.reported + counts.below_minimum):
            return Status.INCIDENT
        return exit_status(self._result.inputs.problems)
