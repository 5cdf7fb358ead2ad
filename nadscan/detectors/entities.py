"""Judge the entities of a summary by their signs, and hand on the flows of those that are found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array, concat_rows
from nadscan.core.names import domain_ids
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.groups import Assessment, Sample
from nadscan.detectors.signs import (
    Note,
    Notes,
    points_of,
    reasons_of,
    score_of,
    updated,
    with_notes,
)
from nadscan.detectors.summaries import (
    MAX_CONVERSATIONS,
    MAX_FLOWS,
    NO_LABEL,
    ROW,
    SCORE_COLUMNS,
    Assessor,
    Summary,
    columns_of,
)
from nadscan.engine import partitions
from nadscan.engine.store import IN_MEMORY, StoredArray, read_concatenated
from nadscan.features.keys import group_ids, key_hashes, rows_by_group
from nadscan.features.predicates import is_session
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import WITHDRAWN, Findings, concat_findings
from nadscan.incidents.incident import Incident

_VERDICT = np.dtype([("key", "i8"), ("label", "i1"), ("points", "f4")])


@dataclass(frozen=True)
class EntityState:
    new: tuple[StoredArray, ...] = ()
    left_out: tuple[StoredArray, ...] = ()  # The new rows that were beyond the summary's limits.
    starts_us: tuple[int, ...] = ()  # Of the new batches.
    kept: tuple[StoredArray, ...] = ()
    notes: Notes = field(default_factory=dict)


class _Judged(NamedTuple):
    found: partitions.PartitionedRows  # By batch. It also has the rows that were found before.
    verdicts: Array  # For the rows that were left out.
    others: tuple[StoredArray, ...] = ()
    left_out: tuple[StoredArray, ...] = ()
    notes: Notes = {}


class EntityDetector(Detector[EntityState]):
    def __init__(self, summary: Summary, *classes: IncidentClass) -> None:
        self.name, self.summary, self.classes = summary.name, summary, classes

    def observe(self, batch: FlowBatch, context: Context) -> EntityState:
        rows = self.summary.rows_of(batch.flows, columns_of(batch), context)
        if not len(rows):
            return EntityState()
        is_within, put = self.summary.is_within_limits(rows), context.store.put
        if is_within.all():
            return EntityState((put(rows),), (), (batch.chunk.first_us,))
        inside, outside = put(rows.compress(is_within)), put(rows.compress(~is_within))
        return EntityState((inside,), (outside,), (batch.chunk.first_us,))

    def merge(self, earlier: EntityState, later: EntityState) -> EntityState:
        names = ("new", "left_out", "starts_us", "kept")
        return replace(earlier, **{n: getattr(earlier, n) + getattr(later, n) for n in names})

    def saved(self, state: EntityState) -> Array:
        return read_concatenated(state.kept, ROW)

    def restored(self, state: EntityState, saved: Array, context: Context) -> EntityState:
        rows = self.summary.located(saved.copy(), context)
        return replace(state, new=(context.store.put(rows), *state.new))

    def explain(self, state: EntityState, incidents: Sequence[Incident]) -> list[Incident]:
        return with_notes(incidents, state.notes)

    def detect(
        self, state: EntityState, context: Context
    ) -> tuple[Iterator[Findings], EntityState]:
        if not state.new:
            return iter(()), state
        workers, starts_us = context.workers, np.unique(state.starts_us)[1:]
        parts = self._partitioned([*state.kept, *state.new], context)
        judged = list(workers.map(partial(self._judge, starts_us, context), parts))
        notes = dict[tuple[IncidentClass, int], list[Note]]()
        for key, own in (item for one in judged for item in one.notes.items()):
            notes.setdefault(key, []).extend(own)
        left_out = [*state.left_out, *(part for one in judged for part in one.left_out)]
        others = [part for one in judged for part in one.others]
        if self.summary.review:
            (kind, assess), rows = (
                self.summary.review,
                _in_order([one.found.rows for one in judged]),
            )
            self._decide(rows, [assess], rows["label"] == self.classes.index(kind))
            judged = [self._by_batch(rows, starts_us, context)]
        found, kept = [one.found for one in judged], np.empty(0, ROW)
        for part in [*others, *(one.rows for one in found)] if context.kept_us else ():
            rows = part.read()
            rows["reported"] = self._reported(rows, context)
            kept = self.summary.worth_keeping(concat_rows([kept, rows], ROW), context)
        verdicts = concat_rows([one.verdicts for one in judged], _VERDICT)
        if len(verdicts := verdicts.take(np.lexsort([verdicts["points"], verdicts["key"]]))):
            found += workers.map(partial(self._look_up, verdicts, starts_us, context), left_out)
        batches = filter(None, partitions.slices(found, len(starts_us) + 1))
        next_state = EntityState(
            kept=(IN_MEMORY.put(kept),), notes=updated(state.notes, notes, context.is_live)
        )
        return workers.map(partial(self._findings, context), batches), next_state

    def _partitioned(
        self, parts: list[StoredArray], context: Context
    ) -> Iterable[list[StoredArray]]:
        if (count := partitions.partition_count(sum(map(len, parts)))) == 1:
            return [parts]
        tasks = partitions.split_into_tasks(parts, map(len, parts))
        outputs = context.workers.map(partial(self._partition, count, context), tasks)
        return filter(None, partitions.slices(list(outputs), count))

    def _partition(
        self, count: int, context: Context, parts: list[StoredArray]
    ) -> partitions.PartitionedRows:
        rows = read_concatenated(parts, ROW)
        ids = partitions.hash_partitions(self.summary.partition(rows["flow"]), count)
        return partitions.partition(rows, ids, count, context.store)

    def _judge(self, starts_us: Array, context: Context, parts: list[StoredArray]) -> _Judged:
        rows, put = _in_order(parts), context.store.put
        is_within = self.summary.is_within_limits(rows)
        left_out = () if is_within.all() else (put(rows.compress(~is_within)),)
        rows = rows.compress(is_within) if left_out else rows
        rows["speaks_for_conversation"] = rows["speaks_for_entity"] = False
        notes = self._decide(rows, self.summary.assessors, np.ones(len(rows), np.bool_))
        if (is_found := rows["label"] != NO_LABEL).any() and len(rows) >= MAX_FLOWS:
            conversations, entities = (group_ids(one, one) for one in self.summary.strata(rows))
            hours = group_ids(*2 * [self.summary.hours(rows)])
            is_mostly_found = 2 * np.bincount(entities, is_found) > np.bincount(entities)
            rows["speaks_for_conversation"] = np.bincount(conversations)[conversations] >= MAX_FLOWS
            rows["speaks_for_entity"] = is_mostly_found[entities] & (
                np.bincount(hours)[hours] >= MAX_CONVERSATIONS
            )
        is_found |= rows["reported"] != NO_LABEL
        others = (put(rows.compress(~is_found)),) if context.kept_us else ()
        judged = self._by_batch(rows.compress(is_found), starts_us, context)
        return judged._replace(others=others, left_out=left_out, notes=notes)

    def _decide(self, rows: Array, assessors: Sequence[Assessor], which: Array) -> Notes:
        """Label the rows in place. The most specific class wins a flow, and then the most points."""
        sample, notes = Sample(rows).where(which), dict[tuple[IncidentClass, int], list[Note]]()
        assessments = (one for assess in assessors for one in assess(sample)) if which.any() else ()
        labels, best = np.full(len(rows), NO_LABEL), np.full(len(rows), -np.inf)
        precedences = np.array([*(kind.precedence for kind in self.classes), -np.inf])
        for one in assessments:
            members, points = _found(one, notes)
            places, rank = one.entities.sample.places[members], one.kind.precedence
            rivals = precedences[labels[places]]
            wins = (rank > rivals) | (rank == rivals) & (points > best[places])
            labels[places[wins]], best[places[wins]] = self.classes.index(one.kind), points[wins]
        rows["label"][which], rows["points"][which] = labels[which], best[which]
        return notes

    def _by_batch(self, rows: Array, starts_us: Array, context: Context) -> _Judged:
        verdicts = []
        for number, column in enumerate(("speaks_for_conversation", "speaks_for_entity")):
            speakers = rows.compress(rows[column] & (rows["label"] != NO_LABEL))
            keys, firsts = np.unique(self.summary.strata(speakers)[number], return_index=True)
            columns = keys, speakers["label"][firsts], speakers["points"][firsts]
            verdicts.append(np.rec.fromarrays(columns, _VERDICT))
        ids, count = starts_us.searchsorted(rows["flow"]["start_us"], "right"), len(starts_us) + 1
        return _Judged(
            partitions.partition(rows, ids, count, context.store), concat_rows(verdicts, _VERDICT)
        )

    def _look_up(
        self, verdicts: Array, starts_us: Array, context: Context, part: StoredArray
    ) -> partitions.PartitionedRows:
        """Give the rows that were left out the verdict on their conversation, or else their entity."""
        rows = part.read()
        rows["label"] = NO_LABEL
        for keys in self.summary.strata(rows)[::-1]:
            near = verdicts.take(verdicts["key"].searchsorted(keys), mode="clip")
            for column in ("label", "points"):
                np.copyto(rows[column], near[column], where=near["key"] == keys)
        return self._by_batch(rows.compress(rows["label"] != NO_LABEL), starts_us, context).found

    def _reported(self, rows: Array, context: Context) -> Array:
        """A flow that is already part of an incident can only join a more specific one too."""
        ranks = np.array([*(kind.precedence for kind in self.classes), -np.inf])
        is_open = rows["flow"]["start_us"] >= context.settled_us
        is_open |= ranks[rows["label"]] > ranks[rows["reported"]]
        return np.where(is_open, rows["label"], rows["reported"])

    def _findings(self, context: Context, parts: list[StoredArray]) -> Findings:
        rows = read_concatenated(parts, ROW)
        rows = rows.compress(self._reported(rows, context) != rows["reported"])
        old, new = (rows.compress(rows[column] != NO_LABEL) for column in ("reported", "label"))
        tracks_sessions = np.array([kind.tracks_sessions for kind in self.classes])[new["label"]]
        scores = score_of(new["points"]) * ~(tracks_sessions & is_session(new["flow"]))
        is_predicted = np.zeros(len(new), np.bool_)
        for label, kind in enumerate(self.classes):
            if column := SCORE_COLUMNS.get(kind.name):
                is_predicted |= (new["label"] == label) & (new[column] > 0)
        of = partial(Findings.of, self.classes, context.site)
        found = of(new["flow"], new["index"], new["label"], scores, is_predicted)
        return (
            concat_findings([of(old["flow"], old["index"], old["reported"], WITHDRAWN), found])
            if len(old)
            else found
        )


def _in_order(parts: Sequence[StoredArray]) -> Array:
    rows = read_concatenated(parts, ROW)
    return rows.take(np.lexsort([rows["is_turned"], rows["index"], rows["flow"]["start_us"]]))


def _found(
    assessment: Assessment, notes: dict[tuple[IncidentClass, int], list[Note]]
) -> tuple[Array, Array]:
    """Return the flows of the entities that reach zero points, and their points. Note why."""
    kind, entities, prior, signs, evidence = assessment
    firsts, points = np.flatnonzero(entities.firsts()), np.full(len(entities.ids), -np.inf)
    prior = np.broadcast_to(prior, len(points))[firsts]
    points[entities.ids[firsts]] = points_of(prior, [sign.at(firsts) for sign in signs])
    members = np.flatnonzero(entities.among & (points[entities.ids] >= 0))
    groups = [members[own] for own in rows_by_group(entities.ids[members])]
    firsts, times_us = np.array([own[0] for own in groups], int), entities.sample.flows["start_us"]
    tops = entities.sample.flows.take(firsts)
    tops["name"], tops["tenant"] = domain_ids(tops) if kind.names_domains else tops["name"], 0
    keys = key_hashes(tops, kind.group_by).tolist()
    for own, key, reasons in zip(
        groups, keys, reasons_of([sign.at(firsts) for sign in signs]), strict=True
    ):
        span_us, text = times_us[own[[0, -1]]].tolist(), evidence(own) if evidence else ""
        notes.setdefault((kind, key), []).append(
            Note(points[entities.ids[own[0]]], *span_us, reasons, text)
        )
    return members, points[entities.ids[members]]
