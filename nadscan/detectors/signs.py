"""Add up an entity's signs to a score. Every detector decides this way.

A point doubles the odds of an attack. An entity is reported from zero points, a score of 0.5.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array, concat_flows
from nadscan.features.keys import key_hashes
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import Incident, Reason

_MAX_REASONS, _MAX_LIVE_NOTES = 4, 10_000


class Sign(NamedTuple):
    """One measurement that speaks for a class or, with a negative weight, against it."""

    name: str
    values: Array | float  # For each entity. NaN is unknown, and counts neither way.
    # It counts nothing at the first value and in full at the second, and is graded in between.
    scale: tuple[float, float]
    weight: float
    text: str  # What an analyst would say, as a format string for the value.

    @property
    def strength(self) -> Array:
        """From 0 to 1. The scale is logarithmic, as counts and rates span orders of magnitude."""
        start, end = np.log1p(self.scale)
        return np.asarray(np.nan_to_num((np.log1p(self.values) - start) / (end - start)).clip(0, 1))

    def at(self, rows: Array) -> "Sign":
        return self._replace(values=np.asarray(self.values)[rows].astype(float))


YES_OR_NO, MOSTLY = (0, 1), (0.3, 0.7)  # The scales of a plain fact, and of a share of the flows.


def points_of(prior: Array | float, signs: Sequence[Sign]) -> Array:
    return np.asarray(prior + sum(sign.weight * sign.strength for sign in signs))


def score_of(points: Array) -> Array:
    """Finer differences than a hundredth are noise."""
    return np.asarray((1 / (1 + np.exp2(-points))).round(2).clip(max=0.99))


def reasons_of(signs: Sequence[Sign]) -> list[tuple[Reason, ...]]:
    """Give each entity the signs that weigh most for it, and the one that weighs most against."""
    weights = np.column_stack([sign.weight * sign.strength for sign in signs])
    values, found = np.column_stack([sign.values for sign in signs]).astype(float).tolist(), []
    for own_values, own, order in zip(
        values, weights.tolist(), (-weights).argsort(stable=True), strict=True
    ):
        chosen = [n for n in order[:_MAX_REASONS] if own[n] > 0] + [order[-1]] * (
            own[order[-1]] <= -1
        )
        found.append(tuple(_reason(signs[n], own_values[n], own[n]) for n in chosen))
    return found


def _reason(sign: Sign, value: float, weight: float) -> Reason:
    return Reason(sign.name, value, weight, "but " * (weight < 0) + sign.text.format(value))


class Note(NamedTuple):
    """Why one entity was found."""

    points: float
    first_us: int
    last_us: int
    reasons: tuple[Reason, ...]
    evidence: str = ""  # It is appended to the class's own.


Notes = Mapping[tuple[IncidentClass, int], Sequence[Note]]  # By class, and the hash of its key.


def updated(old: Notes, new: Notes, is_live: bool) -> Notes:
    items = [*(item for item in old.items() if item[0] not in new), *new.items()]
    return dict(items[-_MAX_LIVE_NOTES:] if is_live else items)


def with_notes(incidents: Sequence[Incident], notes: Notes) -> list[Incident]:
    """Explain each incident by the entity with the most points at its time."""
    tops = concat_flows([one.activity.top_flows[:1] for one in incidents])
    hashes = {
        kind: key_hashes(tops, kind.group_by).tolist() for kind in {kind for kind, _ in notes}
    }

    def explained(number: int, one: Incident) -> Incident:
        first_us, last_us = one.activity.first_us, one.activity.last_us
        found = [
            (kind == one.kind, note)
            for kind in hashes
            if kind.name == one.class_name
            for note in notes.get((kind, hashes[kind][number]), ())
            if note.first_us <= last_us and first_us <= note.last_us
        ]
        if not found:
            return one
        note = max(found)[1]
        evidence = ", ".join(filter(None, (one.evidence, note.evidence)))
        return replace(one, evidence=evidence, reasons=one.reasons + note.reasons)

    return list(map(explained, range(len(incidents)), incidents))
