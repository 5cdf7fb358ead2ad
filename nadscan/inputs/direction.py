"""Which side began a flow, when the first packet or the log's row came from the other one."""

import numpy as np

from nadscan.addresses import is_group
from nadscan.flow import TCP, UDP, Flows, Mask, State
from nadscan.icmp import is_icmp_answer
from nadscan.ports import is_service_port

_SIDED_COLUMNS = ("high", "low", "port", "packets", "bytes")

# A TCP flow in any other state was seen being opened, so its direction is certain.
_STATES_WITHOUT_HANDSHAKE = (State.UNKNOWN, State.OTH, State.SH, State.SHR, State.RSTRH)


def looks_reversed(flows: Flows) -> Mask:
    """Flows from a server's port to a client's, and those that begin with an ICMP answer."""
    has_ports = np.isin(flows["protocol"], (TCP, UDP)) & (flows["dst_port"] > 0)
    from_server = is_service_port(flows["src_port"]) & ~is_service_port(flows["dst_port"])
    return np.asarray((has_ports & from_server | is_icmp_answer(flows)) & ~is_group(flows, "dst"))


def turn(flows: Flows, which: Mask, columns: tuple[str, ...] = _SIDED_COLUMNS) -> None:
    """Swap the two sides of some flows, in place. Their states are left to the caller."""
    rows = np.flatnonzero(which)
    for column in columns:
        source, target = flows[f"src_{column}"], flows[f"dst_{column}"]
        source[rows], target[rows] = target[rows], source[rows]


def orient(flows: Flows) -> None:
    """Turn round, in place, the rows of a log that were written from the server's side."""
    state, is_tcp = flows["state"], flows["protocol"] == TCP
    backwards = looks_reversed(flows) & (~is_tcp | np.isin(state, _STATES_WITHOUT_HANDSHAKE))
    turn(flows, backwards)
    state[:] = np.select(
        [
            ~backwards,
            np.isin(state, (State.S0, State.SH)),
            state == State.SHR,
            state == State.RSTRH,
        ],
        [state, int(State.SHR), np.where(is_tcp, State.SH, State.S0), int(State.OTH)],
        state,
    )
