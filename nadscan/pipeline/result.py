"""Hold the results of a scan, from which every output is made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import (
    LAST_TIME_US,
    NO_TIME,
    SECOND_US,
    Array,
    Flows,
    State,
    copy_flows,
    ends_us,
)
from nadscan.features.predicates import is_tunnel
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

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList

_MAX_BINS = 4096
# Each divides the next, so that bins merge exactly. The last holds 10,000 years in 4,096 bins.
_STEPS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 21_600, *(86_400 << n for n in range(11)))


@dataclass
class TrafficTotals:
    flows: int = 0
    first_us: int = LAST_TIME_US
    last_start_us: int = NO_TIME
    end_us: int = NO_TIME
    tunnel_flows: int = 0
    logged_names: int = 0  # The flows that are lines of a resolver's or a proxy's log.
    flows_with_unknown_reply: int = 0
    flows_with_unknown_size: int = 0
    facts: int = 0  # Those of any flow.
    # A histogram of start times: the non-empty bins, numbered from 1970, and the flows in each.
    step_s: int = _STEPS_S[0]
    bins: Array = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def add(self, flows: Flows) -> None:
        """The totals do not depend on how the flows are split between calls."""
        self.end_us = int(ends_us(flows).max(initial=self.end_us))
        if flows["is_continuation"].any():
            flows = flows.compress(~flows["is_continuation"])
        starts_us = flows["start_us"]
        self.flows += len(flows)
        self.first_us = int(starts_us.min(initial=self.first_us))
        self.last_start_us = int(starts_us.max(initial=self.last_start_us))
        self.tunnel_flows += int(np.sum(is_tunnel(flows)))
        is_logged = facts.is_from_name_log(flows)
        self.logged_names += int(is_logged.sum())
        is_unknown = np.isnan(flows["dst_packets"]) & np.isnan(flows["dst_bytes"]) & ~is_logged
        self.flows_with_unknown_reply += int(np.sum(is_unknown & (flows["state"] == State.UNKNOWN)))
        has_no_size = np.isnan(flows["src_bytes"]) & np.isnan(flows["dst_bytes"])
        self.flows_with_unknown_size += int(np.sum(has_no_size & ~is_logged))
        self.facts |= int(np.bitwise_or.reduce(flows["facts"]))

        self._count(*np.unique(starts_us // (self.step_s * SECOND_US), return_counts=True))

    def merge(self, other: "TrafficTotals") -> None:
        self.flows += other.flows
        self.first_us = min(self.first_us, other.first_us)
        self.last_start_us = max(self.last_start_us, other.last_start_us)
        self.end_us = max(self.end_us, other.end_us)
        self.tunnel_flows += other.tunnel_flows
        self.logged_names += other.logged_names
        self.flows_with_unknown_reply += other.flows_with_unknown_reply
        self.flows_with_unknown_size += other.flows_with_unknown_size
        self.facts |= other.facts
        self._coarsen(max(self.step_s, other.step_s))
        self._count(other.bins // (self.step_s // other.step_s), other.counts)

    def _count(self, bins: Array, counts: Array) -> None:
        self._merge(np.append(self.bins, bins), np.append(self.counts, counts))
        while len(self.bins) > _MAX_BINS:
            self._coarsen(_STEPS_S[_STEPS_S.index(self.step_s) + 1])

    def _coarsen(self, step_s: int) -> None:
        self._merge(self.bins // (step_s // self.step_s), self.counts)
        self.step_s = step_s

    def _merge(self, bins: Array, counts: Array) -> None:
        self.bins, indices = np.unique(bins, return_inverse=True)
        self.counts = np.bincount(indices, counts).astype(np.int64)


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
        of_names = (
            facts.OF_NAME
            | facts.NO_SUCH_NAME
            | facts.UNRESOLVED
            | facts.NAME_LOG
            | facts.BORROWED_NAME
        )
        return bool(self.traffic.facts & ~(of_connections | of_names))

    @property
    def unit(self) -> str:
        """The word for what `size` counts."""
        return "row" if self.inputs.feature_rows and not self.traffic.flows else "flow"
