"""Find the floods that no single flow gives away.

Each batch only names the victims whose load might be high. Most inputs have none, and so need no
further pass.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Mask
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.classes import FLOOD, REFLECTION, base_class
from nadscan.detectors.floods import passes
from nadscan.detectors.floods.crowds import CARPET, CROWD, OF_NETWORK, holds_only_replies
from nadscan.detectors.floods.kind import FloodKind
from nadscan.detectors.floods.reflector import OWN_REFLECTOR
from nadscan.detectors.floods.sampled import SAMPLED, SAMPLED_CARPET
from nadscan.detectors.floods.surges import loads_of, steps_of
from nadscan.detectors.floods.web import REQUESTS, SLOWLORIS
from nadscan.features.keys import group_ids, key_hashes
from nadscan.features.window import UNKNOWN, YES
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident, Reason

KINDS = (CROWD, CARPET, OWN_REFLECTOR, REQUESTS, SLOWLORIS, SAMPLED, SAMPLED_CARPET)

_LOAD_SHARE = 0.25  # Of the minimum load, as a surge may lie in several batches.
_LOOK_BACK_US = 120 * SECOND_US
_MAX_LIVE_REASONS = 1000


@dataclass(frozen=True)
class FloodState:
    chunks: tuple[passes.FlaggedChunk, ...] = ()
    victims: Mapping[FloodKind, Array] = field(default_factory=dict)  # Sorted key hashes.
    reported: Array = field(default_factory=lambda: np.empty(0, np.int64))  # Only in a live scan.
    reasons: Mapping[int, Reason] = field(default_factory=dict)  # By the incident's key hash.


class Floods(Detector[FloodState]):
    classes = (FLOOD, REFLECTION, *OF_NETWORK.values())

    def observe(self, batch: FlowBatch, context: Context) -> FloodState:
        if not len(batch.rows):
            return FloodState()
        is_flagged = np.full(len(batch.chunk), UNKNOWN, np.int8)
        is_flagged[batch.rows] = _is_accounted_for(batch)
        recent = _recent_rows(batch) if context.is_live else slice(None)
        flows = batch.chunk.flows.view()[recent] if context.is_live else batch.flows
        victims = {
            kind: _possible_victims(kind, selected, is_flagged[recent][selected.rows])
            for kind, selected in passes.select(KINDS, flows).items()
        }
        chunk = passes.FlaggedChunk(batch.chunk, context.store.put(is_flagged))
        return FloodState((chunk,), {kind: own for kind, own in victims.items() if len(own)})

    def merge(self, earlier: FloodState, later: FloodState) -> FloodState:
        victims = dict(earlier.victims)
        for kind, own in later.victims.items():
            victims[kind] = np.union1d(victims.get(kind, own), own)
        return replace(earlier, chunks=earlier.chunks + later.chunks, victims=victims)

    def detect(self, state: FloodState, context: Context) -> tuple[Iterator[Findings], FloodState]:
        victims = {kind: state.victims[kind] for kind in KINDS if kind in state.victims}
        suspects = passes.follow_loads(victims, [task.chunk for task in state.chunks], context)
        attacks = list(passes.judge(suspects, state.chunks, context))
        found = passes.collect(attacks, self.classes, state.chunks, context)
        reported, reasons = state.reported, dict(state.reasons)
        for (_, surge), verdict, incident in attacks:
            reasons[incident] = Reason("load", surge.peak, passes.SCORE, verdict.reason)
        if context.is_live and (whole := next(found, None)):
            is_new = (whole.scores > 0) | ~np.isin(whole.indices, reported)
            found, reported = iter([whole.filter(is_new)]), whole.indices
            reasons = dict(list(reasons.items())[-_MAX_LIVE_REASONS:])
        return found, FloodState(reported=reported, reasons=reasons)

    def explain(self, state: FloodState, incidents: Sequence[Incident]) -> list[Incident]:
        def reasons(incident: Incident) -> tuple[Reason, ...]:
            key = int(key_hashes(incident.activity.top_flows, incident.kind.group_by)[0])
            return (state.reasons[key],) if key in state.reasons else ()

        return [replace(one, reasons=one.reasons or reasons(one)) for one in incidents]


def _is_accounted_for(batch: FlowBatch) -> Mask:
    """The model may take a crowd's replies for a sign that their victim is scanning."""
    names_victim = np.array([base_class(name).by_victim for name in batch.classes])
    is_flagged = batch.predicted > 0
    is_doubtful = is_flagged & ~names_victim[batch.predicted]
    is_flagged[is_doubtful] = ~holds_only_replies(batch.flows.compress(is_doubtful))
    return is_flagged


def _recent_rows(batch: FlowBatch) -> slice:
    """A live batch may hold a single flow, so the load is judged with the flows before it."""
    starts_us = batch.chunk.flows.view()["start_us"]
    first = bisect_left(starts_us, batch.flows["start_us"][0] - _LOOK_BACK_US)
    return slice(first, batch.rows[-1] + 1)


def _possible_victims(kind: FloodKind, selected: passes.Selected, is_flagged: Array) -> Array:
    (loads, spans_s), min_load = kind.load(selected.flows), _LOAD_SHARE * kind.min_load
    groups = group_ids(selected.victims, selected.victims)
    flagged, known = (np.bincount(groups, m) for m in (is_flagged == YES, is_flagged != UNKNOWN))
    is_possible = (np.bincount(groups, loads) >= min_load) & (known > 0)
    is_possible &= kind.overrules_model | (flagged <= passes.MAX_FLAGGED_SHARE * known)
    rows = np.flatnonzero(is_possible[groups] & (loads > 0))
    columns = selected.victims, selected.flows["start_us"], loads, spans_s
    steps = steps_of(*(column[rows] for column in columns))
    return np.unique(steps["victim"][loads_of(steps) >= min_load])
