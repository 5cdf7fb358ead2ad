"""Join one-way records, such as those of NetFlow and VPC logs, into two-way flows."""

import numpy as np

from nadscan.core.flow import (
    KEY_COLUMNS,
    NO_PORT,
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    copy_flows,
    has_reply,
    is_icmp,
)
from nadscan.core.icmp import is_icmp_reply, is_icmp_request, is_untyped_icmp
from nadscan.core.protocols import ACK, RST, SYN, TCP
from nadscan.engine.jit import kernel
from nadscan.inputs.direction import looks_reversed, to_canonical_order
from nadscan.inputs.logs.records import (
    FROM_IP,
    NO_FLAGS,
    Records,
    concat_records,
    distinguishing_tenants,
    header_bytes,
    same_as_previous,
)
from nadscan.inputs.timeline import argsort_flows

_MAX_WAIT_S = 60  # Exporters that aggregate by the minute are this coarse.
_KEY = (*KEY_COLUMNS, "tenant")
_REQUEST, _UNSURE, _REPLY = range(3)


def pair_records(records: Records) -> Records:
    """Merge the records of one flow, and pair each request with its reply."""
    is_half = ~has_reply(records.flows) & (records.flows["state"] == State.UNKNOWN)
    is_icmp_or_tcp = is_icmp(records.flows) | (records.flows["protocol"] == TCP)
    is_half |= records.metadata["is_partial"] & is_icmp_or_tcp
    if not is_half.any():
        return records
    halves = records.filter(is_half)
    halves = halves.take(argsort_flows(halves.flows))
    keys, swapped = _keys(halves.flows)
    is_request = only_opens(halves) | is_icmp_request(halves.flows)
    is_reply = only_answers(halves) | is_icmp_reply(halves.flows)
    kinds = np.select([is_request, is_reply], [_REQUEST, _REPLY], _UNSURE)
    metadata = halves.metadata
    by_key = [metadata["is_partial"], *(keys[column] for column in _KEY)]
    # Of two records with the same time, the likelier request goes first.
    tie_breaks = [metadata["src_flags"], swapped, *_reply_hints(halves), kinds]
    order = np.lexsort([*tie_breaks, keys["start_us"], *by_key])
    halves, swapped, kinds = halves.take(order), swapped[order], kinds[order]

    flows, metadata = halves.flows, halves.metadata
    begins = ~same_as_previous(keys.take(order), _KEY)
    begins |= ~same_as_previous(metadata, ["is_partial"])
    opens = (metadata["src_flags"] > 0) & (metadata["src_flags"] & SYN > 0)
    # Among packets, a SYN that follows a SYN is a retry or its answer.
    opens[1:] &= ~(metadata["is_packet"][1:] & opens[:-1] & ~begins[1:])
    starts_s = flows["start_us"] / SECOND_US
    ends_s = starts_s + np.nan_to_num(flows["duration_s"])
    _flag_flow_starts(starts_s, ends_s, swapped, opens, metadata["is_partial"].copy(), begins)
    return concat_records([records.filter(~is_half), _merge(halves, begins, swapped, kinds)])


def _keys(flows: Flows) -> tuple[Flows, Mask]:
    """Return a key for both directions (higher port first), and which records it swaps."""
    keys = copy_flows(flows)
    keys["tenant"] = distinguishing_tenants(flows)
    # Exporters disagree on an ICMP reply's ports, so a request pairs with any reply.
    is_exchange = is_icmp_request(flows) | is_icmp_reply(flows) | is_untyped_icmp(flows)
    keys["src_port"][is_exchange] = keys["dst_port"][is_exchange] = NO_PORT
    return keys, to_canonical_order(keys, ("low", "high", "port"))


def _reply_hints(records: Records) -> list[Mask]:
    """Return masks that suggest that a record is a reply, the weakest first."""
    flows = records.flows
    # A refusal has no options, and nearly every SYN has some.
    is_bare = (flows["protocol"] == TCP) & (records.metadata["sizes_from"] == FROM_IP)
    is_bare &= (flows["src_packets"] == 1) & (flows["src_bytes"] == header_bytes(flows))
    return [looks_reversed(flows), is_bare]


