"""All that a scan found out, which every output is made from."""

from collections import Counter
from dataclasses import dataclass, field

from nadscan.incidents.findings import Site
from nadscan.incidents.incident import Incident, RowIncident
from nadscan.incidents.severity import Severity
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import Drift
from nadscan.model.file import LoadedModel
from nadscan.pipeline.totals import TrafficTotals


@dataclass
class Counts:
    """Of incidents. A live scan keeps these, when it has let go of the incidents themselves."""

    reported: Counter[Severity] = field(default_factory=Counter)
    flagged_flows: int = 0  # Those in the reported incidents.
    minor: Counter[Severity] = field(default_factory=Counter)  # Below the least severity wanted.
    suppressed: Counter[Severity] = field(default_factory=Counter)  # By the allowlist.
    hits: Counter[int] = field(default_factory=Counter)  # Flows, by their allowlist entry's place.

    def add(self, outcome: Outcome, min_severity: Severity) -> list[Incident]:
        """Count its incidents, and return those that are to be reported."""
        self.suppressed.update(one.severity for one in outcome.suppressed)
        self.hits.update(outcome.hits)
        return [one for one in outcome.incidents if self.admit(one, min_severity)]

    def admit(self, incident: Incident | RowIncident, min_severity: Severity) -> bool:
        """Count it, and tell whether it is to be reported."""
        return self._count(incident, min_severity, 1)

    def retract(self, incident: Incident, min_severity: Severity) -> None:
        """Undo `admit`."""
        self._count(incident, min_severity, -1)

    def _count(self, incident: Incident | RowIncident, min_severity: Severity, step: int) -> bool:
        is_reported = incident.severity >= min_severity
        (self.reported if is_reported else self.minor)[incident.severity] += step
        self.flagged_flows += step * incident.flows * is_reported
        return is_reported


@dataclass
class Lag:
    """Where a live scan could not do what a scan of the finished file would."""

    lateness_s: float
    dropped_packets: int | None = None  # By the kernel. Known only of an interface.
    late_flows: int = 0  # They came after the flows that followed them had been scored.
    hurried_flows: int = 0  # Scored before the lateness was up, because too many were waiting.
    # The least history that any flow was scored with, if ever there were too many flows to keep.
    shortest_look_back_s: float | None = None


@dataclass(frozen=True)
class ScanResult:
    model: LoadedModel | None = None  # None if it could not be loaded.
    inputs: LoadedInputs = field(default_factory=lambda: LoadedInputs(Timeline(), []))
    site: Site = field(default_factory=Site)
    traffic: TrafficTotals = field(default_factory=TrafficTotals)
    incidents: list[Incident] = field(default_factory=list)  # The most severe first.
    row_incidents: list[RowIncident] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    drift: Drift = field(default_factory=Drift)
    lag: Lag | None = None  # Only of a live scan.

    @property
    def size(self) -> int:
        """The flows and the rows of features that were scanned."""
        return self.traffic.flows + sum(len(rows.table) for rows in self.inputs.feature_rows)

    @property
    def unit(self) -> str:
        """The word for what `size` counts."""
        return "row" if self.inputs.feature_rows and not self.traffic.flows else "flow"
