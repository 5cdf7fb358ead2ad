"""The steps from batches of flows to incidents. The batch and live drivers both call these.

observe    each detector summarises a batch               on any worker
add        the summaries are merged, in order of time
detect     the detectors give findings, and the tracker groups them
tracker    `finish` or `take_ended` returns the incidents that have ended
describe   reasons and Zeek's uids are looked up for the incidents that get reported
"""

import copy
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from nadscan.core.flow import END_OF_TIME_US, Array, concat_flows
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import IncidentTracker
from nadscan.inputs.zeek_uids import Uids


def observe(detectors: Sequence[Detector[Any]], context: Context, batch: FlowBatch) -> list[Any]:
    return [detector.observe(batch, context) for detector in detectors]


class Pipeline:
    """Holds the state of one scan: each detector's state, and the tracker that they all feed."""

    def __init__(self, detectors: Sequence[Detector[Any]], context: Context) -> None:
        self.detectors, self.context = detectors, context
        self._states: list[Any] = []  # Empty until the first batch.
        classes = {kind.name: kind for detector in detectors for kind in detector.classes}
        self._labels = [  # For each detector, this maps its labels to the tracker's.
            np.array([list(classes).index(kind.name) for kind in detector.classes], np.int32)
            for detector in detectors
        ]
        self.tracker = IncidentTracker(list(classes.values()))

    def add(self, observed: list[Any]) -> None:
        pairs = zip(self.detectors, self._states, observed, strict=False)
        self._states = [d.merge(earlier, later) for d, earlier, later in pairs] or observed

    def findings(self) -> Iterator[Findings]:
        """Take every detector's new findings, in parts that are ordered by their first flow."""
        streams = []
        for index, state in enumerate(self._states):
            parts, self._states[index] = self.detectors[index].detect(state, self.context)
            streams.append(_relabelled(parts, self._labels[index]))
        return heapq.merge(*streams, key=_first_start_us)

    def detect(self) -> None:
        """Group all the findings, once no further batch will come."""
        for part, following in pairwise(chain(self.findings(), [None])):
            assert part
            self.tracker.add(part)
            self.tracker.advance(_first_start_us(following) if following else END_OF_TIME_US)

    def describe(self, incidents: Sequence[Incident], uids: Uids) -> list[Incident]:
        described = dict(enumerate(incidents))
        for detector, state in zip(self.detectors, self._states, strict=False):
            names = {kind.name for kind in detector.classes}
            own = {i: incident for i, incident in described.items() if incident.class_name in names}
            described.update(zip(own, detector.explain(state, list(own.values())), strict=True))
        tops = [incident.activity.top_flows for incident in incidents]
        found = iter(uids.of(concat_flows(tops)))
        return [
            replace(one, uids=tuple(dict.fromkeys(filter(None, list(islice(found, len(top)))))))
            for one, top in zip(described.values(), tops, strict=True)
        ]

    def prune(self, indices: Array) -> None:
        """Keep what `describe` needs only for the flows with these row indices."""
        pairs = zip(self.detectors, self._states, strict=False)
        self._states = [detector.prune(state, indices) for detector, state in pairs]

    def fork(self, *, with_tracker: bool = True) -> "Pipeline":
        """Return a copy to try more flows on. If it shares the tracker, call only `findings`."""
        fork = copy.copy(self)
        fork._states = list(self._states)
        fork.tracker = copy.deepcopy(self.tracker) if with_tracker else self.tracker
        return fork


def _relabelled(parts: Iterable[Findings], labels: Array) -> Iterator[Findings]:
    return (replace(part, labels=labels[part.labels]) for part in parts if len(part.flows))


def _first_start_us(findings: Findings) -> int:
    return int(findings.flows["start_us"].min())
