"""Summarise traffic as a bounded sample of each entity's flows.

For each hour, a summary has an entity's first flows in each of the conversations with the lowest
hashes. That choice does not depend on how the flows were split, so the summaries of chunks, live
rounds and earlier scans merge into that of the whole. A new sign needs no new counter.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import (
    FLOW,
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    Zone,
    concat_rows,
    is_sampled,
    swap_sides,
)
from nadscan.core.hashes import combine_hashes
from nadscan.detectors.base import Context, FlowBatch
from nadscan.detectors.classes import base_class
from nadscan.detectors.groups import Assessment, Sample
from nadscan.features.keys import Key, by_column, group_ids, key_hashes, ranks_in_groups
from nadscan.features.predicates import is_session, unanswered
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.zones import locate

MAX_CONVERSATIONS, MAX_FLOWS = 5000, 1000  # In an hour: of an entity, and of a conversation.
MAX_KEPT, MAX_KEPT_EACH = 200_000, 20_000  # For a later round or scan: in all, and of an entity.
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
        ("is_turned", "?"),  # The sides are swapped, as the flow also tells of its destination.
        ("outcome", "i1"),  # The value of `unanswered`.
        # Each scan works the rest out anew.
        ("reported", "i1"),  # The label under which it has found the flow.
        ("label", "i1"),
        # Its verdict also holds for what was left out of its conversation, or of its entity.
        ("speaks_for_conversation", "?"),
        ("speaks_for_entity", "?"),
        ("points", "f4"),
    ],
    align=True,
)
WORKING_COLUMNS = ("reported", "label", "speaks_for_conversation", "speaks_for_entity", "points")
SCORE_COLUMNS = {
    **dict.fromkeys(("port-scan", "host-sweep"), "scan_score"),
    **dict.fromkeys(("flood", "reflection"), "flood_score"),
    "password-guessing": "guessing_score",
}
_HOUR_US = 3600 * SECOND_US

Assessor = Callable[[Sample], Iterator[Assessment]]


@dataclass(frozen=True, kw_only=True)
class Summary:
    name: str  # State files store it under this.
    # Takes flows by column, with those of `ROW` too, and must judge each flow by itself.
    select: Callable[[Flows], Mask]
    select_turned: Callable[[Flows], Mask] | None = None
    takes_outsiders: bool = True
    entity: Callable[[Flows], Array]  # Hashes.
    conversation: Key
    partition: Callable[[Flows], Array]  # Flows that a sign compares must share this hash.
    assessors: Sequence[Assessor]
    # This assesses again what was found as one class, across all partitions.
    review: tuple[IncidentClass, Assessor] | None = None

    def rows_of(self, flows: Flows, known: dict[str, Array], context: Context) -> Array:
        """Return the rows for the selected flows. `known` has other columns of `ROW`."""
        columns = by_column(flows, {"outcome": unanswered}, known)
        selections, parts = filter(None, (self.select, self.select_turned)), []
        for is_turned, select in enumerate(selections):
            chosen = np.flatnonzero(select(columns) & ~is_sampled(columns))
            rows, own = np.zeros(len(chosen), ROW), flows.take(chosen)
            if is_turned:
                swap_sides(own, np.ones(len(own), np.bool_))
                own["state"][(own["state"] == State.OTH) & (own["dst_packets"] > 0)] = State.RSTRH
            rows["flow"], rows["is_turned"] = own, is_turned
            for name in (*known, "outcome"):
                rows[name] = columns[name][chosen]
            parts.append(rows)
        return self.located(concat_rows(parts, ROW), context)

    def located(self, rows: Array, context: Context) -> Array:
        """Prepare rows for this scan, whose home networks may differ from an earlier one's."""
        rows["reported"] = NO_LABEL
        locate(rows["flow"], context.site.home)
        is_outside = rows["flow"]["src_zone"] == Zone.OUTSIDE
        return rows if self.takes_outsiders else rows.compress(~is_outside)

    def hours(self, rows: Array) -> Array:
        """Hash each row's entity and hour."""
        return combine_hashes(self.entity(rows["flow"]), rows["flow"]["start_us"] // _HOUR_US)

    def conversations(self, rows: Array) -> Array:
        return key_hashes(rows["flow"], self.conversation)

    def alike(self, rows: Array, hashes: Array) -> Array:
        """Hash in how each flow went, so that a session is not lost among a thousand guesses."""
        ways = rows["outcome"] + 3 * is_session(rows["flow"]) + 6 * rows["is_turned"]
        return combine_hashes(hashes, ways * 256 + rows["flow"]["protocol"])

    def strata(self, rows: Array) -> tuple[Array, Array]:
        """Hash the like flows of each row's conversation in its hour, and those of its entity."""
        entities = self.alike(rows, self.hours(rows))
        return combine_hashes(entities, self.conversations(rows)), entities

    def is_within_limits(self, rows: Array) -> Mask:
        """Mark the rows that stay in the summary. They must be in order of time."""
        hours = self.hours(rows)
        found, ids = np.ones(len(rows), np.bool_), group_ids(hours, hours)
        if not len(busy := np.flatnonzero(np.bincount(ids)[ids] > MAX_FLOWS)):
            return found
        rows, ids = rows.take(busy), ids[busy]
        hashes = scrambled(self.conversations(rows))
        conversations = group_ids(ids, hashes)
        firsts = np.unique(conversations, return_index=True)[1]
        order, ranks = hashes[firsts].argsort(), np.empty(len(firsts), np.int64)
        ranks[order] = ranks_in_groups(ids[firsts[order]])
        is_early = ranks_in_groups(self.alike(rows, conversations.astype(np.int64))) < MAX_FLOWS
        found[busy] = is_early & (ranks[conversations] < MAX_CONVERSATIONS)
        return found

    def worth_keeping(self, rows: Array, context: Context) -> Array:
        """Keep the entities that were seen last, and first their latest flows to each target.

        An entity is kept longer each time that its flows double, up to 64, or if it was reported.
        Beyond 512 flows, the older ones give way sooner.
        """
        rows = rows.compress(rows["flow"]["start_us"] > context.reached_us - context.kept_us)
        if len(rows) <= min(MAX_KEPT, MAX_KEPT_EACH):
            return rows
        rows = rows.take(np.argsort(-rows["flow"]["start_us"], stable=True))
        _, latest, ids, sizes = np.unique(self.entity(rows["flow"]), True, True, True)
        order = np.argsort(ranks_in_groups(self.conversations(rows)) // 8, stable=True)
        ranks = np.empty(len(rows))
        ranks[order] = ranks_in_groups(ids[order])
        steps = np.log2(sizes[ids].clip(max=64) / (ranks / 512).clip(1) ** 2)
        steps += 2 * (rows["reported"] != NO_LABEL)
        worth = rows["flow"]["start_us"][latest][ids] + steps * context.kept_us / 72
        chosen = np.flatnonzero(ranks < MAX_KEPT_EACH)
        return rows.take(chosen[np.argsort(-worth[chosen], stable=True)[:MAX_KEPT]])


def scrambled(hashes: Array) -> Array:
    """Neighbouring ports and addresses must not have neighbouring hashes."""
    zeros = np.zeros_like(hashes)
    return combine_hashes(combine_hashes(hashes, zeros), zeros)


def columns_of(batch: FlowBatch) -> dict[str, Array]:
    """Return what a row keeps of the flow model's view, which a later scan cannot work out."""
    known = {"index": batch.indices, "peers": batch.column("peers_900s_distinct").clip(max=65535)}
    names = np.array([SCORE_COLUMNS.get(base_class(name).name, "") for name in batch.classes])
    for column in set(SCORE_COLUMNS.values()):
        known[column] = (100 * batch.scores * (names == column)[batch.predicted]).round()
    return known
