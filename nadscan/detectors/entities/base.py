"""Keep the few flows that could be part of a slow attack, and judge them entity by entity.

A scan of files partitions them by entity, so no task holds more than its share. A live scan keeps
a bounded number of them for some days.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nadscan.core.flow import FLOW, SECOND_US, Array, Flows, Mask, concat_rows, is_sampled
from nadscan.core.formatting import format_duration
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.entities.groups import Groups
from nadscan.engine import partitions
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, read_concatenated
from nadscan.features.keys import Key, Keys, key_hashes
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.zones import locate

NO_LABEL = 127
SCORE = 0.5  # No more than any of the model's, whose flows therefore stay an incident's top ones.
MAX_KEPT, MAX_KEPT_PER_SOURCE = 100_000, 1000
_HOUR_US = 3600 * SECOND_US
_KEPT_US = 72 * _HOUR_US

_CANDIDATE = np.dtype(
    [("flow", FLOW), ("index", "i8"), ("label", "i1"), ("reported", "i1"), ("is_flagged", "?")],
    align=True,
)


@dataclass(frozen=True)
class Candidates:
    """All candidate flows of some entities, in order of time."""

    flows: Flows  # With their zones.
    keys: Keys
    is_flagged: Mask  # By the model.
    is_free: Mask  # No earlier rule has labelled it.

    def by(self, *key: str) -> Groups:
        return Groups(self.keys, key, self.is_free)

    def is_missed(self, groups: Groups) -> Mask:
        """An entity whose flows the model mostly flagged has its incident already."""
        return np.asarray(groups.share(self.is_flagged) < 0.5)


@dataclass(frozen=True)
class Rule:
    partition_by: Key  # Flows that `judge` compares with each other must share this.
    judge: Callable[[Candidates], Array]  # Gives each flow a label, or NO_LABEL.


@dataclass(frozen=True)
class EntityState:
    new: tuple[StoredArray, ...]
    judged: tuple[StoredArray, ...] = ()


class EntityDetector(Detector[EntityState]):
    # The first rule that labels a flow wins, and has the lower labels. In a live scan, a flow is
    # found again once it earns a lower label.
    rules: Sequence[Rule]
    overrules_model = False  # If so, flows that the model flagged are found too, and taken over.

    @abstractmethod
    def is_candidate(self, batch: FlowBatch) -> Mask:
        """Select flows by their own features, so that the split into batches does not matter."""

    def prepare(self, flows: Flows) -> None:
        """Correct the candidates in place, before they are judged."""

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        """Say why an incident that rests on this detector's findings is one."""
        return ()

    def observe(self, batch: FlowBatch, context: Context) -> EntityState:
        if not len(chosen := np.flatnonzero(self.is_candidate(batch) & ~is_sampled(batch.flows))):
            return EntityState(())
        rows = np.zeros(len(chosen), _CANDIDATE)
        rows["flow"], rows["index"] = batch.flows.take(chosen), batch.indices[chosen]
        rows["is_flagged"] = batch.predicted[chosen] > 0
        rows["reported"] = np.where(rows["is_flagged"] & (not self.overrules_model), 0, NO_LABEL)
        self.prepare(rows["flow"])
        locate(rows["flow"], context.site.home)
        return EntityState((context.store.put(rows),))

    def merge(self, earlier: EntityState, later: EntityState) -> EntityState:
        return EntityState(earlier.new + later.new, earlier.judged + later.judged)

    def detect(self, state: EntityState, context: Context) -> tuple[list[Findings], EntityState]:
        if not state.new:
            return [], state
        parts = [*state.judged, *state.new]
        for number, rule in enumerate(self.rules):
            judge = partial(_judge, rule, number == 0, context.store)
            parts = list(context.workers.map(judge, _partitioned(parts, rule, context)))
        found, kept = [], np.empty(0, _CANDIDATE)
        for rows in (part.read() for part in parts):
            found.append(rows.compress(rows["label"] < rows["reported"]))
            if context.is_live:
                rows["reported"] = np.minimum(rows["label"], rows["reported"])
                kept = _worth_keeping(concat_rows([kept, rows], _CANDIDATE))
        rows = concat_rows(found, _CANDIDATE)
        flows, indices = np.ascontiguousarray(rows["flow"]), rows["index"]
        findings = Findings.of(
            self.classes, context.site, flows, indices, rows["label"], SCORE, self.overrules_model
        )
        return [findings], EntityState((), (IN_MEMORY.put(kept),))

    def explain(self, state: EntityState, incidents: Sequence[Incident]) -> list[Incident]:
        return [replace(one, reasons=one.reasons or self.reasons(one)) for one in incidents]


def paced_reason(name: str, text: str, incident: Incident) -> tuple[Reason]:
    gap_s = incident.activity.duration_s / max(incident.flows - 1, 1)
    pace = f", one every {format_duration(gap_s)}" if gap_s >= 1 else ""
    return (Reason(name, incident.flows, SCORE, text + pace),)


def _partitioned(
    parts: list[StoredArray], rule: Rule, context: Context
) -> Iterator[list[StoredArray]]:
    if (count := partitions.partition_count(sum(map(len, parts)))) == 1:
        return iter([parts])
    tasks = partitions.split_into_tasks(parts, map(len, parts))
    work = partial(_partition, rule.partition_by, count, context.store)
    return filter(None, partitions.slices(list(context.workers.map(work, tasks)), count))


def _partition(
    key: Key, count: int, store: Store, parts: list[StoredArray]
) -> partitions.PartitionedRows:
    rows = read_concatenated(parts, _CANDIDATE)
    ids = partitions.hash_partitions(key_hashes(rows["flow"], key), count)
    return partitions.partition(rows, ids, count, store)


def _judge(rule: Rule, is_first: bool, store: Store, parts: list[StoredArray]) -> StoredArray:
    rows = read_concatenated(parts, _CANDIDATE)
    rows = rows.take(np.lexsort([rows["index"], rows["flow"]["start_us"]]))
    flows, is_free = rows["flow"], (rows["label"] == NO_LABEL) | is_first
    labels = rule.judge(Candidates(flows, Keys(flows), rows["is_flagged"], is_free))
    rows["label"][is_free] = labels[is_free]
    return store.put(rows)


def _worth_keeping(rows: Array) -> Array:
    """Keep the sources that were seen last. Each doubling of a source's flows buys it an hour."""
    rows = rows.take(np.argsort(-rows["flow"]["start_us"], kind="stable"))
    times_us = rows["flow"]["start_us"]
    is_kept = times_us > times_us[0] - _KEPT_US
    sources = Groups(Keys(rows["flow"]), ("src",), is_kept.copy())
    order = np.argsort(sources.ids, kind="stable")
    ranks = np.arange(len(rows)) - sources.ids[order].searchsorted(sources.ids[order])
    is_kept[order[ranks >= MAX_KEPT_PER_SOURCE]] = False
    worth = sources.max(times_us) + _HOUR_US * np.log2(np.maximum(sources.count(), 1))
    chosen = np.flatnonzero(is_kept)
    return rows.take(chosen[np.argsort(-worth[chosen], kind="stable")[:MAX_KEPT]])
