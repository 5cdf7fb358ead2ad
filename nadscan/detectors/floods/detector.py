"""Find floods that show only in the sum of many flows.

The first pass only notes the hosts whose load might be high. Most inputs have none, and so need no
further pass.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, copy_flows
from nadscan.core.hashes import distinct
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.classes import FLOOD, REFLECTION
from nadscan.detectors.floods import passes
from nadscan.detectors.floods.crowds import CARPET, CROWD, OF_NETWORK, SAMPLED, SAMPLED_CARPET
from nadscan.detectors.floods.kind import FloodKind
from nadscan.detectors.floods.passes import CarriedChunk, latest_rows
from nadscan.detectors.floods.reflector import OWN_REFLECTOR
from nadscan.detectors.floods.surges import loads_of, steps_of
from nadscan.detectors.floods.web import KEPT_REQUESTS, REQUESTS, SLOWLORIS
from nadscan.detectors.signs import Notes, updated, with_notes
from nadscan.engine.grouping import group_ids
from nadscan.incidents.findings import Findings, concat_findings
from nadscan.incidents.incident import Incident
from nadscan.inputs.timeline import Chunk, ScatteredChunk, Timeline

KINDS = (CROWD, CARPET, OWN_REFLECTOR, REQUESTS, KEPT_REQUESTS, SLOWLORIS, SAMPLED, SAMPLED_CARPET)

_LOAD_SHARE = 0.25  # Of the minimum load, as a surge may lie in several batches.
_LOOK_BACK_US = 120 * SECOND_US
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class FloodState:
    chunks: tuple[Chunk, ...] = ()
    victims: Mapping[FloodKind, Array] = field(default_factory=dict)  # Sorted key hashes.
    batch: FlowBatch | None = None  # This and the next are set only in a live scan.
    reported: Array = field(default_factory=_NONE.copy)
    notes: Notes = field(default_factory=dict)
    kept: Array | None = None  # For the next scan of files.


class Floods(Detector[FloodState]):
    name, classes = "floods", (FLOOD, REFLECTION, *OF_NETWORK.values())

    def observe(self, batch: FlowBatch, context: Context) -> FloodState:
        if not len(flows := batch.columns):
            return FloodState()
        if not context.is_live:
            return FloodState((batch.chunk,), _victims(flows))
        # The window is cut up as a file is. The batch may hold one flow, so those before it count.
        window, indices = batch.chunk.flows.view(), batch.chunk.indices_of
        first = bisect_left(window["start_us"], flows["start_us"][0] - _LOOK_BACK_US)
        recent = Timeline.of(window[first : batch.rows[-1] + 1]).chunks
        chunks = tuple(
            ScatteredChunk.of(one.flows.view(), indices(np.arange(one.first, one.end)))
            for one in Timeline.of(window).chunks
        )
        victims = context.workers.map(lambda one: _victims(one.flows.view()), recent)
        state = reduce(self.merge, (FloodState(victims=own) for own in victims))
        return replace(state, chunks=chunks, batch=batch)

    def merge(self, earlier: FloodState, later: FloodState) -> FloodState:
        victims = {
            kind: np.union1d(earlier.victims.get(kind, _NONE), own)
            for kind, own in later.victims.items()
        }
        chunks = tuple(sorted(earlier.chunks + later.chunks, key=lambda one: one.first_us))
        victims = {**earlier.victims, **victims}
        return replace(earlier, chunks=chunks, victims=victims, batch=later.batch)

    def saved(self, state: FloodState) -> Array | None:
        return state.kept

    def restored(self, state: FloodState, saved: Array, context: Context) -> FloodState:
        if context.is_live or not (len(saved) and state.chunks):
            return state
        chunk = CarriedChunk.of(copy_flows(saved["flow"]), saved["index"], context.store)
        return self.merge(state, FloodState((chunk,), _victims(chunk.flows.view())))

    def detect(self, state: FloodState, context: Context) -> tuple[Iterator[Findings], FloodState]:
        victims = {kind: state.victims[kind] for kind in KINDS if kind in state.victims}
        suspects = passes.follow_loads(victims, state.chunks, context)
        # The carried flows may be only the end of a load that the last scan knew to be usual.
        new = [chunk for chunk in state.chunks if not isinstance(chunk, CarriedChunk)]
        suspects = [one for one in suspects if one.surge.is_sudden or any(map(one.overlaps, new))]
        attacks = list(passes.judge(suspects, state.chunks, context))
        found = passes.collect(attacks, self.classes, state.chunks, context)
        reported, notes = state.reported, [(attack.key, attack.note) for attack in attacks]
        if state.batch and (parts := list(found)):
            # The window's earlier flows are found once, as related ones.
            whole = concat_findings(parts)
            whole = whole.filter(whole.flows["start_us"] <= state.batch.columns["start_us"][-1])
            is_in_batch = np.isin(whole.indices, state.batch.indices)
            is_new = is_in_batch | ~np.isin(whole.indices, reported)
            found = iter([replace(whole, scores=whole.scores * is_in_batch).filter(is_new)])
            reported = whole.indices
        is_carried = context.kept_us and new and not context.is_live
        kept = latest_rows(victims, state.chunks, context) if is_carried else None
        known = updated(state.notes, notes, context)
        return found, FloodState(reported=reported, notes=known, kept=kept)

    def explain(self, state: FloodState, incidents: Sequence[Incident]) -> list[Incident]:
        return with_notes(incidents, state.notes)


def _victims(flows: Flows) -> dict[FloodKind, Array]:
    """On a busy network a batch lasts only seconds, and so has less of a load that builds up."""
    share = min(_LOAD_SHARE, np.ptp(flows["start_us"]) / (2 * _LOOK_BACK_US))
    found = {
        kind: _possible_victims(kind, own, share * kind.min_load)
        for kind, own in passes.select(KINDS, flows).items()
    }
    return {kind: victims for kind, victims in found.items() if len(victims)}


def _possible_victims(kind: FloodKind, selected: passes.Selected, min_load: float) -> Array:
    loads, spans_s = kind.load(selected.flows)
    groups = group_ids(selected.victims)
    rows = np.flatnonzero((np.bincount(groups, loads) >= min_load)[groups] & (loads > 0))
    if not len(rows):
        return _NONE
    # The flows that load a victim at any moment began within two periods of the longest span.
    # One of the two has half the load or, as loads are rounded, nearly half.
    groups, starts_s = groups[rows], selected.flows["start_us"][rows] // SECOND_US
    periods = group_ids(groups, starts_s // int(spans_s[rows].max()))
    is_high = np.bincount(periods, loads[rows])[periods] >= 0.49 * min_load
    rows = rows[np.bincount(groups, is_high)[groups] > 0]
    columns = selected.victims, selected.flows["start_us"], loads, spans_s
    steps = steps_of(*(column[rows] for column in columns))
    return distinct(steps["victim"][loads_of(steps) >= min_load])
