"""Read the chunks again: to follow a victim's load, collect attacks and keep the latest flows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import as_records, by_column, with_sides_swapped
from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import (
    SECOND_US,
    Array,
    Flows,
    concat_flows,
    concat_rows,
    ends_us,
    is_sampled,
)
from nadscan.core.hashes import distinct, flow_hashes, is_in_sorted
from nadscan.detectors.base import Context
from nadscan.detectors.floods.kind import FloodKind, Verdict
from nadscan.detectors.floods.surges import Coverage, Surge, find_surges, merge_steps, steps_of
from nadscan.detectors.signs import Note, NoteKey, Weighed, score_of
from nadscan.detectors.summaries import ROW
from nadscan.engine.partitions import hash_partitions
from nadscan.features.keys import key_hashes
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings, Site, concat_findings
from nadscan.incidents.zones import locate
from nadscan.inputs.timeline import Chunk, ScatteredChunk

_SAMPLE_FLOWS = 20_000
MAX_CARRIED_FLOWS, _SPAN_US = 100_000, 1800 * SECOND_US
_ONSET_US = 20 * SECOND_US  # A surge that has just begun has no known victim yet.


class Selected(NamedTuple):
    rows: Array
    flows: Flows  # With the victim as the destination.
    victims: Array  # Key hashes.

    def take(self, rows: Array) -> "Selected":
        return Selected(*(column.take(rows) for column in self))


class Suspect(NamedTuple):
    kind: FloodKind
    surge: Surge

    def overlaps(self, chunk: Chunk) -> bool:
        first_us, end_us = self.surge.first_s * SECOND_US, self.surge.end_s * SECOND_US
        return first_us <= chunk.last_us and chunk.first_us < end_us


class Attack(NamedTuple):
    suspect: Suspect
    verdict: Verdict
    key: NoteKey
    note: Note


def select(kinds: Iterable[FloodKind], flows: Flows) -> dict[FloodKind, Selected]:
    columns, found = by_column(flows), dict[FloodKind, Selected]()
    selection = attrgetter("select", "victim_is_source", "reads_samples")
    for (mask_of, is_turned, reads_samples), alike in groupby(kinds, selection):
        is_chosen = (is_sampled(columns) == reads_samples) & ~is_from_name_log(columns)
        rows = np.flatnonzero(is_chosen.any() and is_chosen & mask_of(columns))
        chosen = columns.take(rows)
        if is_turned:
            chosen = with_sides_swapped(chosen, is_turned(chosen))
        found |= {kind: Selected(rows, chosen, key_hashes(chosen, kind.victim)) for kind in alike}
    return found


def follow_loads(
    victims: Mapping[FloodKind, Array], chunks: Sequence[Chunk], context: Context
) -> list[Suspect]:
    """Return the surges at these victims, whose hashes are sorted."""
    if not victims:
        return []
    seconds, *steps = zip(*context.workers.map(partial(_loads, victims), chunks), strict=True)
    # Flows that outlast the last start show nothing of the time in which they ended.
    last_s = max(chunk.last_us for chunk in chunks) // SECOND_US
    coverage, found = Coverage(distinct(np.concatenate(seconds).clip(max=last_s))), []
    for kind, parts in zip(victims, steps, strict=True):
        limits = kind.min_load, kind.max_without_baseline_s
        found += [Suspect(kind, one) for one in find_surges(merge_steps(parts), coverage, *limits)]
    return found


def _loads(victims: Mapping[FloodKind, Array], chunk: Chunk) -> list[Array]:
    """Return the seconds in which any flow ended, and then the victims' steps for each kind."""
    flows = by_column(chunk.flows.view())
    found = [distinct(ends_us(flows) // SECOND_US)]
    for kind, selected in select(victims, flows).items():
        own = selected.take(np.flatnonzero(is_in_sorted(selected.victims, victims[kind])))
        found.append(steps_of(own.victims, own.flows["start_us"], *kind.load(own.flows)))
    return found


def judge(
    suspects: Sequence[Suspect], chunks: Sequence[Chunk], context: Context
) -> Iterator[Attack]:
    samples = defaultdict[int, list[Flows]](list)
    drawn = context.workers.map(partial(_samples, suspects), _during(suspects, chunks))
    for index, part in chain.from_iterable(drawn):
        samples[index].append(part)
    for index in sorted(samples):
        (kind, surge), flows = suspects[index], concat_flows(samples.pop(index))
        locate(flows, context.site.home)
        verdict = kind.judge(flows, surge)
        if (weighed := Weighed.of(verdict.scorer, verdict.signs)).points[0] >= 0:
            span_us = surge.first_s * SECOND_US, surge.end_s * SECOND_US
            key = verdict.kind, int(key_hashes(flows[:1], verdict.kind.group_by)[0])
            note = Note(weighed.points[0], *span_us, weighed.reasons(0))
            yield Attack(suspects[index], verdict, key, note)


def _samples(suspects: Sequence[Suspect], chunk: Chunk) -> list[tuple[int, Flows]]:
    hashes, found = flow_hashes(chunk.flows.view()), []
    for index, (rows, own, _) in _members(suspects, chunk):
        lots = hash_partitions(hashes[rows], suspects[index].surge.flows)
        found.append((index, as_records(own.compress(lots < _SAMPLE_FLOWS))))
    return found


def collect(
    attacks: Sequence[Attack],
    classes: Sequence[IncidentClass],
    chunks: Sequence[Chunk],
    context: Context,
) -> Iterator[Findings]:
    tasks = _during([attack.suspect for attack in attacks], chunks)
    work = partial(_findings, attacks, classes, context.site)
    return filter(None, context.workers.map(work, tasks))


def _findings(
    attacks: Sequence[Attack], classes: Sequence[IncidentClass], site: Site, chunk: Chunk
) -> Findings | None:
    flows, parts = chunk.flows.view(), []
    for index, members in _members([attack.suspect for attack in attacks], chunk):
        ((kind, _), verdict, _, note), rows = attacks[index], members.rows
        if verdict.hashes is not None:
            rows = rows[np.isin(key_hashes(members.flows, verdict.key), verdict.hashes)]
        oriented = [replace(one, victim_is_source=kind.victim_is_source) for one in classes]
        columns = flows.take(rows), chunk.indices_of(rows), classes.index(verdict.kind)
        parts.append(Findings.of(oriented, site, *columns, score_of(np.array(note.points))))
    return concat_findings(parts) if parts else None


def _during(suspects: Sequence[Suspect], chunks: Sequence[Chunk]) -> list[Chunk]:
    return [chunk for chunk in chunks if any(one.overlaps(chunk) for one in suspects)]


def _members(suspects: Sequence[Suspect], chunk: Chunk) -> Iterator[tuple[int, Selected]]:
    """Yield the index of each suspect that has flows in this chunk, and those flows."""
    near = {index: one for index, one in enumerate(suspects) if one.overlaps(chunk)}
    by_kind = select(dict.fromkeys(kind for kind, _ in near.values()), chunk.flows.view())
    for index, (kind, surge) in near.items():
        selected = by_kind[kind]
        rows = np.flatnonzero(selected.victims == surge.victim)
        starts_s = selected.flows["start_us"][rows] // SECOND_US
        if len(rows := rows[(starts_s >= surge.first_s) & (starts_s < surge.end_s)]):
            yield index, selected.take(rows)


class CarriedChunk(ScatteredChunk):
    """The flows that an earlier scan left."""


def latest_rows(
    victims: Mapping[FloodKind, Array], chunks: Sequence[Chunk], context: Context
) -> Array:
    """Return all these victims' flows from some time on, and others that show the sensor was on."""
    end_us = max(one.last_us for one in chunks if not isinstance(one, CarriedChunk))
    recent = [one for one in chunks[::-1] if end_us - _SPAN_US < one.last_us <= end_us]
    rows = np.empty(0, ROW)
    for part in context.workers.map(partial(_rows_of, victims, end_us), recent):
        if len(rows := concat_rows([part, rows], ROW)) > MAX_CARRIED_FLOWS:
            break
    return rows.take(np.argsort(rows["flow"]["start_us"], stable=True)[-MAX_CARRIED_FLOWS:])


def _rows_of(victims: Mapping[FloodKind, Array], end_us: int, chunk: Chunk) -> Array:
    flows = chunk.flows.view()
    chosen = np.unique(ends_us(flows) // (10 * SECOND_US), return_index=True)[1]
    chosen = np.union1d(chosen, np.flatnonzero(flows["start_us"] > end_us - _ONSET_US))
    for kind, own in select(victims, flows).items():
        chosen = np.union1d(chosen, own.rows[is_in_sorted(own.victims, victims[kind])])
    rows = np.zeros(len(chosen := chosen[flows["start_us"][chosen] > end_us - _SPAN_US]), ROW)
    rows["flow"], rows["index"] = flows.take(chosen), chunk.indices_of(chosen)
    return rows
