"""The result of reading a scan's inputs: their flows, and a report on each input."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Flows
from nadscan.core.formatting import list_briefly
from nadscan.core.table import Table
from nadscan.engine.workers import LOCAL, Workers
from nadscan.inputs.accounting import EMPTY, InputReport, attack_labels, listed
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import Timeline
from nadscan.inputs.zeek_uids import Uids

NOT_FLOWS = "it holds KDD features, not flows"


@dataclass(frozen=True)
class FeatureRows:
    """One file's KDD rows. They have no addresses and no times, only their places in the file."""

    report: InputReport
    table: Table
    numbers: Array  # From 1. A header, a title or an empty line has none.


def needs_addresses_error(option: str) -> UsageError:
    return UsageError(f"{option} needs addresses, which rows of KDD features lack")


@dataclass(frozen=True)
class LoadedInputs:
    timeline: Timeline
    reports: list[InputReport]
    # The logs' own features, with a row for each flow. Only if every flow came with them.
    features: Table | None = None
    feature_rows: tuple[FeatureRows, ...] = ()
    uids: Uids = field(default_factory=Uids)
    workers: Workers = LOCAL  # Who read it. A cluster's files last only as long as this does.

    @cached_property
    def flows(self) -> Flows:
        """All at once, in memory."""
        return self.timeline.read()

    @property
    def attack_labels(self) -> list[str]:
        return attack_labels(self.reports)

    @property
    def size(self) -> int:
        """Its flows and its rows of features."""
        return len(self.timeline) + sum(len(rows.table) for rows in self.feature_rows)

    @property
    def packets(self) -> int | None:
        counts = [report.packets for report in self.reports if report.packets is not None]
        return sum(counts) if counts else None

    @property
    def skipped(self) -> Counter[str]:
        """The commonest reason first."""
        counts = sum((report.skipped for report in self.reports), Counter[str]())
        return Counter(dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))))

    @property
    def problems(self) -> list[str]:
        return [f"{r.name}: {'; '.join(r.problems)}" for r in self.reports if r.problems]

    @property
    def passed_over(self) -> str:
        """The inputs that were left unread through no fault, in words."""
        names: dict[str, list[str]] = {}
        for report in self.reports:
            if report.passed_over:
                names.setdefault(report.passed_over, []).append(report.name)
        return "; ".join(f"{list_briefly(files, 3)} ({reason})" for reason, files in names.items())

    def timed(self) -> "LoadedInputs":
        """Without the flows that have no time, which the reports then count as lost."""
        of_rows = {id(rows.report) for rows in self.feature_rows}
        have_times = [one.lose_untimed() for one in self.reports if id(one) not in of_rows]
        timeline = self.timeline.since(int(not all(have_times)))
        first = len(self.timeline) - len(timeline)
        features = None if self.features is None else self.features[first:]
        return replace(self, timeline=timeline, features=features)

    def refuse_feature_rows(
        self, refusal: Callable[[FeatureRows], str | None] = lambda rows: NOT_FLOWS
    ) -> "LoadedInputs":
        """Without the row sets that have a refusal, which the reports then give."""
        kept = []
        for rows in self.feature_rows:
            if cause := refusal(rows):
                rows.report.fail(cause)
                rows.report.withdraw("row of KDD features", rows.report.used)
            else:
                kept.append(rows)
        return replace(self, feature_rows=tuple(kept))

    def explain_emptiness(self) -> None:
        """An input with no flows is no fault beside others, but alone must not pass for clean."""
        for report in self.reports:
            if not report.problems:
                report.fail(_why_empty(report))


def require_columns(reports: Sequence[InputReport], options: ReadOptions) -> None:
    """A misspelt name must not leave its column unread in silence."""
    found = {name: None for report in reports for name in report.columns}
    for role, name in options.columns.items() if found else ():
        from nadscan.inputs.logs.dialects.base import normalise_name

        if normalise_name(name) not in map(normalise_name, found):
            raise UsageError(f"--column {role}={name}: no input has that column. {listed(found)}")


def _why_empty(report: InputReport) -> str:
    if report.passed_over and report.passed_over != EMPTY:
        return report.passed_over
    if report.kind in (EMPTY, None):
        return "it is empty"
    if skipped := ", ".join(
        f"{count:,} {reason}" for reason, count in sorted(report.skipped.items())
    ):
        return f"it holds no flows (skipped: {skipped})"
    return f"it has a header but no {'rows' if report.packets is None else 'packets'}"
