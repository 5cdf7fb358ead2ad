"""Carry a bounded number of findings and candidate flows from one scan into the next.

A carried flow has a negative row index, unless the new input holds that flow too.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nadscan.core.flow import (
    FLOW,
    SECOND_US,
    Array,
    Flows,
    Mask,
    concat_flows,
    concat_rows,
    ends_us,
)
from nadscan.core.hashes import unique_flow_hashes
from nadscan.engine.grouping import ranks_in_groups
from nadscan.features.keys import key_hashes
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings, Site
from nadscan.inputs.timeline import Timeline

KEPT_US = 14 * 86_400 * SECOND_US
_MAX_AHEAD_US = 14 * 3600 * SECOND_US  # Local times that are read as UTC.
MAX_FINDINGS, MAX_FINDINGS_EACH = 200_000, 10_000  # In all, and for one attacker or victim.

FINDING = np.dtype(
    [("flow", FLOW), ("index", "i8"), ("score", "f4"), ("is_reply", "?"), ("is_predicted", "?")],
    align=True,
)


def middle_us(starts_us: Array) -> int:
    """Return the traffic's time, by which evidence expires, or 0 if all of it is in the future.

    Rows with a wrong date must not move it, so it is the median and not the latest.
    """
    past_us = starts_us[starts_us <= time.time_ns() // 1000 + _MAX_AHEAD_US]
    return int(np.quantile(past_us, 0.5, method="lower")) if len(past_us) else 0


@dataclass(frozen=True)
class Evidence:
    """Every array has the fields "flow" and "index". Rows with one index are of one flow."""

    findings: dict[str, Array] = field(default_factory=dict)  # By the signature of their class.
    candidates: dict[str, Array] = field(default_factory=dict)  # Summaries, by their names.

    @classmethod
    def of(cls, classes: Sequence[IncidentClass], found: Findings) -> "Evidence":
        found = replace(found, indices=np.arange(len(found.indices)))
        return cls({classes[label].signature: rows for label, rows in _by_label(found)})

    @property
    def arrays(self) -> list[Array]:
        return [*self.findings.values(), *self.candidates.values()]

    def beside(self, timeline: Timeline) -> "Evidence":
        """Number the flows for a scan of this timeline, so that those in both count once."""
        old, flows = self.distinct()
        new, hashes = np.arange(-len(old), 0), unique_flow_hashes(flows)
        starts_us = np.sort(flows["start_us"])
        for chunk in timeline.chunks:
            if np.ptp(starts_us.searchsorted([chunk.first_us, chunk.last_us + 1])):
                present = unique_flow_hashes(chunk.flows.read())
                _, own, rows = np.intersect1d(hashes, present, return_indices=True)
                new[own] = chunk.indices_of(rows)
        return self._renumbered(old, new)

    def followed_by(self, other: "Evidence") -> "Evidence":
        """Add evidence whose earlier flows were numbered apart from these."""
        first = min((int(rows["index"].min(initial=0)) for rows in self.arrays), default=0)
        old, _ = other.distinct()
        return self | other._renumbered(old, np.where(old < 0, old + first, old))

    def apart_from(self, owners: Collection[str], since_us: int) -> "Evidence":
        """Return the recent evidence of other classes and detectors, as of another model."""
        findings, candidates = (
            {owner: rows for owner, rows in arrays.items() if owner not in owners}
            for arrays in (self.findings, self.candidates)
        )
        others = Evidence(findings, candidates)
        return others._filter(lambda rows: rows["flow"]["start_us"] >= since_us)

    def __or__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.findings | other.findings, self.candidates | other.candidates)

    def before(self, time_us: int) -> "Evidence":
        """Number the flows for a live scan, which will itself get those that end from then on."""
        old, _ = self.distinct()
        renumbered = self._renumbered(old, np.arange(-len(old), 0))
        return renumbered._filter(lambda rows: ends_us(rows["flow"]) < time_us)

    def as_findings(self, classes: Sequence[IncidentClass], site: Site) -> list[Findings]:
        """Today's allowlist and home networks apply."""
        columns = FINDING.names or ()
        return [
            Findings.restored(classes, label, site, *(rows[name].copy() for name in columns))
            for label, kind in enumerate(classes)
            if len(rows := self.findings.get(kind.signature, np.empty(0, FINDING)))
        ]

    def distinct(self) -> tuple[Array, Flows]:
        indices = np.concatenate([np.empty(0, np.int64), *(rows["index"] for rows in self.arrays)])
        distinct, firsts = np.unique(indices, return_index=True)
        flows = concat_flows([rows["flow"] for rows in self.arrays])
        return distinct, flows.take(firsts)

    def _renumbered(self, old: Array, new: Array) -> "Evidence":
        copy = self._filter(lambda rows: np.ones(len(rows), np.bool_))
        for rows in copy.arrays:
            rows["index"] = new[old.searchsorted(rows["index"])]
        return copy

    def _filter(self, keep: Callable[[Array], Mask]) -> "Evidence":
        findings, candidates = (
            {name: rows.compress(keep(rows)) for name, rows in arrays.items()}
            for arrays in (self.findings, self.candidates)
        )
        return Evidence(findings, candidates)


def _by_label(found: Findings) -> Iterator[tuple[int, Array]]:
    rows = np.zeros(len(found.flows), FINDING)
    rows["flow"], rows["index"], rows["score"] = found.flows, found.indices, found.scores
    rows["is_reply"], rows["is_predicted"] = found.are_replies, found.are_predicted
    return ((one, rows.compress(found.labels == one)) for one in np.unique(found.labels).tolist())


class FindingsLog:
    """Keeps each attacker's or victim's latest findings. The largest attacks give way first."""

    def __init__(self, classes: Sequence[IncidentClass]) -> None:
        self._classes = classes
        self._parts: dict[int, list[Array]] = {}
        self._count = 0

    def add(self, found: Findings) -> None:
        for label, rows in _by_label(found):
            if not self._classes[label].is_listed:
                self._parts.setdefault(label, []).append(rows)
                self._count += len(rows)
        if self._count > 2 * MAX_FINDINGS:
            self._trim(0)

    def since(self, time_us: int) -> dict[str, Array]:
        self._trim(time_us)
        return {self._classes[label].signature: rows for label, (rows,) in self._parts.items()}

    def _trim(self, time_us: int) -> None:
        merged, ranks = {}, [np.empty(0, np.int64)]
        for label, parts in self._parts.items():
            rows = concat_rows(parts, FINDING)
            rows = rows.take(np.argsort(-rows["flow"]["start_us"], kind="stable"))
            merged[label] = rows = rows.compress(rows["flow"]["start_us"] >= time_us)
            ranks.append(ranks_in_groups(key_hashes(rows["flow"], self._classes[label].group_by)))
        totals = np.bincount(np.concatenate(ranks)).cumsum()
        limit = np.clip(totals.searchsorted(MAX_FINDINGS, "right"), 1, MAX_FINDINGS_EACH)
        self._parts = {
            label: [rows.compress(own < limit)[:MAX_FINDINGS]]
            for (label, rows), own in zip(merged.items(), ranks[1:], strict=True)
        }
        self._count = sum(len(rows) for (rows,) in self._parts.values())
