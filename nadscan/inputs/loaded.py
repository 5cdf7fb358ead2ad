"""Hold the result of reading a scan's inputs: their flows, and a report on each input."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Flows
from nadscan.core.formatting import list_briefly
from nadscan.core.table import Table
from nadscan.engine.workers import LOCAL, Workers
from nadscan.inputs.accounting import EMPTY, InputReport, attack_labels, describe_columns
from nadscan.inputs.names.machines import Machines
from nadscan.inputs.names.naming import Namer
from nadscan.inputs.names.sightings import LookUps
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import Timeline
from nadscan.inputs.zeek_uids import Uids

NOT_FLOWS = "it holds KDD features, not flows"


@dataclass(frozen=True)
class FeatureRows:
    """One file's rows of features, such as KDD's. They have no addresses or times."""

    report: InputReport
    table: Table
    numbers: Array  # Counted from 1, leaving out headers, titles and empty lines.


def needs_addresses_error(option: str) -> UsageError:
    return UsageError(f"{option} works only on flows, not on rows of features")


@dataclass(frozen=True)
class LoadedInputs:
    timeline: Timeline
    reports: list[InputReport]
    # The logs' own features, with a row for each flow. None unless every flow came with them.
    features: Table | None = None
    feature_rows: tuple[FeatureRows, ...] = ()
    uids: Uids = field(default_factory=Uids)
    workers: Workers = LOCAL  # A cluster's files are deleted when this object is.
    names: Mapping[int, str] = field(default_factory=dict)  # The flows' names, by id.
    namer: Namer = field(default_factory=Namer)  # The latest names, for the state file.
    machines: Machines = field(default_factory=Machines)
    look_ups: LookUps = field(default_factory=LookUps)
    hidden: Sequence[str] = ()  # Files and folders that were not read, as they begin with a dot.

    @cached_property
    def flows(self) -> Flows:
        """All the flows, read into memory."""
        return self.timeline.read()

    @property
    def attack_labels(self) -> list[str]:
        return attack_labels(self.reports)

    @property
    def size(self) -> int:
        """The number of flows plus the number of feature rows."""
        return len(self.timeline) + sum(len(rows.table) for rows in self.feature_rows)

    @property
    def packets(self) -> int | None:
        counts = [report.packets for report in self.reports if report.packets is not None]
        return sum(counts) if counts else None

    @property
    def skipped(self) -> Counter[str]:
        """The counts of skipped packets and rows, with the most common reason first."""
        counts = sum((report.skipped for report in self.reports), Counter[str]())
        return Counter(dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))))

    @property
    def has_only_blocked_traffic(self) -> bool:
        """Whether any log has blocked traffic and nothing else."""
        return any(report.blocked and not report.passed for report in self.reports)

    @property
    def blind_spots(self) -> list[str]:
        found = {text for report in self.reports for text in report.blind_spots}
        if self.has_only_blocked_traffic:
            found.add("a log has only blocked traffic, so it says nothing of what got through")
        return sorted(found)

    @property
    def problems(self) -> list[str]:
        return [f"{r.name}: {'; '.join(r.problems)}" for r in self.reports if r.problems]

    @property
    def passed_over(self) -> str:
        """A description of the inputs that were not read, where that is not an error."""
        names = {"hidden": list(self.hidden)} if self.hidden else {}
        for report in self.reports:
            if report.passed_over:
                names.setdefault(report.passed_over, []).append(report.name)
        return "; ".join(f"{list_briefly(files, 3)} ({reason})" for reason, files in names.items())

    def timed(self) -> "LoadedInputs":
        """Return a copy without the flows that have no time, and report those as lost."""
        kdd_ids = {id(rows.report) for rows in self.feature_rows}
        have_times = [report.lose_untimed() for report in self.reports if id(report) not in kdd_ids]
        timeline = self.timeline.since(int(not all(have_times)))
        first = len(self.timeline) - len(timeline)
        features = None if self.features is None else self.features[first:]
        return replace(self, timeline=timeline, features=features)

    def refuse_feature_rows(
        self, refusal: Callable[[FeatureRows], str | None] = lambda rows: NOT_FLOWS
    ) -> "LoadedInputs":
        """Drop the feature rows that `refusal` gives a cause for, and report that cause."""
        kept = []
        for rows in self.feature_rows:
            if cause := refusal(rows):
                rows.report.fail(cause)
                rows.report.withdraw("row of features", rows.report.used)
            else:
                kept.append(rows)
        return replace(self, feature_rows=tuple(kept))

    def explain_emptiness(self) -> None:
        """Report why each input has no flows, so that a scan of nothing does not look clean."""
        for report in self.reports:
            if not report.problems:
                report.fail(_why_empty(report))


def require_columns(reports: Sequence[InputReport], options: ReadOptions) -> None:
    """Raise UsageError if no input has a column that --column names, which is probably a typo."""
    found = {name: None for report in reports for name in report.columns}
    for role, name in options.columns.items() if found else ():
        from nadscan.inputs.logs.dialects.base import normalise_name

        if normalise_name(name) not in map(normalise_name, found):
            raise UsageError(
                f"--column {role}={name}: no input has that column. {describe_columns(found)}"
            )


def _why_empty(report: InputReport) -> str:
    if report.passed_over and report.passed_over != EMPTY:
        return report.passed_over
    if report.kind in (EMPTY, None):
        return "it is empty"
    if skipped := ", ".join(f"{n:,} {reason}" for reason, n in sorted(report.skipped.items())):
        return f"it holds no flows (skipped: {skipped})"
    return f"it has a header but no {'rows' if report.packets is None else 'packets'}"
