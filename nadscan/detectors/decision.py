"""Add up the signs of each host or server in a summary, and give each flow its class."""

from collections.abc import Sequence

import numpy as np

from nadscan.core.columns import as_records
from nadscan.core.flow import Array, Mask
from nadscan.core.names import domain_ids
from nadscan.detectors.signs import Note, NoteKey, Weighed
from nadscan.detectors.summaries import NO_LABEL, Assessment, Assessor
from nadscan.engine.grouping import rows_by_group
from nadscan.features.groups import Sample
from nadscan.features.keys import key_hashes
from nadscan.incidents.classes import IncidentClass


def weigh(assessment: Assessment) -> tuple[Array, Weighed]:
    """Return the first flow of each entity, and the table of their signs."""
    firsts = np.flatnonzero(assessment.entities.firsts())
    signs = [sign._replace(values=np.asarray(sign.values)[firsts]) for sign in assessment.signs]
    return firsts, Weighed.of(assessment.scorer, signs)


def decide(
    rows: Array, assessors: Sequence[Assessor], classes: Sequence[IncidentClass], which: Mask
) -> list[tuple[NoteKey, Note]]:
    """Add to these rows' points, and set their labels. The most specific class wins a flow."""
    sample, notes, before = Sample.of(rows).where(which), [], rows["points"].copy()
    ranks = np.array([*(kind.precedence for kind in classes), -np.inf])
    rows["label"][which] = NO_LABEL
    for one in (one for assess in assessors for one in assess(sample)) if which.any() else ():
        if not one.entities.among.any():
            continue
        (firsts, weighed), (own, ids, among, _) = weigh(one), one.entities
        entities = np.zeros(len(ids), int)
        entities[ids[firsts]] = np.arange(len(firsts))
        points = weighed.points[entities[ids]] + before[own.places]
        choices = np.broadcast_to(one.choice, len(ids)).astype(int)
        labels = np.array([classes.index(kind) for kind in one.kinds])[choices]
        # What falls short is kept only for a review, and so gives way to any stronger claim.
        is_taken, held = own["label"] != NO_LABEL, own["points"]
        rank, held_rank = ranks[labels], ranks[own["label"]]
        goes_by_rank = (points >= 0) & (held >= 0) & (rank != held_rank)
        is_better = np.where(goes_by_rank, rank > held_rank, points > held)
        members = np.flatnonzero(among & (points >= one.min_points) & (is_better | ~is_taken))
        points = np.where(is_taken & one.keeps_points, np.maximum(points, held), points)
        for column, values in (("label", labels), ("points", points)):
            rows[column][own.places[members]] = values[members]

        groups = [members[group] for group in rows_by_group(ids[members])]
        tops = as_records(own.flows.take([group[0] for group in groups]))
        tops["tenant"] = 0  # As in findings.
        if one.kinds[0].names_domains:
            tops["name"] = domain_ids(tops)
        keys = [key_hashes(tops, kind.group_by).tolist() for kind in one.kinds]
        for number, group in enumerate(groups):
            choice = choices[group[0]]
            first_us, last_us = own.flows["start_us"][group[[0, -1]]].tolist()
            reasons = weighed.reasons(entities[ids[group[0]]])
            evidence = one.evidence(group) if one.evidence else ""
            note = Note(points[group[0]], first_us, last_us, reasons, evidence)
            key = one.kinds[choice], keys[choice][number]
            notes.append((own.places[group], labels[group[0]], (key, note)))
    # An entity that has lost all its flows to another class explains nothing.
    return [note for places, label, note in notes if (rows["label"][places] == label).any()]
