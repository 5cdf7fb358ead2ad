"""Compute 64-bit hashes of hosts, connections and flows."""

import numpy as np

from nadscan.core.columns import cached
from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import Array, Flows, Mask
from nadscan.core.names import domains_of


def combine_hashes(first: Array, second: Array) -> Array:
    """Hash each pair of integers to 64 bits, for grouping where a rare collision does no harm."""
    mixed = first * np.int64(0x2545F4914F6CDD1D)
    mixed ^= mixed >> 29
    return np.asarray(mixed + second)


def scrambled(hashes: Array) -> Array:
    """Mix hashes again, so that neighbouring ports and addresses do not have neighbouring ones."""
    zeros = np.zeros_like(hashes)
    return combine_hashes(combine_hashes(hashes, zeros), zeros)


def distinct(values: Array) -> Array:
    """Return them in order. For integers, `np.unique` takes several times as long."""
    ordered = np.sort(values)
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def is_in_sorted(hashes: Array, known: Array) -> Mask:
    """Test membership of `known`, which is sorted and not empty. `np.isin` would sort it again."""
    return np.asarray(known.take(known.searchsorted(hashes), mode="clip") == hashes)


def latest_known(
    keys: Array, times_us: Array, known_keys: Array, known_us: Array
) -> tuple[Array, Mask]:
    """For each key and time, find the last known row with that key that is not later."""
    order = np.lexsort([np.append(known_us, times_us), np.append(known_keys, keys)])
    is_known = order < len(known_keys)
    last = np.maximum.accumulate(np.where(is_known, np.arange(len(order)), -1))[~is_known]
    rows = np.empty(len(keys), np.int64)
    rows[order[~is_known] - len(known_keys)] = np.where(last >= 0, order[last], -1)
    return rows, (rows >= 0) & (np.append(known_keys, 0)[rows] == keys)


def _symmetric_hash(first: Array, second: Array) -> Array:
    return combine_hashes(np.minimum(first, second), np.maximum(first, second))


@cached
def host_hashes(flows: Flows, side: str) -> Array:
    return combine_hashes(flows[f"{side}_high"], flows[f"{side}_low"])


def host_pair_hashes(flows: Flows) -> Array:
    """Hash each flow's two hosts, regardless of which is the source."""
    return _symmetric_hash(host_hashes(flows, "src"), host_hashes(flows, "dst"))


def connection_hashes(flows: Flows) -> Array:
    """Hash each flow's two endpoints (host and port), regardless of which is the source."""
    source = combine_hashes(host_hashes(flows, "src"), flows["src_port"])
    target = combine_hashes(host_hashes(flows, "dst"), flows["dst_port"])
    return _symmetric_hash(source, target)


def flow_hashes(flows: Flows) -> Array:
    return combine_hashes(connection_hashes(flows), flows["start_us"])


def unique_flow_hashes(flows: Flows) -> Array:
    """Hash each flow. Flows that look identical in a log of whole seconds differ by their order."""
    hashes = flow_hashes(flows)
    hashes += domains_of(flows) * is_from_name_log(flows)  # Such a log may lack ports.
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    hashes[order] = combine_hashes(ordered, np.arange(len(order)) - ordered.searchsorted(ordered))
    return hashes
