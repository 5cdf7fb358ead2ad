"""Keep the features of the few flows that may top an incident, to say why they were flagged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nadscan.core.flow import Array, Mask
from nadscan.core.table import Table, concat_tables
from nadscan.engine.store import IN_MEMORY, Store, StoredObject
from nadscan.features.keys import Keys, group_ids
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident
from nadscan.model.explain import reasons_for
from nadscan.model.model import Model


@dataclass(frozen=True)
class TopFeatures:
    span: range  # Of the row indices.
    stored: StoredObject[tuple[Array, Table]]  # Row indices, and the features of those flows.


def possible_top_flows(found: Findings, classes: Sequence[IncidentClass], may_go: Mask) -> Array:
    """The `indices` of those that could have their incident's highest score.

    `may_go` marks the findings that may yet be withdrawn, and so must not outrank the others.
    """
    tops = []
    for label in np.unique(found.labels):
        kind, is_own = classes[label], found.labels == label
        if kind.is_fallback:  # Another class may yet claim any of them.
            tops.append(found.indices[is_own])
            continue
        is_own &= found.entries == NO_ENTRY
        own = found.filter(is_own)
        # Two incidents with one key are too far apart to share a period as long as the gap.
        periods = 2 * (own.flows["start_us"] // kind.max_gap_us) + may_go[is_own]
        groups = group_ids(Keys(own.flows)[kind.group_by], periods)
        order = np.lexsort([-own.indices, -own.scores, groups])
        tops.append(own.indices[order][np.diff(groups[order], prepend=-1) > 0])
    return np.concatenate(tops)


def keep(indices: Array, features: Table, store: Store) -> TopFeatures:
    span = range(indices.min(), indices.max() + 1) if len(indices) else range(0)
    return TopFeatures(span, store.put_object((indices, features)))


def prune(parts: Sequence[TopFeatures], indices: Array) -> tuple[TopFeatures, ...]:
    kept = _select(parts, indices)
    return (keep(*kept, IN_MEMORY),) if kept else ()


def explain(
    model: Model, parts: Sequence[TopFeatures], incidents: Sequence[Incident]
) -> list[Incident]:
    if not (kept := _select(parts, np.array([one.top_index for one in incidents], np.int64))):
        return list(incidents)
    indices, features = kept
    reasons = reasons_for(model.fit_for(features), features)
    by_index = dict(zip(indices.tolist(), reasons, strict=True))
    return [replace(one, reasons=by_index.get(one.top_index, ())) for one in incidents]


def _select(parts: Sequence[TopFeatures], wanted: Array) -> tuple[Array, Table] | None:
    wanted, indices, tables = np.sort(wanted), [], []
    for part in parts:
        if len(near := wanted[slice(*wanted.searchsorted([part.span.start, part.span.stop]))]):
            own, features = part.stored.read()
            is_wanted = np.isin(own, near)
            indices.append(own[is_wanted])
            tables.append(features[is_wanted])
    return (np.concatenate(indices), concat_tables(tables)) if tables else None