@kernel
def _flag_flow_starts(
    starts_s: Array, ends_s: Array, swapped: Mask, opens: Mask, is_partial: Mask, begins: Mask
) -> None:
    """Set `begins` at each flow's first record. It must already be set where the key changes.

    An exporter splits a long connection into many records. Other logs have one per direction.
    """
    first, last_end_s = 0, 0.0
    for row in range(len(begins)):
        same_way = swapped[row] == swapped[first]
        is_new = opens[row] and same_way if is_partial[row] else same_way or row > first + 1
        if begins[row] or is_new or starts_s[row] - last_end_s > _MAX_WAIT_S:
            begins[row], first, last_end_s = True, row, ends_s[row]
        last_end_s = max(last_end_s, ends_s[row])


def _merge(halves: Records, begins: Mask, swapped: Mask, kinds: Array) -> Records:
    firsts, flow_ids = np.flatnonzero(begins), np.cumsum(begins) - 1
    # The most certain request, or else the first record, sets the direction. A state derived from
    # flags is later taken as certain, so if there are flags the ports must be considered here.
    from_server = looks_reversed(halves.flows) & (halves.metadata["src_flags"] > 0)
    primary = np.lexsort([from_server, kinds, flow_ids])[firsts]
    is_reply = swapped != swapped[primary][flow_ids]
    merged = halves.take(primary)
    flows, metadata = halves.flows, halves.metadata
    is_two_way = has_reply(flows)
    is_paired = np.logical_or.reduceat(is_reply | is_two_way, firsts)

    merged.metadata["is_directed"] &= ~np.logical_or.reduceat(is_reply, firsts)
    start_us = merged.flows["start_us"] = flows["start_us"][firsts]
    delays_s = (flows["start_us"] - start_us[flow_ids]) / SECOND_US
    # Records without a duration still give a lower bound on that of the flow.
    min_ends_s = np.where(metadata["is_partial"] & (delays_s > 0), delays_s, np.nan)
    ends_s = np.fmax(delays_s + flows["duration_s"], min_ends_s)
    merged.flows["duration_s"] = np.fmax.reduceat(ends_s, firsts)
    for unit in ("packets", "bytes"):  # If a packet was logged twice, one row may say "blocked".
        merged.flows[f"dst_{unit}"] = np.fmin.reduceat(flows[f"dst_{unit}"], firsts)
    for side, is_side, is_seen in (("src", ~is_reply, True), ("dst", is_reply, is_paired)):
        for unit in ("packets", "bytes"):
            sent = np.select([is_side, is_two_way], [flows[f"src_{unit}"], flows[f"dst_{unit}"]])
            total = np.add.reduceat(sent, firsts)
            np.copyto(merged.flows[f"{side}_{unit}"], total, where=is_seen)
        seen = np.select([is_side, is_two_way], [metadata["src_flags"], metadata["dst_flags"]])
        flags = np.bitwise_or.reduceat(seen, firsts)
        np.copyto(merged.metadata[f"{side}_flags"], flags.clip(NO_FLAGS), where=is_seen)
    return merged


def only_opens(records: Records) -> Array:
    """Select records whose source sent SYN but never ACK, which no server does."""
    flags = records.metadata["src_flags"]
    return np.asarray((records.flows["protocol"] == TCP) & (flags & (SYN | ACK) == SYN))


def only_answers(records: Records) -> Array:
    """Select records whose source sent only SYN-ACKs or only resets."""
    flags, is_single = records.metadata["src_flags"], records.flows["src_packets"] == 1
    # Over several packets, a client's SYN and its ACK add up to the same flags.
    from_server = is_single | looks_reversed(records.flows)
    answers = (flags & ~ACK == RST) | ((flags == SYN | ACK) & from_server)
    return np.asarray((records.flows["protocol"] == TCP) & answers)
