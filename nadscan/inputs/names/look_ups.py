"""Recover the names and answers for which a flow's one `name` has no room.

A stub resolver may ask for many names from one port, and a proxy's client may use one connection
for many servers.
"""

from dataclasses import dataclass, field

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import PRIVATE_NETWORKS, is_within
from nadscan.core.flow import SECOND_US, Array, Flows, State, Zone, concat_rows, ends_us
from nadscan.core.hashes import combine_hashes, is_in_sorted
from nadscan.core.ports import DNS_PORT
from nadscan.engine.store import StoredArray
from nadscan.inputs.names.sightings import (
    ANSWER,
    SIGHTING,
    SLACK_US,
    UNNAMED,
    carrier_hashes,
    carriers_of,
)

_MAX_LATER_US = 600 * SECOND_US


@dataclass
class LookUps:
    parts: list[tuple[int, int, StoredArray]] = field(default_factory=list)  # With their spans.

    def add(self, part: StoredArray, sightings: Array) -> None:
        times_us = sightings["time_us"]
        self.parts.append((int(times_us.min()), int(times_us.max()), part))

    def forget(self, before_us: int, max_rows: int) -> None:
        recent = [part for part in self.parts if part[1] >= before_us]
        totals = np.cumsum([len(part) for _, _, part in reversed(recent)])
        self.parts = recent[len(recent) - int(np.sum(totals <= max_rows)) :]

    def of(self, flows: Flows) -> tuple[Array, Flows]:
        """Return rows of these flows, and a copy of each with one of its further names.

        In the copy for a DNS answer, the destination is the address that was given.
        """
        named = np.flatnonzero(flows["name"])
        if not (len(named) and self.parts):
            return named[:0], flows[:0]
        flows = flows.take(named)
        # Reading on to the end of each long connection would read most sightings again and again.
        soon_us = np.minimum(ends_us(flows), flows["start_us"] + _MAX_LATER_US)
        until_us = np.where(flows["dst_port"] == DNS_PORT, ends_us(flows), soon_us) + SLACK_US
        seen = self._between(
            flows["start_us"].min() - SLACK_US, until_us.max(), carrier_hashes(flows)
        )
        rows, is_found = carriers_of(seen, flows, at_any_time=np.ones(len(seen), np.bool_))
        is_found &= seen["time_us"] <= until_us[rows]
        seen, rows = seen.compress(is_found), rows[is_found]
        answers = seen["server"] * (seen["kind"] == ANSWER)
        chosen = np.flatnonzero((answers != 0) | (seen["name"] != flows["name"][rows]))
        keys = combine_hashes(combine_hashes(seen["name"], answers), rows)
        chosen = chosen[np.unique(keys[chosen], return_index=True)[1]]
        return named[rows[chosen]], _renamed(flows.take(rows[chosen]), seen.take(chosen))

    def _between(self, first_us: int, last_us: int, connections: Array) -> Array:
        parts = (p.view() for start, end, p in self.parts if start <= last_us and end >= first_us)
        known = np.unique(connections)
        own = (rows.compress(is_in_sorted(rows["connection"], known)) for rows in parts)
        return concat_rows([rows.compress(rows["kind"] != UNNAMED) for rows in own], SIGHTING)


def _renamed(copies: Flows, seen: Array) -> Flows:
    is_answer, high = seen["kind"] == ANSWER, seen["server_high"]
    copies["name"] = seen["name"]
    copies["state"][is_answer] = State.SF
    copies["facts"] &= ~(facts.OF_NAME | facts.BORROWED_NAME | facts.NO_SUCH_NAME * is_answer)
    copies["facts"] |= seen["facts"] & facts.OF_NAME | facts.DNS_ANSWER * is_answer
    np.copyto(copies["dst_high"], high, where=is_answer)
    np.copyto(copies["dst_low"], seen["server"] - combine_hashes(high, 0 * high), where=is_answer)
    zones = np.where(is_within(copies, "dst", PRIVATE_NETWORKS), copies["src_zone"], Zone.OUTSIDE)
    np.copyto(copies["dst_zone"], zones, "unsafe", where=is_answer)
    return copies
