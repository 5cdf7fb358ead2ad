"""Which side began a flow, when the first packet or the log's row came from the other one."""

import numpy as np

from nadscan.core.addresses import is_group
from nadscan.core.flow import NO_PORT, Array, Flows, Mask, State, has_reply, swap_sides
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.icmp import is_icmp_reply
from nadscan.core.ports import is_service_port
from nadscan.core.protocols import TCP, UDP

# A TCP flow in any other state was seen being opened, so its direction is certain.
_STATES_WITHOUT_HANDSHAKE = (State.UNKNOWN, State.OTH, State.SH, State.SHR, State.RSTRH)
_ENOUGH_ROWS = 5


def looks_reversed(flows: Flows) -> Mask:
    """Flows from a server's port to a client's, and those that begin with an ICMP answer."""
    has_ports = np.isin(flows["protocol"], (TCP, UDP)) & (flows["dst_port"] > 0)
    from_server = is_service_port(flows["src_port"]) & ~is_service_port(flows["dst_port"])
    is_empty = (flows["protocol"] == UDP) & (flows["src_packets"] > 0) & (flows["src_bytes"] == 0)
    from_server &= ~is_empty  # No service answers with nothing, but a scanner asks with it.
    return np.asarray((has_ports & from_server | is_icmp_reply(flows)) & ~is_group(flows, "dst"))


def to_canonical_order(flows: Flows, parts: tuple[str, ...]) -> Mask:
    """Turn flows in place, so that the source is greater in the last part that differs. Which."""
    is_turned = np.zeros(len(flows), np.bool_)
    for part in parts:
        source, target = flows[f"src_{part}"], flows[f"dst_{part}"]
        is_turned = np.where(source == target, is_turned, source < target)
    swap_sides(flows, is_turned)
    return is_turned


def orient(flows: Flows) -> None:
    """Turn round, in place, the rows of a log that were written from the server's side.

    The ports decide where they can. Other TCP rows follow their endpoints' other rows.
    """
    is_tcp = flows["protocol"] == TCP
    is_unsure = ~is_tcp | np.isin(flows["state"], _STATES_WITHOUT_HANDSHAKE)
    src_serves, dst_serves = is_service_port(flows["src_port"]), is_service_port(flows["dst_port"])
    backwards = looks_reversed(flows) & is_unsure
    # A scanner may send from port 53, but no server's clients have many service ports.
    is_telling = is_tcp & src_serves & dst_serves & has_reply(flows)
    backwards &= _count(flows, backwards & is_tcp, "src", is_telling, "src") < _ENOUGH_ROWS
    _reverse(flows, backwards)

    is_open = is_tcp & is_unsure & (src_serves == dst_serves) & (flows["src_port"] != NO_PORT)
    is_settled = is_tcp & ~is_open
    against, along = (
        sum(_count(flows, is_open, own, is_settled, other) for own, other in sides)
        for sides in ((("src", "dst"), ("dst", "src")), (("src", "src"), ("dst", "dst")))
    )
    _reverse(flows, np.asarray(against - along >= _ENOUGH_ROWS))


def _count(flows: Flows, asking: Mask, side: str, voting: Mask, their_side: str) -> Array:
    """For each asking flow, the voting ones whose side is its side, and with the same peer."""
    counts = np.zeros(len(flows), np.int64)
    if asking.any():
        voting = voting & np.isin(flows[f"{their_side}_port"], flows[f"{side}_port"][asking])
        votes = np.sort(_endpoints(flows.compress(voting), their_side))
        wanted = _endpoints(flows.compress(asking), side)
        counts[asking] = votes.searchsorted(wanted, "right") - votes.searchsorted(wanted)
    return counts


def _endpoints(flows: Flows, side: str) -> Array:
    peers = host_hashes(flows, "dst" if side == "src" else "src")
    return combine_hashes(combine_hashes(host_hashes(flows, side), peers), flows[f"{side}_port"])


def _reverse(flows: Flows, backwards: Mask) -> None:
    state, is_tcp = flows["state"], flows["protocol"] == TCP
    swap_sides(flows, backwards)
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
