"""Find the unflagged flows that lead up to flagged ones.

Windows look only backwards, so the model cannot flag the first flows of an attack. A second pass
over the chunks near flagged flows collects them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, concat_rows, is_icmp
from nadscan.detectors import classes as known
from nadscan.detectors.classifier.verdicts import VERDICT, ChunkVerdicts, make_verdicts
from nadscan.engine.workers import Workers
from nadscan.features import window
from nadscan.features.keys import CONVERSATION, Key, group_ids, key_hashes
from nadscan.features.predicates import is_amplified, is_short_login, is_unsolicited, unanswered
from nadscan.incidents.classes import IncidentClass
from nadscan.inputs.timeline import Timeline

# A flow that is flagged, or shares a flagged flow's key. "index" is its row index in the scan.
_CANDIDATE = np.dtype(
    [("start_us", "i8"), ("index", "i8"), ("key", "i8"), ("is_flagged", "?")], align=True
)
_PACE_FLOWS = 8  # An attack's pace is measured over this many flows.
_MIN_REACH_US = 10 * SECOND_US
_MAX_PROBE_PACKETS = 6
_KEPT_PER_NEW = 2  # Searching again only after this many new candidates keeps the work linear.


@dataclass(frozen=True)
class _Rule:
    key: Key  # What an attack's flows share.
    could_belong: Callable[[Flows], Mask]
    # The search goes back from a flagged flow for as long as this many flows take at the attack's
    # pace, up to the maximum.
    reach_flows: int
    max_reach_us: int


def _is_probe(flows: Flows) -> Mask:
    """A scanner's brief connections are probes that found an open port."""
    return _is_unanswered_or(flows, flows["src_packets"] <= _MAX_PROBE_PACKETS)


def _is_unserved(flows: Flows) -> Mask:
    """The flows that a flood's victim served are those of its real clients."""
    return _is_unanswered_or(flows, is_icmp(flows))


def _is_unanswered_or(flows: Flows, others: Mask) -> Mask:
    return np.asarray(((unanswered(flows) != window.NO) | others) & ~is_unsolicited(flows))


_MINUTE_US, _HOUR_US = 60 * SECOND_US, 3600 * SECOND_US
_RULES = {
    known.PORT_SCAN: _Rule(("src", "protocol", "dst"), _is_probe, 400, _HOUR_US),
    known.HOST_SWEEP: _Rule(("src", "protocol", "service"), _is_probe, 500, _HOUR_US),
    known.FLOOD: _Rule(("protocol", "dst"), _is_unserved, 1000, _MINUTE_US),
    known.REFLECTION: _Rule(("protocol", "receiver"), is_amplified, 1000, _MINUTE_US),
    known.PASSWORD_GUESSING: _Rule(CONVERSATION, is_short_login, 100, _HOUR_US),
}
MAX_REACH_US = max(rule.max_reach_us for rule in _RULES.values())


def _rules_by_label(classes: Sequence[IncidentClass]) -> dict[int, _Rule]:
    bases = enumerate(known.base_class(kind.name) for kind in classes)
    return {label: _RULES[base] for label, base in bases if base in _RULES}


def related_keys(flows: Flows, labels: Array, classes: Sequence[IncidentClass]) -> dict[int, Array]:
    """Return, for each label among these flagged flows, the keys that related flows would have."""
    return {
        label: np.unique(key_hashes(flows.compress(labels == label), rule.key))
        for label, rule in _rules_by_label(classes).items()
        if label in labels
    }


def find_related(
    chunks: Sequence[ChunkVerdicts], classes: Sequence[IncidentClass], workers: Workers
) -> list[Array]:
    """Return, for each chunk, unscored verdicts on its related flows."""
    rules = _rules_by_label(classes)
    searches = {label: _Search(rule) for label, rule in rules.items()}
    for by_label in workers.map(partial(_candidates, rules), _tasks(chunks, rules)):
        for label, candidates in by_label.items():
            searches[label].add(candidates)
    found = {label: search.finish() for label, search in searches.items()}
    return [
        concat_rows([make_verdicts(part.chunk.rows_at(found[n]), n) for n in found], VERDICT)
        for part in chunks
    ]


