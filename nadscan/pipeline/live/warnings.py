"""Produce the warnings of a running live scan, each kind only once."""

from collections.abc import Iterable, Sequence

from nadscan.incidents.allowlist import Entry, format_entries
from nadscan.inputs.accounting import InputReport
from nadscan.pipeline.result import Lag

_MIN_RECORDS, _MAX_LATE_SHARE, _MIN_HISTORY_S = 100, 0.2, 900
_MUCH_LATENESS = (
    "many flows come later than --lateness allows, so attacks may be missed. "
    "Raise it, or scan the finished file"
)
_SHORT_HISTORY = (
    "there are too many flows to keep 15 minutes of them, so floods have a shorter baseline. "
    "A scan of files has no such limit"
)


class LiveWarnings:
    def __init__(self) -> None:
        self._problem_counts: dict[int, int] = {}  # By input, as of its last warning.
        self._seen: set[str] = set()

    def of_inputs(self, reports: Sequence[InputReport]) -> list[str]:
        warnings = []
        for index, report in enumerate(reports):
            texts = problems = report.problems
            if not problems and not report.used and report.skipped.total() > _MIN_RECORDS:
                texts = [f"no flows so far (skipped: {', '.join(report.skipped)})"]
            if texts and self._problem_counts.get(index) != len(problems):
                self._problem_counts[index] = len(problems)
                warnings.append(f"{report.name}: {'; '.join(texts)}")
        return self.new_only(warnings)

    def of_lag(self, lag: Lag, flows: int) -> list[str]:
        kept_s = lag.shortest_look_back_s
        conditions = {
            _MUCH_LATENESS: lag.late_flows > max(_MIN_RECORDS, _MAX_LATE_SHARE * flows),
            _SHORT_HISTORY: kept_s is not None and kept_s < _MIN_HISTORY_S,
        }
        return self.new_only(text for text, applies in conditions.items() if applies)

    def of_allowlist(self, entries: Sequence[Entry], time_us: int) -> list[str]:
        expired = self.new_only(entry.label for entry in entries if entry.has_expired(time_us))
        return [f"expired in the allowlist: {format_entries(expired)}"] if expired else []

    def new_only(self, warnings: Iterable[str]) -> list[str]:
        new = [text for text in warnings if text not in self._seen]
        self._seen.update(new)
        return new
