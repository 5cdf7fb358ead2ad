"""What a live scan says of its troubles while it runs: each kind once, however long it lasts."""

from collections.abc import Iterable, Sequence

from nadscan.incidents.allowlist import Entry, some_entries
from nadscan.inputs.accounting import InputReport
from nadscan.pipeline.result import Lag

_MANY, _MAX_LATE_SHARE = 100, 0.2
_MUCH_LATENESS = (
    "many flows come later than --lateness allows, so attacks may be missed. "
    "Raise it, or scan the finished file"
)
_SHORT_HISTORY = (
    "there are too many flows to keep an hour of them, so the slowest scans may be missed. "
    "A scan of files has no such limit"
)


class LiveWarnings:
    def __init__(self) -> None:
        self._kinds: dict[int, int] = {}  # How many each input had when it was last mentioned.
        self._said: set[str] = set()

    def of_inputs(self, reports: Sequence[InputReport]) -> list[str]:
        troubles = []
        for number, report in enumerate(reports):
            texts = problems = report.problems
            if not problems and not report.used and report.skipped.total() > _MANY:
                texts = [f"no flows so far (skipped: {', '.join(report.skipped)})"]
            if texts and self._kinds.get(number) != len(problems):
                self._kinds[number] = len(problems)
                troubles.append(f"{report.name}: {'; '.join(texts)}")
        return self.unsaid(troubles)

    def of_lag(self, lag: Lag, flows: int) -> list[str]:
        holds = {
            _MUCH_LATENESS: lag.late_flows > max(_MANY, _MAX_LATE_SHARE * flows),
            _SHORT_HISTORY: lag.shortest_look_back_s is not None,
        }
        return self.unsaid(text for text, is_so in holds.items() if is_so)

    def of_allowlist(self, entries: Sequence[Entry], time_us: int) -> list[str]:
        expired = self.unsaid(entry.label for entry in entries if entry.has_expired(time_us))
        return [f"expired in the allowlist: {some_entries(expired)}"] if expired else []

    def unsaid(self, troubles: Iterable[str]) -> list[str]:
        new = [text for text in troubles if text not in self._said]
        self._said.update(new)
        return new
