"""Hold the results of a scan, from which every output is made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import Flows, copy_flows
from nadscan.incidents.findings import Site
from nadscan.incidents.incident import Incident, RowIncident
from nadscan.incidents.known_hosts import Machine, machine_at
from nadscan.incidents.selection import EVERYTHING, Selection
from nadscan.incidents.severity import Severity
from nadscan.incidents.tracker import Outcome
from nadscan.incidents.zones import locate
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.owners import NO_OWNERS, Owners
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import Drift
from nadscan.model.file import LoadedModel
from nadscan.pipeline.state.memory import Recollection
from nadscan.pipeline.totals import TrafficTotals

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList


@dataclass
class Counts:
    """Counts of incidents. A live scan keeps these after it has dropped the incidents."""

    reported: Counter[Severity] = field(default_factory=Counter)
    flagged_flows: int = 0  # Those in the reported incidents.
    below_minimum: Counter[Severity] = field(default_factory=Counter)  # Below the minimum severity.
    suppressed: Counter[Severity] = field(default_factory=Counter)  # By the allowlist.
    hits: Counter[int] = field(default_factory=Counter)  # Allowed flows, by their entry's index.
    not_selected: int = 0
    not_new: int = 0

    def add(self, outcome: Outcome, min_severity: Severity) -> list[Incident]:
        """Count the outcome's incidents, and return those that are to be reported."""
        self.suppressed.update(incident.severity for incident in outcome.suppressed)
        self.hits.update(outcome.hits)
        return [incident for incident in outcome.incidents if self.admit(incident, min_severity)]

    def admit(self, incident: Incident | RowIncident, min_severity: Severity) -> bool:
        """Count the incident, and return whether it is to be reported."""
        return self._count(incident, min_severity, 1)

    def retract(self, incident: Incident, min_severity: Severity) -> None:
        """Undo `admit`."""
        self._count(incident, min_severity, -1)

    def _count(self, incident: Incident | RowIncident, min_severity: Severity, step: int) -> bool:
        is_reported = incident.severity >= min_severity
        (self.reported if is_reported else self.below_minimum)[incident.severity] += step
        self.flagged_flows += step * incident.flows * is_reported
        return is_reported


@dataclass
class Lag:
    """Records where a live scan fell short of a scan of the finished file."""

    lateness_s: float
    dropped_packets: int | None = None  # By the kernel. Only an interface reports this.
    late_flows: int = 0  # These arrived after later flows had been scored.
    hurried_flows: int = 0  # Scored before the lateness was up, because too many were waiting.
    # The shortest history that any flow was scored with, if there were ever too many flows to keep.
    shortest_look_back_s: float | None = None


@dataclass(frozen=True)
class ScanResult:
    model: LoadedModel | None = None  # None if it could not be loaded.
    inputs: LoadedInputs = field(default_factory=lambda: LoadedInputs(Timeline(), []))
    site: Site = field(default_factory=Site)
    selection: Selection = EVERYTHING
    traffic: TrafficTotals = field(default_factory=TrafficTotals)
    incidents: list[Incident] = field(default_factory=list)  # The most severe first.
    # Those, and the ones left out as too minor, not selected or not new. Empty in a live scan.
    detected: list[Incident] = field(default_factory=list)
    row_incidents: list[RowIncident] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    drift: Drift = field(default_factory=Drift)
    lag: Lag | None = None  # None unless the scan is live.
    lists: Sequence["IndicatorList"] = ()
    owners: Owners = NO_OWNERS
    recollection: Recollection | None = None  # None without a state file.

    def machine_at(self, address: bytes, time_us: int) -> Machine:
        return machine_at(address, time_us, self.site.hosts, self.inputs.machines)

    def flows_of(self, incident: Incident) -> Flows:
        """Return those that this input has, in order of time."""
        indices = np.unique(incident.activity.members["index"])
        return self.inputs.timeline.take(indices[indices >= 0])

    def located_flows(self) -> Iterator[Flows]:
        """Yield the input's flows chunk by chunk, with their zones. A live scan has none."""
        for chunk in self.inputs.timeline.chunks:
            locate(flows := copy_flows(chunk.flows.view()), self.site.home)
            yield flows

    @property
    def size(self) -> int:
        """The number of flows and feature rows that were scanned."""
        return self.traffic.flows + sum(len(rows.table) for rows in self.inputs.feature_rows)

    @property
    def shows_messages(self) -> bool:
        """A log of connections may name their protocols, but shows nothing of their messages."""
        of_connections = facts.OPENING | facts.PROTOCOLS if self.inputs.packets is None else 0
        of_names = facts.OF_NAME | facts.NO_SUCH_NAME | facts.UNRESOLVED
        of_names |= facts.NAME_LOG | facts.BORROWED_NAME
        return bool(self.traffic.facts & ~(of_connections | of_names))

    @property
    def unit(self) -> str:
        """The word for what `size` counts."""
        return "row" if self.inputs.feature_rows and not self.traffic.flows else "flow"
