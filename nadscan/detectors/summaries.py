"""Summarise traffic as a bounded sample of each entity's flows.

For each hour, a summary has an entity's first flows in each of the conversations with the lowest
hashes. That choice does not depend on how the flows were split, so the summaries of chunks, live
rounds and earlier scans merge into that of the whole. A new sign needs no new counter.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import as_records, by_column, with_columns
from nadscan.core.flow import (
    FLOW,
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    concat_rows,
    if_unknown,
    is_sampled,
    opaque,
    swap_sides,
)
from nadscan.core.hashes import combine_hashes, scrambled
from nadscan.detectors.base import Context, FlowBatch
from nadscan.detectors.classes import base_class
from nadscan.detectors.signs import Sign
from nadscan.engine.grouping import first_rows, group_ids, ranks_in_groups
from nadscan.features.groups import Groups, Sample
from nadscan.features.keys import Key, key_hashes
from nadscan.features.predicates import is_session
from nadscan.features.window import UNKNOWN
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.zones import zones_of

MAX_CONVERSATIONS, MAX_FLOWS = 5000, 1000  # In an hour: of an entity, and of a conversation.
MAX_KEPT = 250_000  # Rows of one summary, for a later round or scan.
NO_LABEL = -1

# State files store the columns under these names.
ROW = np.dtype(
    [
        ("flow", FLOW),
        ("index", "i8"),
        ("peers", "u2"),  # How many hosts the source had contacted in the last 15 minutes.
        # The flow model's score in per cent, if it flagged the flow as such an attack.
        ("scan_score", "u1"),
        ("guessing_score", "u1"),
        ("flood_score", "u1"),
        ("outcome", "i1"),  # The value of `unanswered`.
        ("weight", "u1"),  # N if only one such conversation in N is taken.
        ("is_turned", "?"),  # The sides are swapped, as the flow also tells of its destination.
        # Each scan works the rest out anew.
        ("points", "f4"),
        ("label", "i1"),
        ("reviewed", "i1"),  # In a review: which of its classes the row had.
        ("reported", "i1"),  # The label under which the scan has found the flow before.
        ("stands_for", "?", 2),  # What was left out of its conversation, and of its entity.
    ],
    align=True,
)
WORKING_COLUMNS = ("points", "label", "reviewed", "reported", "stands_for")
SCORE_COLUMNS = {
    **dict.fromkeys(("port-scan", "host-sweep"), "scan_score"),
    **dict.fromkeys(("flood", "reflection"), "flood_score"),
    "password-guessing": "guessing_score",
}


class Assessment(NamedTuple):
    """The signs of some entities. All arrays have a value for each flow of their sample."""

    scorer: str
    entities: Groups  # The flows in `among` belong to the incident, if there is one.
    signs: Iterable[Sign]
    kinds: Sequence[IncidentClass]
    choice: Array | int = 0  # Which of the kinds an entity would be.
    evidence: Callable[[Array], str] | None = None  # What to add to it, given an entity's rows.
    min_points: Array | float = 0  # A review may also want to know of entities that fall short.
    keeps_points: bool = False  # Flows that it takes from another class keep their points.


Assessor = Callable[[Sample], Iterator[Assessment]]


@dataclass(frozen=True, kw_only=True)
class Summary:
    name: str  # State files store it under this.
    # These take the columns of flows and of `ROW`, and give each flow its weight, or else zero.
    select: Callable[[Flows], Array]
    select_turned: Callable[[Flows], Mask] | None = None
    entity: Callable[[Flows], Array]  # Hashes.
    conversation: Key
    partition: Callable[[Flows], Array]  # Flows that a sign compares must share this hash.
    assessors: Sequence[Assessor]
    # Each adds to the points of what was found as some classes, across all partitions.
    reviews: Sequence[tuple[Sequence[IncidentClass], Assessor]] = ()

    def rows_of(self, columns: Flows) -> Array:
        """Return the rows of the selected flows, which must have the columns of `columns_of`."""
        parts = []
        for is_turned, select in enumerate(filter(None, (self.select, self.select_turned))):
            weights = select(columns) * ~is_sampled(columns)
            own = as_records(columns.take(chosen := np.flatnonzero(weights)))
            if is_turned:
                swap_sides(own, np.ones(len(own), np.bool_))
                own["state"][(own["state"] == State.OTH) & (own["dst_packets"] > 0)] = State.RSTRH
            parts.append(rows := np.zeros(len(chosen), ROW))
            opaque(rows["flow"])[:] = opaque(own)
            rows["weight"], rows["is_turned"] = weights[chosen], is_turned
            rows["reported"] = NO_LABEL
            for name in ("index", "peers", "outcome", *SCORE_COLUMNS.values()):
                rows[name] = columns[name][chosen]
        return concat_rows(parts, ROW) if any(map(len, parts[1:])) else parts[0]

    def hours(self, rows: Array) -> Array:
        """Hash each row's entity and hour. Guesses count apart, or a scan would crowd them out."""
        flows = by_column(rows["flow"])
        hours = 2 * (flows["start_us"] // (3600 * SECOND_US)) + (rows["guessing_score"] > 0)
        return combine_hashes(self.entity(flows), hours)

    def strata(self, rows: Array) -> tuple[Array, Array]:
        """Hash the flows that went alike in one hour: of a conversation, and of an entity.

        A session is then not lost among a thousand guesses.
        """
        ways = rows["outcome"] + 3 * is_session(rows["flow"]) + 6 * rows["is_turned"]
        ways += 12 * (rows["flood_score"] > 0)
        entities = combine_hashes(self.hours(rows), 256 * ways + rows["flow"]["protocol"])
        return combine_hashes(entities, key_hashes(rows["flow"], self.conversation)), entities

    def is_within_limits(self, rows: Array) -> Mask:
        """Mark the rows that stay in the summary. They must be in order of time."""
        found, ids = np.ones(len(rows), np.bool_), group_ids(self.hours(rows))
        if not len(busy := np.flatnonzero(np.bincount(ids)[ids] > MAX_FLOWS)):
            return found
        ids, flows = ids[busy], by_column(rows["flow"]).take(busy)
        hashes = scrambled(key_hashes(flows, self.conversation))
        conversations = group_ids(ids, hashes)
        firsts = first_rows(conversations)
        order, ranks = hashes[firsts].argsort(), np.empty(len(firsts), np.int64)
        ranks[order] = ranks_in_groups(ids[firsts[order]])
        found[busy] = ranks[conversations] < MAX_CONVERSATIONS
        if len(long := np.flatnonzero(np.bincount(conversations)[conversations] > MAX_FLOWS)):
            found[busy[long]] &= ranks_in_groups(self.strata(rows.take(busy[long]))[0]) < MAX_FLOWS
        return found

    def worth_keeping(self, rows: Array, context: Context) -> Array:
        """When there are too many rows, the oldest give way, and those of small entities sooner.

        So do a conversation's flows beyond its latest 16, and an entity's beyond 2,000.
        """
        if (is_old := rows["flow"]["start_us"] <= context.reached_us - context.kept_us).any():
            rows = rows.compress(~is_old)
        if len(rows) <= MAX_KEPT:
            return rows
        flows = (rows := rows.take(np.argsort(-rows["flow"]["start_us"], stable=True)))["flow"]
        # A few rows with a wrong date must not make all others old.
        ages = (flows["start_us"][len(rows) // 100] - flows["start_us"]).clip(SECOND_US) * 1.0
        entities = group_ids(self.entity(flows))
        ages /= np.bincount(entities).clip(max=32)[entities]
        ages *= (ranks_in_groups(key_hashes(flows, self.conversation)) / 16).clip(1)
        ages *= (ranks_in_groups(entities) / 2000).clip(1)
        return rows.take(np.argsort(ages, stable=True)[: MAX_KEPT * 4 // 5])


def columns_of(batch: FlowBatch, context: Context) -> Flows:
    """Return the flows with their zones, and with what the flow model and its windows add."""
    known = zones_of(batch.columns, context.site.home) | {
        "index": batch.indices,
        "outcome": if_unknown(batch.column("unanswered"), UNKNOWN).astype(np.int8),
        "peers": batch.column("peers_900s_distinct").clip(max=65535),
        "ports": batch.column("ports_3600s_distinct"),  # Only to select flows.
    }
    names = np.array([SCORE_COLUMNS.get(base_class(name).name, "") for name in batch.classes])
    scores = (100 * batch.scores).round().astype(np.uint8)
    known |= {one: scores * (names == one)[batch.predicted] for one in set(SCORE_COLUMNS.values())}
    return with_columns(batch.columns, known)
