"""Find the first flows of an attack, which the model did not flag.

Its features look only backwards in time, so they cannot show an attack that has just begun. A
second pass over the chunks near flagged flows collects these.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, concat_rows, is_icmp, packets_sent
from nadscan.core.protocols import UDP
from nadscan.detectors import classes as known
from nadscan.detectors.classifier.verdicts import VERDICT, ChunkVerdicts, make_verdicts
from nadscan.engine.grouping import group_ids
from nadscan.engine.workers import Workers
from nadscan.features import window
from nadscan.features.keys import CONVERSATION, Key, key_hashes
from nadscan.features.predicates import (
    MIN_AMPLIFIED_BYTES,
    is_amplified,
    is_short_login,
    is_unsolicited,
    unanswered,
)
from nadscan.incidents.classes import IncidentClass
from nadscan.inputs.timeline import Timeline

_MARK = np.dtype([("key", "i8"), ("start_us", "i8")])


class _Rule(NamedTuple):
    key: Key  # What an attack's flows share.
    could_belong: Callable[[Flows], Mask]
    reach_us: int  # How long before a flagged flow.


def _is_unserved(flows: Flows) -> Mask:
    """The flows that a flood's victim served are those of its real clients."""
    return np.asarray(((unanswered(flows) != window.NO) | is_icmp(flows)) & ~is_unsolicited(flows))


def _is_reflected(flows: Flows) -> Mask:
    """Exporters give port 0 to the later fragments of large replies."""
    is_fragment = (flows["protocol"] == UDP) & (flows["src_port"] == 0)
    is_fragment &= flows["src_bytes"] >= MIN_AMPLIFIED_BYTES * packets_sent(flows)
    return np.asarray(is_amplified(flows) | is_fragment)


_RULES = {
    known.FLOOD: _Rule(("protocol", "dst"), _is_unserved, 30 * SECOND_US),
    known.REFLECTION: _Rule(("protocol", "receiver"), _is_reflected, 30 * SECOND_US),
    # Only for a user's label, as the class itself is judged by its signs.
    known.PASSWORD_GUESSING: _Rule(CONVERSATION, is_short_login, 3600 * SECOND_US),
}


def marks_of(flows: Flows, labels: Array, classes: Sequence[IncidentClass]) -> dict[int, Array]:
    """By label, return the first and last time of each key in each stretch as long as the reach."""
    found = {}
    for label in np.unique(labels).tolist():
        if rule := _RULES.get(known.base_class(classes[label].name)):
            own = flows.compress(labels == label)
            marks = np.rec.fromarrays([key_hashes(own, rule.key), own["start_us"]], _MARK)
            ids = group_ids(marks["key"], marks["start_us"] // rule.reach_us)
            firsts, lasts = (np.unique(way, return_index=True)[1] for way in (ids, ids[::-1]))
            found[label] = marks.take(np.append(firsts, len(ids) - 1 - lasts))
    return found


def find_related(
    chunks: Sequence[ChunkVerdicts], classes: Sequence[IncidentClass], workers: Workers
) -> list[Array]:
    """Return, for each chunk, verdicts on the flows within reach of a flagged one."""
    timeline = Timeline([part.chunk for part in chunks])
    found: list[list[Array]] = [[] for _ in chunks]
    for label in {label for part in chunks for label in part.marks}:
        rule, tasks = _RULES[known.base_class(classes[label].name)], {}
        for number, part in enumerate(chunks):
            near = chunks[timeline.around(part.chunk, 0, rule.reach_us)]
            if marks := [other.marks[label] for other in near if label in other.marks]:
                tasks[number] = part, concat_rows(marks, _MARK)
        results = workers.map(partial(_leading_up, rule, label), tasks.values())
        for number, verdicts in zip(tasks, results, strict=True):
            found[number].append(verdicts)
    return [concat_rows(parts, VERDICT) for parts in found]


def _leading_up(rule: _Rule, label: int, task: tuple[ChunkVerdicts, Array]) -> Array:
    (part, marks), flows = task, task[0].chunk.flows.view()
    keys, hashes = np.unique(marks["key"]), key_hashes(flows, rule.key)
    is_near = np.isin(hashes, keys)
    flagged = part.flagged.read()
    is_near[flagged["row"][flagged["label"] == label]] = False
    rows = np.flatnonzero(is_near)
    rows = rows[rule.could_belong(flows.take(rows))]
    # Complex numbers sort by their real part first, which makes this a search within each key.
    first_us = part.chunk.first_us
    places = np.sort(keys.searchsorted(marks["key"]) + 1j * (marks["start_us"] - first_us))
    own = keys.searchsorted(hashes[rows]) + 1j * (flows["start_us"][rows] - first_us)
    ends = places.searchsorted(own + 1j * rule.reach_us, "right")
    rows, scores = rows[places.searchsorted(own) < ends], np.zeros(len(flows))
    # The model may take a reflection's start for a flood. Those flows keep their scores.
    scores[flagged["row"]] = flagged["score"]
    return make_verdicts(rows, label, scores[rows])
