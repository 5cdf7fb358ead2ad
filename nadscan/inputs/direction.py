"""Work out which side began a flow whose first packet or log row came from the other side."""

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.columns import by_column
from nadscan.core.flow import NO_PORT, Array, Flows, Mask, State, has_reply, is_among, swap_sides
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.icmp import is_icmp_reply
from nadscan.core.ports import is_service_port
from nadscan.core.protocols import TCP, UDP

# A TCP flow in any other state was seen being opened, so its direction is certain.
_STATES_WITHOUT_HANDSHAKE = (State.UNKNOWN, State.OTH, State.SH, State.SHR, State.RSTRH)
_MIN_VOTES, _PORTS = 5, 1 << 16


def looks_reversed(flows: Flows) -> Mask:
    """Select flows from a server port to a client port, and those that begin with an ICMP reply."""
    has_ports = is_among(flows["protocol"], (TCP, UDP)) & (flows["dst_port"] > 0)
    from_server = is_service_port(flows["src_port"]) & ~is_service_port(flows["dst_port"])
    is_empty = (flows["protocol"] == UDP) & (flows["src_packets"] > 0) & (flows["src_bytes"] == 0)
    from_server &= ~is_empty  # Services never send empty replies, but scanners send empty probes.
    return np.asarray(
        (has_ports & from_server | is_icmp_reply(flows)) & ~is_group_address(flows, "dst")
    )


def to_canonical_order(flows: Flows, parts: tuple[str, ...]) -> Mask:
    """Swap sides in place so that src > dst in the last differing part. Return a mask of swaps."""
    is_swapped = np.zeros(len(flows), np.bool_)
    for part in parts:
        source, target = flows[f"src_{part}"], flows[f"dst_{part}"]
        is_swapped = np.where(source == target, is_swapped, source < target)
    swap_sides(flows, is_swapped)
    return is_swapped


def orient(flows: Flows, is_certain: Mask | bool = False) -> None:
    """Swap, in place, the sides of log rows that were written from the server's side.

    Unless the direction is certain, the ports decide where they can. Other TCP rows follow the
    rows that share an endpoint.
    """
    columns = by_column(flows)
    is_tcp, states = columns["protocol"] == TCP, columns["state"]
    is_unsure = (~is_tcp | is_among(states, _STATES_WITHOUT_HANDSHAKE)) & ~np.asarray(is_certain)
    src_serves, dst_serves = (is_service_port(columns[f"{side}_port"]) for side in ("src", "dst"))
    # Zeek also gives RSTOS0 to a server that resets a dead client after its keep-alives.
    backwards = looks_reversed(columns) & (is_unsure | (states == State.RSTOS0))
    # Keep a scanner that sends from port 53: unlike a server, it reaches many service ports.
    is_evidence = is_tcp & src_serves & dst_serves & has_reply(columns)
    backwards &= _count_votes(flows, backwards & is_tcp, "src", is_evidence, "src") < _MIN_VOTES
    _reverse(flows, backwards)

    undecided = is_tcp & is_unsure & (src_serves == dst_serves) & (flows["src_port"] != NO_PORT)
    columns, decided = by_column(flows), is_tcp & ~undecided
    against, along = (
        sum(_count_votes(columns, undecided, own, decided, other) for own, other in sides)
        for sides in ((("src", "dst"), ("dst", "src")), (("src", "src"), ("dst", "dst")))
    )
    _reverse(flows, np.asarray(against - along >= _MIN_VOTES))


def _count_votes(flows: Flows, queried: Mask, side: str, voters: Mask, voter_side: str) -> Array:
    """For each queried flow, count the voters that have the same endpoint and the same peer."""
    counts = np.zeros(len(flows), np.int64)
    if queried.any():
        is_asked = np.zeros(_PORTS + 1, np.bool_)  # The last is for NO_PORT.
        is_asked[flows[f"{side}_port"][queried]] = True
        voters = voters & is_asked.take(flows[f"{voter_side}_port"])
        votes = np.sort(_endpoint_hashes(flows.compress(voters), voter_side))
        keys = _endpoint_hashes(flows.compress(queried), side)
        counts[queried] = votes.searchsorted(keys, "right") - votes.searchsorted(keys)
    return counts


def _endpoint_hashes(flows: Flows, side: str) -> Array:
    peers = host_hashes(flows, "dst" if side == "src" else "src")
    return combine_hashes(combine_hashes(host_hashes(flows, side), peers), flows[f"{side}_port"])


def _reverse(flows: Flows, backwards: Mask) -> None:
    swap_sides(flows, backwards)
    rows = np.flatnonzero(backwards)
    flows["is_teardown"][rows] = flows["is_served"][rows] = False
    state, is_tcp = flows["state"][rows], flows["protocol"][rows] == TCP
    only_src_sent = is_among(state, (State.S0, State.SH, State.RSTOS0))
    flows["state"][rows] = np.select(
        [only_src_sent, state == State.SHR, state == State.RSTRH],
        [int(State.SHR), np.where(is_tcp, State.SH, State.S0), int(State.OTH)],
        state,
    )
