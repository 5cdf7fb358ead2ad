"""Declare a firewall's dialect, with the conventions that most of them share."""

from functools import partial

import numpy as np

from nadscan.core.flow import Array, Flows, Mask, State
from nadscan.core.hashes import host_hashes
from nadscan.core.protocols import TCP
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, Row
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records, header_bytes

# Pieces of regular expressions, whose groups are named after their roles.
SRC, DST = (rf"(?P<{side}_ip>[\da-fA-F.:]+)" for side in ("src", "dst"))
SRC_PORT, DST_PORT = (rf"(?P<{side}_port>\d+)" for side in ("src", "dst"))
ICMP_TYPE, ICMP_CODE = (rf"(?P<icmp_{part}>\d+)" for part in ("type", "code"))

# Where only a rule's name or prefix gives the verdict. UniFi and EdgeOS end theirs with -D or -R.
BLOCKING_PREFIX = r".*((?<!un)block|drop(?![bl])|reject|refus|den[yi]|discard|-[DR](-\d+)?\])"

TRANSLATED = "also logged on the other side of NAT"
_MAX_ROWS_APART = 16


def finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    corrections.correct_counts(flows, rows)
    corrections.read_icmp(flows, rows)  # A firewall's ICMP ports are ids, not types.
    # A lone answer is a reset if the firewall says so, or if it lacks the options of a SYN-ACK.
    is_bare = flows["dst_bytes"] == records.metadata["sizes_from"] + header_bytes(flows)
    is_reset = is_bare | rows.matches("reason", r".*(rst|reset)")
    is_attempt = (flows["src_packets"] == 1) & (flows["dst_packets"] == 1)
    flows["state"][(flows["protocol"] == TCP) & is_attempt & is_reset] = State.REJ


def translated_pairs(flows: Flows, is_before: Mask, is_after: Mask, ids: Array) -> Array:
    """Return the rows that log one packet before NAT and after it, as two arrays of indices.

    A firewall writes them almost together. They agree in the packet's id, protocol and size, and
    in one of its endpoints.
    """
    pairs = [np.empty((2, 0), np.intp)]
    is_before, is_after = is_before.copy(), is_after.copy()
    for distance in range(1, _MAX_ROWS_APART + 1):
        rows = np.flatnonzero(is_before[:-distance] & is_after[distance:])
        rows = rows[ids[rows] == ids[rows + distance]]
        first, second = flows.take(rows), flows.take(rows + distance)
        is_same = first["protocol"] == second["protocol"]
        is_same &= first["src_bytes"] == second["src_bytes"]
        same_source, same_target = (
            (host_hashes(first, side) == host_hashes(second, side))
            & (first[f"{side}_port"] == second[f"{side}_port"])
            for side in ("src", "dst")
        )
        rows = rows[is_same & (same_source != same_target)]
        is_before[rows] = is_after[rows + distance] = False
        pairs.append(np.array([rows, rows + distance]))
    return np.hstack(pairs)


# Rows on ICMP have no ports, so none are required.
packet_filter = partial(
    Dialect, finish=finish, required=("src_ip", "dst_ip"), sizes_from=FROM_IP, row=Row.PACKET
)
firewall = partial(packet_filter, row=Row.SESSION, states_direction=True)
