"""One-way records, as NetFlow and VPC logs have them, joined into two-way flows."""

import numpy as np

from nadscan.core.flow import (
    KEY_COLUMNS,
    NO_PORT,
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    has_reply,
    is_icmp,
)
from nadscan.core.icmp import is_icmp_reply, is_icmp_request
from nadscan.core.protocols import ACK, RST, SYN, TCP
from nadscan.engine.jit import kernel
from nadscan.inputs.direction import looks_reversed, to_canonical_order
from nadscan.inputs.logs.records import (
    FROM_IP,
    NO_FLAGS,
    Records,
    concat_records,
    header_bytes,
    same_as_previous,
)
from nadscan.inputs.timeline import argsort_flows

_MAX_WAIT_S = 60  # Exporters that aggregate by the minute are this coarse.
_ASKS, _UNSURE, _ANSWERS = range(3)


def pair_records(records: Records) -> Records:
    """Fold together the pieces of one flow, and each request with the record of its reply."""
    is_half = ~has_reply(records.flows) & (records.flows["state"] == State.UNKNOWN)
    is_half |= records.metadata["is_piece"] & (
        is_icmp(records.flows) | (records.flows["protocol"] == TCP)
    )
    if not is_half.any():
        return records
    halves = records.filter(is_half)
    halves = halves.take(argsort_flows(halves.flows))
    keys, ways = _keys(halves.flows)
    parts = np.select(
        [
            only_opens(halves) | is_icmp_request(halves.flows),
            only_answers(halves) | is_icmp_reply(halves.flows),
        ],
        [_ASKS, _ANSWERS],
        _UNSURE,
    )
    metadata = halves.metadata
    by_key = [metadata["is_piece"], *(keys[column] for column in KEY_COLUMNS)]
    # Of two records with the same time, the likelier request goes first.
    order = np.lexsort(
        [metadata["src_flags"], ways, *_doubts(halves), parts, keys["start_us"], *by_key]
    )
    halves, ways, parts = halves.take(order), ways[order], parts[order]

    flows, metadata = halves.flows, halves.metadata
    begins = ~(same_as_previous(keys.take(order), KEY_COLUMNS))
    begins |= ~same_as_previous(metadata, ["is_piece"])
    opens = (metadata["src_flags"] > 0) & (metadata["src_flags"] & SYN > 0)
    starts_s = flows["start_us"] / SECOND_US
    ends_s = starts_s + np.nan_to_num(flows["duration_s"])
    _mark_beginnings(starts_s, ends_s, ways, opens, metadata["is_piece"].copy(), begins)
    return concat_records([records.filter(~is_half), _merged(halves, begins, ways, parts)])


def _keys(flows: Flows) -> tuple[Flows, Mask]:
    """One key for both directions, with the higher port first, and which records go against it."""
    keys = flows.copy()
    # Exporters agree on no ports for an ICMP reply, so a question pairs with whatever comes back.
    is_exchange = is_icmp_request(flows) | is_icmp_reply(flows)
    is_exchange |= is_icmp(flows) & (flows["src_port"] == NO_PORT)
    keys["src_port"][is_exchange] = keys["dst_port"][is_exchange] = NO_PORT
    return keys, to_canonical_order(keys, ("low", "high", "port"))


def _doubts(records: Records) -> list[Mask]:
    """Signs that a record is a reply, the weakest first."""
    flows = records.flows
    # A refusal has no options, and nearly every SYN has some.
    is_bare = (flows["protocol"] == TCP) & (records.metadata["sizes_from"] == FROM_IP)
    is_bare &= (flows["src_packets"] == 1) & (flows["src_bytes"] == header_bytes(flows))
    return [looks_reversed(flows), is_bare]


@kernel
def _mark_beginnings(
    starts_s: Array, ends_s: Array, ways: Mask, opens: Mask, is_piece: Mask, begins: Mask
) -> None:
    """`begins` comes set where the key changes, and is set wherever else a flow begins.

    An exporter cuts a long connection into many records. Any other log has one for each way.
    """
    first, reach_s = 0, 0.0
    for at in range(len(begins)):
        same_way = ways[at] == ways[first]
        is_another = opens[at] and same_way if is_piece[at] else same_way or at > first + 1
        if begins[at] or is_another or starts_s[at] - reach_s > _MAX_WAIT_S:
            begins[at], first, reach_s = True, at, ends_s[at]
        reach_s = max(reach_s, ends_s[at])


def _merged(halves: Records, begins: Mask, ways: Mask, parts: Array) -> Records:
    firsts, numbers = np.flatnonzero(begins), np.cumsum(begins) - 1
    # The surest request leads, or else the first record. Flags will give the flow a state that
    # passes for certain, so where they are known the ports must have their say here.
    is_servers = looks_reversed(halves.flows) & (halves.metadata["src_flags"] > 0)
    leaders = np.lexsort([is_servers, parts, numbers])[firsts]
    is_reply = ways != ways[leaders][numbers]
    merged = halves.take(leaders)
    flows, metadata = halves.flows, halves.metadata
    is_two_way = has_reply(flows)
    is_paired = np.logical_or.reduceat(is_reply | is_two_way, firsts)

    start_us = merged.flows["start_us"] = flows["start_us"][firsts]
    delays_s = (flows["start_us"] - start_us[numbers]) / SECOND_US
    # Pieces that give no length of their own still show how long the flow went on.
    at_least_s = np.where(metadata["is_piece"] & (delays_s > 0), delays_s, np.nan)
    ends_s = np.fmax(delays_s + flows["duration_s"], at_least_s)
    merged.flows["duration_s"] = np.fmax.reduceat(ends_s, firsts)
    for side, is_its, is_seen in (("src", ~is_reply, True), ("dst", is_reply, is_paired)):
        for unit in ("packets", "bytes"):
            sent = np.select([is_its, is_two_way], [flows[f"src_{unit}"], flows[f"dst_{unit}"]])
            total = np.add.reduceat(sent, firsts)
            np.copyto(merged.flows[f"{side}_{unit}"], total, where=is_seen)
        seen = np.select([is_its, is_two_way], [metadata["src_flags"], metadata["dst_flags"]])
        flags = np.bitwise_or.reduceat(seen, firsts)
        np.copyto(merged.metadata[f"{side}_flags"], flags.clip(NO_FLAGS), where=is_seen)
    return merged


def only_opens(records: Records) -> Array:
    """The source sent SYN and never ACK, which no server does."""
    flags = records.metadata["src_flags"]
    return np.asarray((records.flows["protocol"] == TCP) & (flags & (SYN | ACK) == SYN))


def only_answers(records: Records) -> Array:
    """The source sent nothing but SYN-ACKs, or nothing but refusals."""
    flags, is_single = records.metadata["src_flags"], records.flows["src_packets"] == 1
    # Over several packets, a client's SYN and its ACK add up to the same flags.
    is_servers = is_single | looks_reversed(records.flows)
    answers = (flags & ~ACK == RST) | ((flags == SYN | ACK) & is_servers)
    return np.asarray((records.flows["protocol"] == TCP) & answers)
