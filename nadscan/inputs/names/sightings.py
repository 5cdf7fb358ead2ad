"""Define a sighting: a name or some protocol facts, as a packet or a log's row showed it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, ends_us
from nadscan.core.hashes import combine_hashes, connection_hashes, host_hashes, latest_known
from nadscan.core.names import parse_name
from nadscan.core.ports import DNS_PORT
from nadscan.inputs.names.machines import Lease

# A server's name is from TLS or HTTP. A data question asks for a type that can hold any bytes.
SERVER_NAME, QUESTION, DATA_QUESTION, ANSWER, UNNAMED = range(5)
DATA_TYPES = {"CNAME": 5, "NULL": 10, "MX": 15, "TXT": 16, "KEY": 25, "SRV": 33, "PRIVATE": 65399}

SLACK_US = SECOND_US  # A log may round a flow's times.
_NAMED_WITHIN_US = 60 * SECOND_US  # A client names its server as soon as it has connected.

SIGHTING = np.dtype(
    [
        ("time_us", "i8"),
        ("connection", "i8"),  # The hashes of the flow's endpoints, and of the host that asked.
        ("client", "i8"),
        ("server", "i8"),  # The hash of the address that the name stands for, if known.
        ("server_high", "i8"),  # Of an answer. With the hash, it gives the whole address.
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
    texts: dict[int, str]  # By id, for the names, their domains, and addresses used as names.
    certificates: Mapping[int, int] = {}  # The facts of each id.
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
        rows["time_us"], rows["connection"] = carriers["start_us"], connection_hashes(carriers)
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
    soon_us = flows["start_us"] + _NAMED_WITHIN_US
    is_timed = ~np.isnan(flows["duration_s"])
    until_us = np.where(is_timed, ends_us(flows), soon_us)
    is_dns = flows["dst_port"] == DNS_PORT
    return np.where(is_dns, until_us, np.minimum(until_us, soon_us)) + SLACK_US


def carrier_hashes(flows: Flows) -> Array:
    """A resolver's log may lack ports, so its names tell a client's look-ups apart."""
    return np.asarray(connection_hashes(flows) + flows["name"] * is_from_name_log(flows))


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
