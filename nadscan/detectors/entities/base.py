"""Keep the few flows that could be part of a slow attack, and judge them entity by entity.

A scan of files partitions them by entity, so no task holds more than its share. A live scan or a
state file keeps a bounded number of them for some days.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows, Mask, Zone, concat_rows, copy_flows, is_sampled
from nadscan.core.formatting import format_duration
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.entities.groups import Groups
from nadscan.engine import partitions
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, read_concatenated
from nadscan.features.keys import Key, Keys, key_hashes, ranks_in_groups
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.zones import locate

NO_LABEL = 127
SCORE = 0.5  # No more than any of the model's, whose flows therefore stay an incident's top ones.
MAX_KEPT, MAX_KEPT_PER_SOURCE = 100_000, 1000
_MAX_LIVE_NOTES = 10_000
_DOUBLING_SHARE = 1 / 72  # Of the time for which candidates are kept.

CANDIDATE = np.dtype(
    [
        ("flow", FLOW),
        ("index", "i8"),
        ("detail", "f4"),
        ("label", "i1"),
        ("reported", "i1"),
        ("is_flagged", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Candidates:
    """All candidate flows of some entities, in order of time."""

    flows: Flows  # With their zones.
    keys: Keys
    is_flagged: Mask  # By the model.
    is_free: Mask  # No earlier rule has labelled it, or this rule reviews labels.
    labels: Array
    details: Array  # A rule may keep a number for each flow here, for the detector's `notes`.

    def by(self, *key: str) -> Groups:
        return Groups(self.keys, key, self.is_free)

    def is_missed(self, groups: Groups) -> Mask:
        """An entity whose flows the model mostly flagged has its incident already."""
        return np.asarray(groups.share(self.is_flagged) < 0.5)


@dataclass(frozen=True)
class Rule:
    partition_by: Key  # Flows that `judge` compares with each other must share this.
    judge: Callable[[Candidates], Array]  # Gives each flow a label, or NO_LABEL.
    reviews: bool = False  # If so, it gets only the flows that have a label, and may change that.


class Note(NamedTuple):
    evidence: str  # It is appended to the class's own.
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class EntityState:
    new: tuple[StoredArray, ...]
    judged: tuple[StoredArray, ...] = ()
    notes: Mapping[int, Note] = field(default_factory=dict)  # By the hash of the incident's key.


class EntityDetector(Detector[EntityState]):
    # The first rule that labels a flow wins, and has the lower labels. In a live scan, a flow is
    # found again once it earns a lower label.
    rules: Sequence[Rule]
    overrules_model = False  # If so, flows that the model flagged are found too, and taken over.
    takes_outsiders = True  # If not, flows from outside are no candidates.
    scores: Sequence[float] = ()  # For each label, if not SCORE.
    kept_by: Key = ("src",)  # A live scan keeps so many flows for each of these entities.
    max_kept_each = MAX_KEPT_PER_SOURCE

    @abstractmethod
    def is_candidate(self, batch: FlowBatch) -> Mask:
        """Select flows by their own features, so that the split into batches does not matter."""

    def prepare(self, flows: Flows) -> None:
        """Correct the candidates in place, before they are judged."""

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        """Say why an incident that rests on this detector's findings is one."""
        return ()

    def notes(self, flows: Flows, labels: Array, details: Array) -> Iterator[tuple[int, Note]]:
        """Describe incidents by what only all their flows show. These come in order of time."""
        return iter(())

    def observe(self, batch: FlowBatch, context: Context) -> EntityState:
        if not len(chosen := np.flatnonzero(self.is_candidate(batch) & ~is_sampled(batch.flows))):
            return EntityState(())
        rows = np.zeros(len(chosen), CANDIDATE)
        rows["flow"], rows["index"] = batch.flows.take(chosen), batch.indices[chosen]
        rows["is_flagged"] = batch.predicted[chosen] > 0
        self.prepare(rows["flow"])
        return self._new_state(rows, context)

    def saved(self, state: EntityState) -> Array:
        return read_concatenated(state.judged, CANDIDATE)

    def restored(self, state: EntityState, saved: Array, context: Context) -> EntityState:
        return self.merge(self._new_state(saved.copy(), context), state)

    def _new_state(self, rows: Array, context: Context) -> EntityState:
        rows["reported"] = np.where(rows["is_flagged"] & (not self.overrules_model), 0, NO_LABEL)
        locate(rows["flow"], context.site.home)
        if not self.takes_outsiders:
            rows = rows.compress(rows["flow"]["src_zone"] != Zone.OUTSIDE)
        return EntityState((context.store.put(rows),) if len(rows) else ())

    def merge(self, earlier: EntityState, later: EntityState) -> EntityState:
        return EntityState(earlier.new + later.new, earlier.judged + later.judged, earlier.notes)

    def detect(self, state: EntityState, context: Context) -> tuple[list[Findings], EntityState]:
        if not state.new:
            return [], state
        parts, rest = [*state.judged, *state.new], list[StoredArray]()
        for number, rule in enumerate(self.rules):
            if rule.reviews and context.kept_us:
                split = context.workers.map(partial(_split_by_label, context.store), parts)
                parts, rest = map(list, zip(*split, strict=True))
            needs_all = bool(context.kept_us) or any(
                not r.reviews for r in self.rules[number + 1 :]
            )
            judge = partial(_judge, rule, number == 0 or rule.reviews, needs_all, context.store)
            parts = list(context.workers.map(judge, _partitioned(parts, rule, context)))
        labelled, kept = [], np.empty(0, CANDIDATE)
        for rows in (part.read() for part in parts + rest):
            labelled.append(rows.compress(rows["label"] != NO_LABEL))
            if context.kept_us:
                rows["reported"] = np.minimum(rows["label"], rows["reported"])
                kept = self._worth_keeping(concat_rows([kept, rows], CANDIDATE), context)
        rows = concat_rows(labelled, CANDIDATE)
        found, notes = rows.compress(self._is_news(rows)), dict(state.notes)
        if len(found):
            # From a mere view, NumPy would copy all the flows each time that some are taken.
            flows = copy_flows(rows["flow"])
            notes.update(self.notes(flows, rows["label"], rows["detail"]))
        if context.is_live:
            notes = dict(list(notes.items())[-_MAX_LIVE_NOTES:])
        scores = np.array(self.scores)[found["label"]] if self.scores else SCORE
        columns = found["flow"], found["index"], found["label"], scores
        findings = Findings.of(self.classes, context.site, *columns, self.overrules_model)
        return [findings], EntityState((), (IN_MEMORY.put(kept),), notes)

    def explain(self, state: EntityState, incidents: Sequence[Incident]) -> list[Incident]:
        def explained(one: Incident) -> Incident:
            keys = key_hashes(one.activity.top_flows, one.kind.group_by) if state.notes else (0,)
            if note := state.notes.get(int(keys[0])):
                evidence = f"{one.evidence}, {note.evidence}"
                return replace(one, evidence=evidence, reasons=one.reasons + note.reasons)
            return replace(one, reasons=one.reasons or self.reasons(one))

        return list(map(explained, incidents))

    def _is_news(self, rows: Array) -> Mask:
        """A flow is not found twice for one class, as its incident would count it twice."""
        classes = np.full(NO_LABEL + 1, -1)
        classes[: len(self.classes)] = [self.classes.index(kind) for kind in self.classes]
        is_lower = rows["label"] < rows["reported"]
        return np.asarray(is_lower & (classes[rows["label"]] != classes[rows["reported"]]))

    def _worth_keeping(self, rows: Array, context: Context) -> Array:
        """Keep the entities that were seen last. Busy ones are kept a little longer."""
        rows = rows.take(np.argsort(-rows["flow"]["start_us"], kind="stable"))
        times_us, kept_us = rows["flow"]["start_us"], context.kept_us
        is_kept = times_us > context.reached_us - kept_us
        entity = Groups(Keys(rows["flow"]), self.kept_by, is_kept.copy())
        is_kept &= ranks_in_groups(entity.ids) < self.max_kept_each
        worth = entity.max(times_us) + kept_us * _DOUBLING_SHARE * np.log2(entity.count().clip(1))
        chosen = np.flatnonzero(is_kept)
        return rows.take(chosen[np.argsort(-worth[chosen], kind="stable")[:MAX_KEPT]])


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
    rows = read_concatenated(parts, CANDIDATE)
    ids = partitions.hash_partitions(key_hashes(rows["flow"], key), count)
    return partitions.partition(rows, ids, count, store)


def _split_by_label(store: Store, part: StoredArray) -> tuple[StoredArray, StoredArray]:
    rows = part.read()
    is_labelled = rows["label"] != NO_LABEL
    return store.put(rows.compress(is_labelled)), store.put(rows.compress(~is_labelled))


def _judge(
    rule: Rule, takes_all: bool, needs_all: bool, store: Store, parts: list[StoredArray]
) -> StoredArray:
    """Without `needs_all`, the flows that have no label are dropped."""
    if len(rows := read_concatenated(parts, CANDIDATE)):
        rows = rows.take(np.lexsort([rows["index"], rows["flow"]["start_us"]]))
        flows, is_free = rows["flow"], (rows["label"] == NO_LABEL) | takes_all
        columns = rows["is_flagged"], is_free, rows["label"], rows["detail"]
        rows["label"][is_free] = rule.judge(Candidates(flows, Keys(flows), *columns))[is_free]
    return store.put(rows if needs_all else rows.compress(rows["label"] != NO_LABEL))
