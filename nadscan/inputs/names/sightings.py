"""Define a sighting: a name or some protocol facts, as a packet or a log's row showed it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.core.hashes import connection_hashes, host_hashes
from nadscan.core.names import parse_name
from nadscan.core.ports import DNS_PORT
from nadscan.inputs.names.leases import Lease

# A server's name is from TLS or HTTP. A data question asks for a type that can hold any bytes.
SERVER_NAME, QUESTION, DATA_QUESTION, ANSWER, UNNAMED = range(5)
DATA_TYPES = {"CNAME": 5, "NULL": 10, "MX": 15, "TXT": 16, "KEY": 25, "SRV": 33, "PRIVATE": 65399}

SIGHTING = np.dtype(
    [
        ("time_us", "i8"),
        ("connection", "i8"),  # The hashes of the flow's endpoints, and of the host that asked.
        ("client", "i8"),
        ("server", "i8"),  # The hash of the address that the name stands for, if known.
        ("name", "i8"),
        ("facts", "i8"),  # Of the name, and of a log's row.
        ("certificate", "u4"),  # The id of the server's, where a log lists them apart.
        ("data_size", "u2"),
        ("kind", "u1"),
    ],
    align=True,
)


class Sightings(NamedTuple):
    rows: Array
    texts: dict[int, str]  # By id, for the names and their registered domains.
    certificates: Mapping[int, int] = {}  # The facts of each id.
    leases: Sequence[Lease] = ()

    @classmethod
    def of(
        cls,
        carriers: Flows,  # The endpoints and time of each sighting's packet or row.
        kinds: Array,
        texts: Sequence[str],
        indices: Array,  # Of each sighting's name in `texts`.
        answers: Array,  # The hash of the address, for an ANSWER.
        certificates: Array | int = 0,
    ) -> "Sightings":
        names, rows = list(map(parse_name, texts)), np.zeros(len(kinds), SIGHTING)
        is_named = np.array([bool(name.text) for name in names], np.bool_)[indices]
        kinds = np.where(is_named, kinds, UNNAMED)
        src, dst = host_hashes(carriers, "src"), host_hashes(carriers, "dst")
        is_reply = (carriers["src_port"] == DNS_PORT) & (carriers["dst_port"] != DNS_PORT)
        rows["time_us"], rows["connection"] = carriers["start_us"], connection_hashes(carriers)
        rows["client"], rows["kind"] = np.where(is_reply, dst, src), kinds
        rows["server"] = np.select([kinds == ANSWER, kinds == SERVER_NAME], [answers, dst])
        rows["name"] = np.array([name.id for name in names], np.int64)[indices]
        rows["data_size"] = np.array([name.data_size for name in names], np.uint16)[indices]
        rows["facts"] = np.array([name.facts for name in names], np.int64)[indices]
        rows["facts"] |= carriers["facts"]
        rows["certificate"] = certificates
        known = {name.domain_id: name.domain for name in names if name.domain}
        known |= {name.id: name.text for name in names if name.domain}
        return cls(rows.compress(is_named | (rows["facts"] != 0)), known)