def _tasks(
    chunks: Sequence[ChunkVerdicts], rules: dict[int, _Rule]
) -> Iterator[tuple[ChunkVerdicts, dict[int, Array]]]:
    """Yield each chunk that is within reach of flagged flows, with their keys by label."""
    timeline = Timeline([part.chunk for part in chunks])
    for current in chunks:
        keys = {}
        for label, rule in rules.items():
            near = chunks[timeline.around(current.chunk, 0, rule.max_reach_us)]
            if parts := [c.related_keys[label] for c in near if label in c.related_keys]:
                keys[label] = np.unique(np.concatenate(parts))
        if keys:
            yield current, keys


def _candidates(
    rules: dict[int, _Rule], task: tuple[ChunkVerdicts, dict[int, Array]]
) -> dict[int, Array]:
    current, keys_by_label = task
    flows, verdicts, found = current.chunk.flows.view(), current.flagged.read(), {}
    labels = np.full(len(flows), -1, np.int32)
    labels[verdicts["row"]] = verdicts["label"]
    for label, keys in keys_by_label.items():
        hashes = key_hashes(flows, rules[label].key)
        rows = np.flatnonzero(np.isin(hashes, keys))
        rows = rows[rules[label].could_belong(flows.take(rows)) | (labels[rows] == label)]
        found[label] = part = np.empty(len(rows), _CANDIDATE)
        part["start_us"], part["index"] = flows["start_us"][rows], current.chunk.first + rows
        part["key"], part["is_flagged"] = hashes[rows], labels[rows] == label
    return found


class _Search:
    """Takes candidates in order of time, and holds only those that are still within reach."""

    def __init__(self, rule: _Rule) -> None:
        self._rule = rule
        self._parts, self._new = [np.empty(0, _CANDIDATE)], 0
        self._found = [np.empty(0, np.int64)]

    def add(self, candidates: Array) -> None:
        self._parts.append(candidates)
        self._new += len(candidates)
        if self._new * _KEPT_PER_NEW > len(self._parts[0]):
            self._search()

    def finish(self) -> Array:
        """Return the row indices of the related flows, in order."""
        if self._new:
            self._search()
        return np.unique(np.concatenate(self._found))

    def _search(self) -> None:
        candidates, self._parts = concat_rows(self._parts, _CANDIDATE), []
        if candidates["is_flagged"].any():
            self._found.append(_leading_up(candidates, self._rule))
        starts_us = candidates["start_us"]
        oldest = np.searchsorted(starts_us, starts_us[-1] - self._rule.max_reach_us)
        self._parts, self._new = [candidates[oldest:].copy()], 0


def _leading_up(candidates: Array, rule: _Rule) -> Array:
    """Return the row indices of the unflagged candidates within reach of a later flagged one."""
    groups = group_ids(candidates["key"], candidates["key"])
    rows = np.argsort(groups, kind="stable")
    times, is_flagged = candidates["start_us"][rows], candidates["is_flagged"][rows]
    groups = groups[rows]

    # Each flagged flow covers the flows with its key from some earlier time up to its own.
    ends = np.flatnonzero(is_flagged)
    ends = ends[ends >= _PACE_FLOWS]
    taken_us = times[ends] - times[ends - _PACE_FLOWS]
    has_pace = (groups[ends] == groups[ends - _PACE_FLOWS]) & (taken_us < rule.max_reach_us)
    ends, pace_us = ends[has_pace], taken_us[has_pace] // _PACE_FLOWS
    reach_us = (pace_us * rule.reach_flows).clip(_MIN_REACH_US, rule.max_reach_us)

    # Complex numbers sort by their real part first, which makes this a search within each key.
    elapsed = times - times.min()
    places, size = groups + 1j * elapsed, len(rows) + 1
    starts, stops = (places.searchsorted(places[ends] - 1j * us, "right") for us in (reach_us, 0))
    covers = np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)
    return np.asarray(candidates["index"][rows[(np.cumsum(covers)[:-1] > 0) & ~is_flagged]])
