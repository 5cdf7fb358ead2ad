"""Run `nadscan scan` with its parsed options, and choose the exit status."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import nadscan
from nadscan.api.report import NoFlowsError
from nadscan.cli.console import Status, exit_status, explain, open_output, refuse_tty_input, say
from nadscan.cli.output_checks import (
    FLOW_EXTENSIONS,
    REPORT_EXTENSIONS,
    SUMMARY_EXTENSIONS,
    check_extension,
    refuse_to_replace_traffic,
)
from nadscan.cli.progress import TerminalListener, noting_compilation
from nadscan.cli.scan_output import OutputOptions, report
from nadscan.cli.signals import Terminated, terminating_cleanly
from nadscan.core.errors import UsageError
from nadscan.incidents.severity import Severity
from nadscan.inputs.capture.reader import container_for
from nadscan.inputs.live.streams import Pipe, is_pipe
from nadscan.inputs.sources import Source
from nadscan.outputs.files import check_writable
from nadscan.outputs.render import line_format
from nadscan.outputs.summary import render_summary
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import ScanSettings, can_run_live, load_model, open_state

if TYPE_CHECKING:
    from nadscan.pipeline.state.file import StateFile

_MAGIC_BYTES = 4


@dataclass(frozen=True)
class Live:
    follows: bool
    interface: str | None
    lateness_s: float

    @property
    def is_endless(self) -> bool:
        return self.follows or bool(self.interface)


class ScanRun:
    def __init__(self, settings: ScanSettings, options: OutputOptions, live: Live) -> None:
        self._settings, self._options, self._live = settings, options, live
        self._listener = TerminalListener(options.is_quiet)
        self._result = ScanResult()

    def run(
        self, sources: Sequence[Source], summary: Path | None, fail_on: Severity | None
    ) -> Status:
        error = None
        try:
            for path in (summary, self._options.output):
                refuse_to_replace_traffic(path)
            refuse_to_replace_traffic(self._options.flagged, with_flows=True)
            refuse_to_replace_traffic(self._options.predictions, with_flows=True)
            check_extension("--predictions", self._options.predictions, FLOW_EXTENSIONS)
            check_extension("--output", self._options.output, REPORT_EXTENSIONS)
            check_extension("--summary", summary, SUMMARY_EXTENSIONS)
            check_extension("--flagged", self._options.flagged, FLOW_EXTENSIONS)
        except UsageError as refusal:
            say(str(refusal))
            return Status.USAGE
        if summary:
            check_writable(summary)
        try:
            with terminating_cleanly(), noting_compilation(self._listener.note):
                self._scan(sources)
            status = self._status(fail_on)
        except NoFlowsError as failure:
            self._result, status, error = failure.report.result, Status.FAILED, str(failure)
            for problem in failure.report.problems:
                say(problem)
        except Terminated:
            status, error = Status.TERMINATED, "terminated"
        except KeyboardInterrupt:
            status, error = Status.INTERRUPTED, "interrupted"
        except Exception as failure:
            status = Status.USAGE if isinstance(failure, UsageError) else Status.FAILED
            say(error := explain(failure))
        if summary:
            with open_output(summary) as file:
                file.write(render_summary(self._result, status, error).encode())
        return status

    def _scan(self, sources: Sequence[Source]) -> None:
        options, is_live = self._options, self._live.is_endless
        options.check()
        refuse_tty_input(sources)
        for path in filter(None, (options.output, options.flagged, options.predictions)):
            check_writable(path)
        if is_live and (option := options.needs_finished_input):
            raise UsageError(f"{option} needs finished input, so it cannot run live")
        if not is_live and self._may_carry_live_traffic(sources):
            pipe = Pipe(sources[0])
            sources = [replace(sources[0], opened=pipe)]
            is_live = bool(container_for(pipe.peek(_MAGIC_BYTES)))
        if is_live:
            self._watch(sources)
        else:
            self._scan_files(sources)

    def _scan_files(self, sources: Sequence[Source]) -> None:
        """The state moves on only once the results are out."""
        with self._open_state() as state:
            settings = self._settings | {"state": state}
            self._result = nadscan.scan(sources, listener=self._listener, **settings).result
            if report(self._result, self._options) and state:
                state.history.mark_shown(self._options.shown_of(self._result))
                state.commit()

    def _open_state(self) -> "AbstractContextManager[StateFile | None]":
        if not (isinstance(path := self._settings.get("state"), Path) and self._options.entry_ids):
            return open_state(self._settings)
        from nadscan.pipeline.state.file import read_only

        return read_only(path)

    def _may_carry_live_traffic(self, sources: Sequence[Source]) -> bool:
        needs_files = (
            self._options.needs_finished_input or self._settings.get("scheduler") is not None
        )
        if len(sources) != 1 or needs_files or not is_pipe(sources[0]):
            return False
        name = self._settings.get("model")
        return not name or can_run_live(load_model(str(name)).model)

    def _watch(self, sources: Sequence[Source]) -> None:
        from nadscan.api.live import MAX_LISTED  # Not loaded for a scan of files.
        from nadscan.cli.live_output import report_live

        live = self._live
        watch = nadscan.watch(
            sources,
            interface=live.interface,
            lateness_s=live.lateness_s,
            most_listed=0 if line_format(self._options.form) else MAX_LISTED,
            listener=self._listener,
            **self._settings,
        )
        try:
            report_live(watch, self._options, is_endless=live.is_endless)
        finally:
            self._result = watch.report().result

    def _status(self, fail_on: Severity | None) -> Status:
        severities = self._result.counts.reported + self._result.counts.below_minimum
        if fail_on and any(severity >= fail_on for severity in severities):
            return Status.INCIDENT
        return exit_status(self._result.inputs)
