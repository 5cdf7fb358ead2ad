"""The steps from batches of flows to incidents. The batch and live drivers both call these.

1. `observe`: each detector summarises a batch, on any worker.
2. `add`: the summaries are merged, in order of time.
3. The detectors give their findings, and the tracker groups these into incidents. That happens
   once in `finish`, or after each `process` of a live scan.
4. `describe`: reasons, names and Zeek's uids are looked up for the incidents that get reported.
"""

import copy
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat
from typing import Any

import numpy as np

from nadscan.core.addresses import address_text
from nadscan.core.flow import Array, concat_flows
from nadscan.core.formatting import list_briefly
from nadscan.detectors import detectors_for
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.indicators import Indicators
from nadscan.engine import partitions
from nadscan.incidents.endpoints import Role
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident
from nadscan.incidents.known_hosts import Machine
from nadscan.incidents.tracker import IncidentTracker, Outcome
from nadscan.incidents.zones import Direction
from nadscan.inputs.owners import Owners
from nadscan.inputs.timeline import CHUNK_FLOWS
from nadscan.pipeline.contacts import as_flows
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.state.evidence import KEPT_US, Evidence, FindingsLog

_MAX_OWNED = 20  # With more hosts, as in a sweep or a flood, their owners tell nothing.


class Pipeline:
    """Holds the state of one scan: each detector's state, and the tracker that they all feed."""

    def __init__(self, result: ScanResult, context: Context) -> None:
        assert result.model
        self._result, self.context = result, context
        self._matcher = Indicators(result.lists, result.inputs) if result.lists else None
        detectors = [*detectors_for(result.model.model), *filter(None, [self._matcher])]
        self.detectors: Sequence[Detector[Any]] = detectors
        self._states: list[Any] = []  # Empty until the first batch. Replaced, never changed.
        classes = list(dict.fromkeys(kind for detector in detectors for kind in detector.classes))
        self._labels = [  # For each detector, this maps its labels to the tracker's.
            np.array([classes.index(kind) for kind in detector.classes], np.int32)
            for detector in detectors
        ]
        self._classes = classes
        self.tracker = IncidentTracker(classes, result.inputs.machines, context.site.hosts)
        self._carried: Evidence | None = None  # From an earlier scan, until it has been used.
        self._resumed, self._log = Evidence(), FindingsLog(classes)

    def listed_contacts(self, contacts: Array) -> Evidence:
        """Match the contacts that a state file remembers against the lists, if there are any."""
        if not self._matcher:
            return Evidence()
        parts = map(as_flows, np.array_split(contacts, len(contacts) // CHUNK_FLOWS + 1))
        found = self._matcher.in_remembered(parts, self.context.site)
        return Evidence.of(self._matcher.classes, found)

    def resume(self, evidence: Evidence) -> None:
        """Go on from an earlier scan's evidence, and collect this one's for `evidence`."""
        self._carried = self._resumed = evidence
        self.tracker.on_grouped = self._log.add

    def evidence(self) -> Evidence:
        """What this scan's detectors have no use for is passed on as it came."""
        pairs = zip(self.detectors, self._states, strict=False)
        saved = {detector.name: detector.saved(state) for detector, state in pairs}
        candidates = {name: rows for name, rows in saved.items() if rows is not None}
        since_us = self.context.reached_us - KEPT_US
        owners = {*saved, *(kind.signature for kind in self._classes)}
        others = self._resumed.apart_from(owners, since_us)
        return others | Evidence(self._log.since(since_us), candidates)

    def add(self, observed: list[Any]) -> None:
        pairs = zip(self.detectors, self._states, observed, strict=False)
        self._states = [d.merge(earlier, later) for d, earlier, later in pairs] or observed

    def finish(self) -> Outcome:
        """Detect in all that has been added, and return every incident."""
        waiting = 0  # Grouping costs much for each incident, so it waits for many findings.
        for part in self._take_findings():
            if waiting >= partitions.TASK_ROWS:
                self.tracker.advance(_first_start_us(part))
                waiting = 0
            self.tracker.add(part)
            waiting += len(part.flows)
        return self.tracker.finish()

    def process(self, batch: FlowBatch) -> list[Findings]:
        """Observe and add one batch, and return the new findings for the caller to track."""
        self.add([detector.observe(batch, self.context) for detector in self.detectors])
        return list(self._take_findings())

    def preview(self, batch: FlowBatch) -> list[Findings]:
        """Return what `process` would, but change nothing."""
        return copy.copy(self).process(batch)

    def describe(self, incidents: Sequence[Incident]) -> list[Incident]:
        described = dict(enumerate(incidents))
        for detector, state in zip(self.detectors, self._states or repeat(None), strict=False):
            names = {kind.name for kind in detector.classes}
            own = {i: incident for i, incident in described.items() if incident.class_name in names}
            if own:
                described.update(zip(own, detector.explain(state, list(own.values())), strict=True))
        tops = [incident.activity.top_flows for incident in incidents]
        inputs = self._result.inputs
        found = iter(inputs.uids.of(concat_flows(tops)))
        return [
            replace(
                _with_owner(one.named(inputs.names), self._result.owners),
                machine=_machine(one, self._result),
                uids=tuple(dict.fromkeys(filter(None, list(islice(found, len(top)))))),
            )
            for one, top in zip(described.values(), tops, strict=True)
        ]

    def prune(self, indices: Array) -> None:
        """Keep what `describe` needs only for the flows with these row indices."""
        pairs = zip(self.detectors, self._states, strict=False)
        self._states = [detector.prune(state, indices) for detector, state in pairs]

    def _take_findings(self) -> Iterator[Findings]:
        """Take every detector's new findings, in parts that are ordered by their first flow."""
        carried = self._take_carried()
        pairs = zip(self.detectors, self._states, strict=False)
        results = [detector.detect(state, self.context) for detector, state in pairs]
        self._states = [state for _, state in results]
        streams = map(_relabelled, (parts for parts, _ in results), self._labels)
        return heapq.merge(*streams, *([part] for part in carried), key=_first_start_us)

    def _take_carried(self) -> list[Findings]:
        """Hand the carried candidates to their detectors, and return the carried findings."""
        evidence, self._carried = self._carried, None
        if not evidence:
            return []
        saved = (evidence.candidates.get(detector.name) for detector in self.detectors)
        self._states = [
            state if rows is None else detector.restored(state, _not_in_input(rows), self.context)
            for detector, state, rows in zip(self.detectors, self._states, saved, strict=False)
        ]
        return evidence.as_findings(self._classes, self.context.site)


def _machine(one: Incident, result: ScanResult) -> Machine | None:
    sources, activity = one.activity.tallies["sources"].values, one.activity
    is_own = activity.direction.is_from_inside and one.source_role is Role.ATTACKER
    return (
        result.machine_at(sources[0].tobytes(), activity.first_us)
        if is_own and len(sources) == 1
        else None
    )


def _with_owner(one: Incident, owners: Owners) -> Incident:
    side = "sources" if one.activity.direction is Direction.INBOUND else "targets"
    hosts = one.activity.tallies[side]
    if not owners or len(hosts) > _MAX_OWNED or one.activity.count("look_ups"):
        return one
    found = Counter(map(owners.of, map(address_text, hosts.values.tolist())))
    if not (known := [owner for owner, _ in found.most_common() if owner]):
        return one
    evidence = f"{one.evidence}; owner{'s' * (len(known) > 1)}: {list_briefly(known, 2)}"
    return replace(one, evidence=evidence, owner=known[0] if len(found) == 1 else None)


def _not_in_input(rows: Array) -> Array:
    return rows.compress(rows["index"] < 0)


def _relabelled(parts: Iterable[Findings], labels: Array) -> Iterator[Findings]:
    return (replace(part, labels=labels[part.labels]) for part in parts if len(part.flows))


def _first_start_us(findings: Findings) -> int:
    return int(findings.flows["start_us"].min())
