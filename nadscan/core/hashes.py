"""One 64-bit number for a host, a conversation or a flow."""

import numpy as np

from nadscan.core.flow import Array, Flows, Mask


def combine_hashes(first: Array, second: Array) -> Array:
    """A 64-bit hash of each two integers, for grouping where a rare collision does no harm."""
    mixed = first * np.int64(0x2545F4914F6CDD1D)
    return np.asarray((mixed ^ (mixed >> 29)) + second)


def is_in_sorted(numbers: Array, known: Array) -> Mask:
    """`known` are in order, and there is at least one. `np.isin` would sort them again."""
    return np.asarray(known.take(known.searchsorted(numbers), mode="clip") == numbers)


def _either_way(one: Array, other: Array) -> Array:
    return combine_hashes(np.minimum(one, other), np.maximum(one, other))


def host_hashes(flows: Flows, side: str) -> Array:
    return combine_hashes(flows[f"{side}_high"], flows[f"{side}_low"])


def host_pair_hashes(flows: Flows) -> Array:
    """A number for each two hosts, whichever is the source."""
    return _either_way(host_hashes(flows, "src"), host_hashes(flows, "dst"))


def connection_hashes(flows: Flows) -> Array:
    """A number for each pair of endpoints, whichever is the source."""
    source, target = (
        combine_hashes(host_hashes(flows, s), flows[f"{s}_port"]) for s in ("src", "dst")
    )
    return _either_way(source, target)


def flow_hashes(flows: Flows) -> Array:
    return combine_hashes(connection_hashes(flows), flows["start_us"])


def unique_flow_hashes(flows: Flows) -> Array:
    """Flows that a log of whole seconds makes alike are told apart by their order."""
    numbers = flow_hashes(flows)
    order = np.argsort(numbers, kind="stable")
    ordered = numbers[order]
    numbers[order] = combine_hashes(ordered, np.arange(len(order)) - ordered.searchsorted(ordered))
    return numbers
