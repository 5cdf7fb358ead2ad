"""Remember a bounded number of contacts and machines for 90 days."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from nadscan.core.addresses import halves, packed_addresses
from nadscan.core.flow import Array, Zone
from nadscan.core.hashes import host_hashes
from nadscan.core.names import parse_name
from nadscan.engine.grouping import group_ids, ranks_in_groups
from nadscan.inputs.names.machines import Lease, Machines
from nadscan.pipeline.contacts import Contacts

MAX_CONTACTS, MAX_LEASES = 1_000_000, 200_000

LEASE = np.dtype([(name, "i8") for name in ("time_us", "src_high", "src_low", "hardware", "name")])
FORGOTTEN = np.dtype([("until_us", "i8")])


class Recollection(NamedTuple):
    """What a state file held of contacts, before a scan added to it."""

    contacts: Array
    first_us: int | None
    forgotten_until_us: int | None


class RememberedContacts(Contacts):
    def __init__(self, rows: Array, forgotten: Array) -> None:
        super().__init__(rows)
        self.forgotten_until_us = int(forgotten["until_us"].max(initial=0))
        self.newly_forgotten = 0

    @property
    def recollection(self) -> Recollection:
        first_us = int(self.rows["start_us"].min()) if len(self.rows) else None
        return Recollection(self.rows, first_us, self.forgotten_until_us or None)

    def arrays_since(self, time_us: int) -> dict[str, Array]:
        """Drop what has expired, and return the rest for the file."""
        self._parts = [self.rows.compress(self.rows["last_us"] >= time_us)]
        self.forgotten_until_us *= self.forgotten_until_us >= time_us
        return {"contacts": self.rows, "forgotten": np.array([self.forgotten_until_us], FORGOTTEN)}

    def _bounded(self, rows: Array) -> Array:
        """The hosts with the most contacts lose their oldest, so a sweep erases no other host's."""
        if len(rows) <= MAX_CONTACTS:
            return rows
        rows = rows.take(np.argsort(-rows["last_us"], stable=True))
        is_own = [rows[f"{side}_zone"] == Zone.INSIDE for side in ("src", "dst")]
        hosts = np.select(is_own, [host_hashes(rows, side) for side in ("src", "dst")])
        # A host's failed attempts, and its visitors, count apart from the servers that it uses.
        kinds = 2 * rows["state"].astype(np.int64) + is_own[0]
        order = ranks_in_groups(group_ids(hosts, kinds)).argsort(stable=True)
        lost_us = rows["last_us"][order[MAX_CONTACTS:]]
        self.forgotten_until_us = max(self.forgotten_until_us, int(lost_us.max()))
        self.newly_forgotten += len(lost_us)
        return rows.take(np.sort(order[:MAX_CONTACTS]))


def lease_rows(machines: Machines, since_us: int) -> tuple[Array, dict[int, str]]:
    """Also return the machines' names, by id."""
    leases = sorted(one for one in machines.daily_leases() if one.time_us >= since_us)[-MAX_LEASES:]
    rows, names = np.zeros(len(leases), LEASE), [parse_name(one.name) for one in leases]
    rows["time_us"], rows["name"] = [one.time_us for one in leases], [name.id for name in names]
    rows["src_high"], rows["src_low"] = halves(b"".join(one.address or b"" for one in leases))
    rows["hardware"] = [int(one.hardware.replace(":", ""), 16) for one in leases]
    return rows, {name.id: name.text for name in names if name.text}


def leases_in(rows: Array, names: Mapping[int, str]) -> Iterator[Lease]:
    addresses = packed_addresses(rows, "src").tolist()
    for (time_us, _, _, hardware, name), address in zip(rows.tolist(), addresses, strict=True):
        mac = hardware.to_bytes(8, signed=True)[2:].hex(":")
        yield Lease(time_us, address, mac, unquote(names.get(name, ""), "latin-1"))
