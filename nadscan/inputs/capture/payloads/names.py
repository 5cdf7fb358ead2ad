"""Collect the names and leases of many batches, because converting them has a high fixed cost."""

import numpy as np

from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import KEY_COLUMNS, Array, blank_flows, concat_rows
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.inputs.capture.payloads.texts import TEXT
from nadscan.inputs.capture.records import PACKET
from nadscan.inputs.names.machines import Lease
from nadscan.inputs.names.sightings import Sightings


class CollectedNames:
    def __init__(self) -> None:
        self.leases: list[Lease] = []
        self.agents: set[tuple[bytes, str]] = set()
        self._packets: list[Array] = []
        self._rows: list[Array] = []
        self._names: dict[int, str] = {}  # By the hash in their rows.
        self._count = 0

    def __len__(self) -> int:
        return self._count + len(self.leases) + len(self.agents)

    def add(self, packets: Array, rows: Array, text: str) -> None:
        """Each row refers to one of the packets, and to a part of the text."""
        self._packets.append(packets.take(rows["packet"]))
        self._rows.append(rows)
        self._count += len(rows)
        for key, first, end in rows[["hash", "first", "end"]].tolist():
            self._names[key] = text[first:end]

    def add_agents(self, packets: Array, rows: Array, text: str) -> None:
        senders = packets.take(rows["packet"])
        keys = combine_hashes(host_hashes(senders, "src"), rows["hash"])
        firsts = np.unique(keys, return_index=True)[1]
        agents = (text[first:end] for first, end in rows[["first", "end"]][firsts].tolist())
        addresses = packed_addresses(senders, "src")[firsts].tolist()
        self.agents.update(zip(addresses, agents, strict=True))

    def sightings(self) -> Sightings:
        packets, rows = concat_rows(self._packets, PACKET), concat_rows(self._rows, TEXT)
        carriers = blank_flows(len(rows))
        for column in KEY_COLUMNS:
            carriers[column] = packets[column]
        carriers["start_us"] = packets["time_us"]
        keys, indices = np.unique(rows["hash"], return_inverse=True)
        names = [self._names[key] for key in keys.tolist()]
        answers = rows["high"], rows["low"]
        found = Sightings.of(carriers, rows["kind"], names, indices, answers)
        return found._replace(leases=self.leases, agents=list(self.agents))
