"""Define sightings, and find the flows that they belong to.

A sighting is a name, or some protocol facts, from one packet or one row of a log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import PRIVATE_NETWORKS, is_within
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, State, Zone, concat_rows, ends_us
from nadscan.core.hashes import (
    combine_hashes,
    connection_hashes,
    host_hashes,
    is_in_sorted,
    latest_known,
)
from nadscan.core.names import parse_name
from nadscan.core.ports import DNS_PORT
from nadscan.engine.store import StoredArray
from nadscan.inputs.names.machines import Lease

# The kinds of sighting. A server's name is from TLS or HTTP. A data question asks DNS for one of
# DATA_TYPES, whose records can hold any bytes. An alias (CNAME) leads to an answer.
SERVER_NAME, QUESTION, DATA_QUESTION, ANSWER, UNNAMED, ALIAS = range(6)
DATA_TYPES = {"CNAME": 5, "NULL": 10, "MX": 15, "TXT": 16, "KEY": 25, "SRV": 33, "PRIVATE": 65399}

SLACK_US = SECOND_US  # A log may round a flow's times.
_NAMED_WITHIN_US = 60 * SECOND_US  # A client names its server as soon as it has connected.
_MAX_LATER_US = 600 * SECOND_US  # How long after a flow's start its further names are looked for.

SIGHTING = np.dtype(
    [
        ("time_us", "i8"),
        ("connection", "i8"),  # The hashes of the flow's endpoints, and of the host that asked.
        ("client", "i8"),
        ("server", "i8"),  # The hash of the address that the name stands for, if known.
        ("server_high", "i8"),  # An answer's high half. The low half follows from the hash.
        ("name", "i8"),
        ("facts", "i8"),  # Those of the name, and those of the log's row.
        ("certificate", "u4"),  # Its id, if certificates are in a log of their own.
        ("data_size", "u2"),
        ("kind", "u1"),
    ],
    align=True,
)


class Sightings(NamedTuple):
    rows: Array
    texts: dict[int, str]  # By id, for the names, their domains, and addresses used as names.
    certificates: Mapping[int, int] = {}  # The facts of each certificate, by id.
    leases: Sequence[Lease] = ()
    agents: Sequence[tuple[bytes, str]] = ()  # Packed addresses, and user agents that they sent.

    @classmethod
    def of(
        cls,
        carriers: Flows,  # The endpoints and time of each sighting's packet or row.
        kinds: Array,
        texts: Sequence[str],
        indices: Array,  # Of each sighting's name in `texts`.
        answers: tuple[Array, Array],  # The halves of the address, for an ANSWER.
        certificates: Array | int = 0,
    ) -> "Sightings":
        names, rows = list(map(parse_name, texts)), np.zeros(len(kinds), SIGHTING)
        is_named = np.array([bool(name.text) for name in names], np.bool_)[indices]
        kinds = np.where(is_named, kinds, UNNAMED)
        src, dst = host_hashes(carriers, "src"), host_hashes(carriers, "dst")
        is_reply = (carriers["src_port"] == DNS_PORT) & (carriers["dst_port"] != DNS_PORT)
        rows["time_us"], rows["connection"] = carriers["start_us"], carrier_hashes(carriers)
        rows["client"], rows["kind"] = np.where(is_reply, dst, src), kinds
        servers = [combine_hashes(*answers), dst]
        rows["server"] = np.select([kinds == ANSWER, kinds == SERVER_NAME], servers)
        rows["server_high"] = answers[0]
        rows["name"] = np.array([name.id for name in names], np.int64)[indices]
        rows["data_size"] = np.array([name.data_size for name in names], np.uint16)[indices]
        rows["facts"] = np.array([name.facts for name in names], np.int64)[indices]
        rows["facts"] |= carriers["facts"]
        rows["certificate"] = certificates
        known = {name.domain_id: name.domain for name in names if name.domain}
        known |= {name.id: name.text for name in names if name.text}
        return cls(rows.compress(is_named | (rows["facts"] != 0)), known)


def named_until_us(flows: Flows) -> Array:
    """Return the time until which a sighting can belong to each flow."""
    soon_us = flows["start_us"] + _NAMED_WITHIN_US
    is_timed = ~np.isnan(flows["duration_s"])
    until_us = np.where(is_timed, ends_us(flows), soon_us)
    is_dns = flows["dst_port"] == DNS_PORT
    return np.where(is_dns, until_us, np.minimum(until_us, soon_us)) + SLACK_US


def carrier_hashes(flows: Flows) -> Array:
    """Hash each connection. A resolver's log may lack ports, so its names are included."""
    return np.asarray(connection_hashes(flows) + flows["name"] * facts.is_from_name_log(flows))


def carriers_of(sightings: Array, flows: Flows, at_any_time: Mask) -> tuple[Array, Mask]:
    """Find each sighting's flow. Only those `at_any_time` may come long after its start."""
    keys, times_us = sightings["connection"], sightings["time_us"]
    hashes = carrier_hashes(flows)
    rows, is_found = latest_known(keys, times_us, hashes, flows["start_us"])
    until_us, is_late = named_until_us(flows), at_any_time.copy()
    is_late &= times_us <= ends_us(flows)[rows] + SLACK_US if is_late.any() else False
    if (is_early := ~(is_found & (is_late | (times_us <= until_us[rows])))).any():
        later_us = times_us[is_early] + SLACK_US
        again = latest_known(keys[is_early], later_us, hashes, flows["start_us"])
        rows[is_early], is_found[is_early] = again
    return rows, is_found & (is_late | (times_us <= until_us[rows]))


@dataclass
class LookUps:
    """Finds a flow's further names and DNS answers, as its `name` column holds only one.

    A stub resolver may ask for many names from one port, and a proxy's client may use one
    connection for many servers.
    """

    parts: list[tuple[int, int, StoredArray]] = field(default_factory=list)  # With time spans.

    def add(self, part: StoredArray, sightings: Array) -> None:
        times_us = sightings["time_us"]
        self.parts.append((int(times_us.min()), int(times_us.max()), part))

    def forget(self, before_us: int, max_rows: int) -> None:
        recent = [part for part in self.parts if part[1] >= before_us]
        totals = np.cumsum([len(part) for _, _, part in reversed(recent)])
        self.parts = recent[len(recent) - int(np.sum(totals <= max_rows)) :]

    def of(self, flows: Flows, *, with_aliases: bool = False) -> tuple[Array, Flows]:
        """Return rows of these flows, and a copy of each with one of its further names.

        In the copy for a DNS answer, the destination is the address that was given.
        """
        named = np.flatnonzero(flows["name"])
        if not (len(named) and self.parts):
            return named[:0], flows[:0]
        flows = flows.take(named)
        # Without a limit, long connections would have most sightings read again for every chunk.
        soon_us = np.minimum(ends_us(flows), flows["start_us"] + _MAX_LATER_US)
        until_us = np.where(flows["dst_port"] == DNS_PORT, ends_us(flows), soon_us) + SLACK_US
        since_us = flows["start_us"].min() - SLACK_US
        seen = self._between(since_us, until_us.max(), carrier_hashes(flows))
        rows, is_found = carriers_of(seen, flows, at_any_time=np.ones(len(seen), np.bool_))
        is_found &= (seen["time_us"] <= until_us[rows]) & (with_aliases | (seen["kind"] != ALIAS))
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
