"""Keep the features of each incident's possible top flows, to explain why they were flagged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nadscan.core.flow import Array, Mask
from nadscan.core.table import Table, concat_tables
from nadscan.engine.grouping import group_ids
from nadscan.engine.store import IN_MEMORY, Store, StoredObject
from nadscan.features.descriptions import describe_feature, is_no_reason
from nadscan.features.keys import Keys
from nadscan.incidents.allowlist import NO_ENTRY
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings
from nadscan.incidents.incident import Incident, Reason
from nadscan.model.explain import top_contributions
from nadscan.model.model import Model


@dataclass(frozen=True)
class TopFeatures:
    span: range  # From the lowest row index to the highest.
    stored: StoredObject[tuple[Array, Table]]  # Row indices, and the features of those flows.


def possible_top_flows(found: Findings, classes: Sequence[IncidentClass], tentative: Mask) -> Array:
    """Return the `indices` of the findings that could have their incident's highest score.

    The `tentative` findings may yet be withdrawn, and so must not outrank the others.
    """
    tops = []
    for label in np.unique(found.labels):
        kind, in_class = classes[label], found.labels == label
        if kind.precedence < 0:  # Another class may yet claim any of them.
            tops.append(found.indices[in_class])
            continue
        in_class &= found.entries == NO_ENTRY
        of_class = found.filter(in_class)
        # Two incidents with one key are too far apart to share a period as long as the gap.
        periods = 2 * (of_class.flows["start_us"] // kind.max_gap_us) + tentative[in_class]
        groups = group_ids(Keys(of_class.flows)[kind.group_by], periods)
        order = np.lexsort([-of_class.indices, -of_class.scores, groups])
        tops.append(of_class.indices[order][np.diff(groups[order], prepend=-1) > 0])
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
    if not (kept := _select(parts, np.array([i.top_index for i in incidents], np.int64))):
        return list(incidents)
    indices, features = kept
    fit, by_index = model.fit_for(features), {}
    rows = [dict(zip(fit.features, row.tolist(), strict=True)) for row in fit.columns(features).T]
    tops = top_contributions(fit, features, lambda row, name: is_no_reason(name, rows[row]))
    for index, row, top in zip(indices.tolist(), rows, tops, strict=True):
        by_index[index] = tuple(Reason(*one, describe_feature(one.feature, row)) for one in top)
    return [replace(i, reasons=by_index.get(i.top_index, ())) for i in incidents]


def _select(parts: Sequence[TopFeatures], wanted: Array) -> tuple[Array, Table] | None:
    wanted, indices, tables = np.sort(wanted), [], []
    for part in parts:
        if len(near := wanted[slice(*wanted.searchsorted([part.span.start, part.span.stop]))]):
            stored_indices, features = part.stored.read()
            is_wanted = np.isin(stored_indices, near)
            indices.append(stored_indices[is_wanted])
            tables.append(features[is_wanted])
    return (np.concatenate(indices), concat_tables(tables)) if tables else None
