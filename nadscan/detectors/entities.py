"""Collect a summary of the traffic, judge its hosts and servers, and report what is found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import by_column
from nadscan.core.flow import Array, concat_rows
from nadscan.detectors import summaries
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.decision import decide
from nadscan.detectors.signs import Note, NoteKey, Notes, score_of, updated, with_notes
from nadscan.detectors.summaries import NO_LABEL, ROW, SCORE_COLUMNS, Summary
from nadscan.engine import partitions
from nadscan.engine.grouping import group_ids
from nadscan.engine.partitions import PartitionedRows
from nadscan.engine.store import IN_MEMORY, StoredArray, read_concatenated
from nadscan.features.predicates import is_session
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import WITHDRAWN, Findings, concat_findings
from nadscan.incidents.incident import Incident
from nadscan.incidents.zones import locate

_VERDICT = np.dtype([("key", "i8"), ("label", "i1"), ("points", "f4")])
_Parts = tuple[StoredArray, ...]


@dataclass(frozen=True)
class EntityState:
    new: _Parts = ()
    left_out: _Parts = ()  # The new rows that were beyond the summary's limits.
    starts_us: tuple[int, ...] = ()  # Of the new batches.
    kept: _Parts = ()
    notes: Notes = field(default_factory=dict)


class _Judged(NamedTuple):
    found: PartitionedRows  # By batch. It also has the rows that were found before.
    verdicts: Array  # For the rows that were left out.
    others: _Parts = ()
    left_out: _Parts = ()
    notes: Sequence[tuple[NoteKey, Note]] = ()


class EntityDetector(Detector[EntityState]):
    def __init__(self, summary: Summary, *classes: IncidentClass) -> None:
        self.name, self.summary, self.classes = summary.name, summary, classes

    def observe(self, batch: FlowBatch, context: Context) -> EntityState:
        if not batch.shared:
            batch.shared["summaries"] = summaries.columns_of(batch, context)
        if not len(rows := self.summary.rows_of(batch.shared["summaries"])):
            return EntityState()
        rows, left_out = self._limited(rows, context)
        return EntityState((context.store.put(rows),), left_out, (batch.chunk.first_us,))

    def merge(self, earlier: EntityState, later: EntityState) -> EntityState:
        names = ("new", "left_out", "starts_us", "kept")
        return replace(earlier, **{n: getattr(earlier, n) + getattr(later, n) for n in names})

    def saved(self, state: EntityState) -> Array:
        return state.kept[0].view() if state.kept else np.empty(0, ROW)

    def restored(self, state: EntityState, saved: Array, context: Context) -> EntityState:
        rows = saved.copy()
        rows["reported"] = NO_LABEL
        locate(rows["flow"], context.site.home)
        return replace(state, new=(context.store.put(rows), *state.new))

    def explain(self, state: EntityState, incidents: Sequence[Incident]) -> list[Incident]:
        return with_notes(incidents, state.notes)

    def detect(
        self, state: EntityState, context: Context
    ) -> tuple[Iterator[Findings], EntityState]:
        if not state.new:
            return iter(()), state
        run, starts_us = context.workers.map, np.unique(state.starts_us)[1:]
        touched, kept = self._split_kept(state)
        tasks = self._partitioned([IN_MEMORY.put(touched), *state.new], context)
        found = judged = list(run(partial(self._judge, starts_us, context), tasks))
        new_notes = [note for one in judged for note in one.notes]
        if self.summary.reviews:
            rows = _in_order([one.found.rows for one in judged])
            for kinds, assess in self.summary.reviews:
                places = [kinds.index(k) if k in kinds else NO_LABEL for k in (*self.classes, None)]
                rows["reviewed"] = np.array(places)[rows["label"]]
                reviewed = decide(rows, [assess], self.classes, rows["reviewed"] != NO_LABEL)
                new_notes += [(key, note._replace(is_review=True)) for key, note in reviewed]
            found = [self._by_batch(rows, starts_us, context)]

        parts = [one.found for one in found]
        others = [part for one in judged for part in one.others]
        for part in [*others, *(one.rows for one in parts)] if context.kept_us else ():
            rows = part.read()
            rows["reported"] = self._now_reported(rows, context)
            kept = self.summary.worth_keeping(concat_rows([kept, rows], ROW), context)
        if len(verdicts := np.sort(concat_rows([one.verdicts for one in found], _VERDICT))):
            left_out = [*state.left_out, *(part for one in judged for part in one.left_out)]
            parts += run(partial(self._look_up, verdicts, starts_us, context), left_out)
        notes = updated(state.notes, new_notes, context)
        batches = filter(None, partitions.slices(parts, len(starts_us) + 1))
        next_state = EntityState(kept=(IN_MEMORY.put(kept),), notes=notes)
        return run(partial(self._findings, context), batches), next_state

    def _split_kept(self, state: EntityState) -> tuple[Array, Array]:
        """Return the kept rows that the new ones bear on, or that a review needs, and the rest."""
        if not len(kept := self.saved(state)):
            return kept, kept
        hashes = self.summary.partition(kept["flow"])
        wanted = [self.summary.partition(part.view()["flow"]) for part in state.new]
        wanted += [hashes[kept["points"] != 0]] if self.summary.reviews else []
        is_touched = np.isin(hashes, np.concatenate(wanted))
        return kept.compress(is_touched), kept.compress(~is_touched)

    def _limited(self, rows: Array, context: Context) -> tuple[Array, _Parts]:
        if (is_within := self.summary.is_within_limits(rows)).all():
            return rows, ()
        return rows.compress(is_within), (context.store.put(rows.compress(~is_within)),)

    def _partitioned(
        self, parts: list[StoredArray], context: Context
    ) -> Iterable[list[StoredArray]]:
        # A row's signs take more memory than the row, so these tasks have fewer rows than others.
        if (count := partitions.partition_count(3 * sum(map(len, parts)))) == 1:
            return [parts]
        tasks = partitions.split_into_tasks(parts, map(len, parts))
        outputs = context.workers.map(partial(self._partition, count, context), tasks)
        return filter(None, partitions.slices(list(outputs), count))

    def _partition(self, count: int, context: Context, parts: list[StoredArray]) -> PartitionedRows:
        rows = read_concatenated(parts, ROW)
        ids = partitions.hash_partitions(self.summary.partition(by_column(rows["flow"])), count)
        return partitions.partition(rows, ids, count, context.store)

    def _judge(self, starts_us: Array, context: Context, parts: list[StoredArray]) -> _Judged:
        rows, left_out = self._limited(_in_order(parts), context)
        rows["points"] = rows["stands_for"] = 0
        notes = decide(rows, self.summary.assessors, self.classes, np.ones(len(rows), np.bool_))
        if (is_found := rows["label"] != NO_LABEL).any():
            hours = group_ids(self.summary.hours(rows))
            sizes = np.bincount(hours)[hours]
            busy = np.flatnonzero(sizes >= summaries.MAX_FLOWS)
            conversations, entities = map(group_ids, self.summary.strata(rows.take(busy)))
            is_full = np.bincount(conversations)[conversations] >= summaries.MAX_FLOWS
            is_mostly_found = 2 * np.bincount(entities, is_found[busy]) > np.bincount(entities)
            is_typical = is_mostly_found[entities] & (sizes[busy] >= summaries.MAX_CONVERSATIONS)
            rows["stands_for"][busy] = np.column_stack([is_full, is_typical])
        is_found |= rows["reported"] != NO_LABEL
        others = (context.store.put(rows.compress(~is_found)),) if context.kept_us else ()
        judged = self._by_batch(rows.compress(is_found), starts_us, context)
        return judged._replace(others=others, left_out=left_out, notes=notes)

    def _by_batch(self, rows: Array, starts_us: Array, context: Context) -> _Judged:
        verdicts = []
        for level, stands_for in enumerate(rows["stands_for"].T):
            own = rows.compress(stands_for & (rows["label"] != NO_LABEL))
            keys, firsts = np.unique(self.summary.strata(own)[level], return_index=True)
            columns = keys, own["label"][firsts], own["points"][firsts]
            verdicts.append(np.rec.fromarrays(columns, _VERDICT))
        ids = starts_us.searchsorted(rows["flow"]["start_us"], "right")
        found = partitions.partition(rows, ids, len(starts_us) + 1, context.store)
        return _Judged(found, concat_rows(verdicts, _VERDICT))

    def _look_up(
        self, verdicts: Array, starts_us: Array, context: Context, part: StoredArray
    ) -> PartitionedRows:
        """A row that was left out gets the verdict on its conversation, or else on its entity."""
        rows = part.read()
        rows["label"] = NO_LABEL
        for keys in self.summary.strata(rows)[::-1]:
            near = verdicts.take(verdicts["key"].searchsorted(keys), mode="clip")
            for column in ("label", "points"):
                np.copyto(rows[column], near[column], where=near["key"] == keys)
        return self._by_batch(rows.compress(rows["label"] != NO_LABEL), starts_us, context).found

    def _now_reported(self, rows: Array, context: Context) -> Array:
        """A flow that has settled in an incident can only join a more specific one as well."""
        ranks = np.array([*(kind.precedence for kind in self.classes), -np.inf])
        is_open = rows["flow"]["start_us"] >= context.settled_us
        is_open |= ranks[rows["label"]] > ranks[rows["reported"]]
        return np.where(is_open, rows["label"], rows["reported"])

    def _findings(self, context: Context, parts: list[StoredArray]) -> Findings:
        rows, of = read_concatenated(parts, ROW), partial(Findings.of, self.classes, context.site)
        is_news = self._now_reported(rows, context) != rows["reported"]
        old, new = (rows.compress(is_news & (rows[c] != NO_LABEL)) for c in ("reported", "label"))
        scores, is_predicted = score_of(new["points"]), np.zeros(len(new), np.bool_)
        for label in np.unique(new["label"]):
            kind, is_own = self.classes[label], new["label"] == label
            if kind.tracks_sessions:  # A session is only related to the guesses.
                scores[is_own & is_session(new["flow"])] = 0
            if column := SCORE_COLUMNS.get(kind.name):
                is_predicted |= is_own & (new[column] > 0)
        found = of(new["flow"], new["index"], new["label"], scores, is_predicted)
        withdrawn = of(old["flow"], old["index"], old["reported"], WITHDRAWN)
        return concat_findings([withdrawn, found]) if len(old) else found


def _in_order(parts: Sequence[StoredArray]) -> Array:
    rows = read_concatenated(parts, ROW)
    return rows.take(np.lexsort([2 * rows["index"] + rows["is_turned"], rows["flow"]["start_us"]]))
