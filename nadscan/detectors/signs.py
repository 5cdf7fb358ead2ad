"""Add up an entity's signs to a score, and say why it was found. Every detector decides this way.

`scorers.toml`, among the bundled models, has the points of each sign. A point doubles the odds of
an attack, and an entity is reported from zero points, which is a score of 0.5.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nadscan.core.flow import Array, concat_flows
from nadscan.detectors.base import Context
from nadscan.features.keys import key_hashes
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import Incident, Reason
from nadscan.model.bundled import bundled_folder

_MAX_REASONS, _MAX_LIVE_NOTES = 4, 10_000


class Sign(NamedTuple):
    """One measurement that speaks for a class, or against it."""

    name: str
    values: Array | float  # NaN is unknown, and counts neither way.
    text: str  # What an analyst would say, as a format string for the value.

    def reason(self, value: float, weight: float) -> Reason:
        """A text may hold {only}, which reads "only" where the sign speaks against the class."""
        but, only = ("but ", "only ") if weight < 0 else ("", "")
        return Reason(self.name, value, weight, but + self.text.format(value, only=only))


@cache
def scorers() -> dict[str, dict[str, Any]]:
    """A table may include the signs of another."""
    tables = tomllib.loads((bundled_folder() / "scorers.toml").read_text("utf-8"))
    factors = tomllib.loads((bundled_folder() / "fitted.toml").read_text("utf-8"))
    for name, own in factors.items():
        tables[name] |= {sign: _scaled(tables[name][sign], by) for sign, by in own.items()}
    return {name: tables.get(own.get("include"), {}) | own for name, own in tables.items()}


def _scaled(curve: Any, factor: float) -> Any:
    return [[at, p * factor] for at, p in curve] if isinstance(curve, list) else curve * factor


class Weighed(NamedTuple):
    """Each array has a row for each entity, and a column for each sign."""

    signs: Sequence[Sign]
    values: Array
    weights: Array
    points: Array

    @classmethod
    def of(cls, scorer: str, signs: Sequence[Sign]) -> "Weighed":
        table = scorers()[scorer]
        values = np.column_stack([sign.values for sign in signs]).astype(float)
        weights = np.empty_like(values)
        for column, sign in enumerate(signs):
            curve = table[sign.name]
            if not isinstance(curve, list):  # The points of a fact, or of a share of the flows.
                curve = [[0.3, 0], [0.7, curve]]
            at, points = np.transpose(curve)
            weights[:, column] = np.interp(np.log1p(values[:, column]), np.log1p(at), points)
        weights = np.nan_to_num(weights)
        return cls(signs, values, weights, table.get("prior", 0) + weights.sum(axis=1))

    def reasons(self, row: int) -> tuple[Reason, ...]:
        """Return the signs that weigh most for an entity, and the one that weighs most against."""
        columns = self.signs, self.values[row].tolist(), self.weights[row].tolist()
        order = sorted(zip(*columns, strict=True), key=lambda one: -one[2])
        chosen = [one for one in order[:_MAX_REASONS] if one[2] >= 0.5]
        chosen += order[-1:] * (order[-1][2] <= -1)
        return tuple(sign.reason(value, weight) for sign, value, weight in chosen)


def score_of(points: Array) -> Array:
    """Finer differences than a hundredth are noise."""
    return np.asarray((1 / (1 + np.exp2(-points))).round(2).clip(max=0.99))


class Note(NamedTuple):
    """Why one entity was found."""

    points: float
    first_us: int
    last_us: int
    reasons: tuple[Reason, ...]
    evidence: str = ""  # It is appended to the class's own.
    is_review: bool = False


NoteKey = tuple[IncidentClass, int]  # With the hash of the class's key.
Notes = Mapping[NoteKey, Sequence[Note]]


def updated(old: Notes, new: Sequence[tuple[NoteKey, Note]], context: Context) -> Notes:
    added, since_us = dict[NoteKey, list[Note]](), context.reached_us - context.kept_us
    for key, note in new:
        added.setdefault(key, []).append(note)
    kept = [(k, own) for k, own in old.items() if k not in added and own[-1].last_us > since_us]
    return dict([*kept[-_MAX_LIVE_NOTES:], *added.items()])


def with_notes(incidents: Sequence[Incident], notes: Notes) -> list[Incident]:
    """Explain each incident by the entity with the most points at its time."""
    tops = concat_flows([one.activity.top_flows[:1] for one in incidents])
    hashes = {kind: key_hashes(tops, kind.group_by).tolist() for kind in {k for k, _ in notes}}

    def explained(number: int, one: Incident) -> Incident:
        found = [
            (kind == one.kind, note)
            for kind in hashes
            if kind.name == one.class_name
            for note in notes.get((kind, hashes[kind][number]), ())
            if note.first_us <= one.activity.last_us and one.activity.first_us <= note.last_us
        ]
        if not (first := [pair for pair in found if not pair[1].is_review]):
            return one
        note, reviews = max(first)[1], [pair for pair in found if pair[1].is_review]
        if reviews:
            both = note.reasons + max(reviews)[1].reasons
            note = note._replace(reasons=tuple(sorted(both, key=lambda reason: -reason.weight)))
        evidence = ", ".join(filter(None, (one.evidence, note.evidence)))
        reasons = (one.reasons + note.reasons) if one.kind.gives_leads else one.reasons
        return replace(one, evidence=evidence, reasons=reasons or note.reasons)

    return list(map(explained, range(len(incidents)), incidents))
