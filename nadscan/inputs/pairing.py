"""One-way records, as NetFlow-style logs have them, joined into two-way flows."""

import numpy as np

from nadscan.flow import (
    KEY_COLUMNS,
    NO_PORT,
    SECOND_US,
    Flows,
    State,
    counts_a_reply,
    is_icmp,
    join_flows,
)
from nadscan.icmp import is_icmp_question
from nadscan.inputs.direction import turn
from nadscan.timeline import in_order

_LONGEST_WAIT_US = 60 * SECOND_US  # Exporters that aggregate by the minute are this coarse.


def pair_records(flows: Flows) -> Flows:
    """Fold each record that shows no reply together with the record of that reply.

    A record with no partner stays as it is: the log may never show replies at all.
    """
    one_way = ~counts_a_reply(flows) & (flows["state"] == State.UNKNOWN)
    if not one_way.any():
        return flows
    records = in_order(flows.compress(one_way))

    # Both directions get one key, with the higher port first. That side is the likelier client,
    # so it also goes first when the two records have the same time.
    keys = records.copy()
    # Exporters agree on no ports for an ICMP reply, so a question pairs with whatever comes back.
    is_question = is_icmp_question(records)
    is_exchange = is_question | (is_icmp(records) & (records["src_port"] == NO_PORT))
    keys["src_port"][is_exchange] = keys["dst_port"][is_exchange] = NO_PORT
    swapped = (keys["src_port"] < keys["dst_port"]) | (
        (keys["src_port"] == keys["dst_port"]) & (keys["src_low"] < keys["dst_low"])
    )
    turn(keys, swapped)
    order = np.lexsort(
        [swapped, ~is_question, keys["start_us"], *(keys[column] for column in KEY_COLUMNS)]
    )
    records, keys, swapped = records.take(order), keys.take(order), swapped[order]

    answered = np.logical_and.reduce(
        [
            swapped[1:] != swapped[:-1],
            np.diff(keys["start_us"]) <= _LONGEST_WAIT_US,
            *(keys[column][1:] == keys[column][:-1] for column in KEY_COLUMNS),
        ]
    )
    # In a run of alternating records, the first pairs with the second, the third with the fourth.
    places = np.arange(len(answered))
    run_starts = np.maximum.accumulate(np.where(answered, 0, places + 1))
    requests = np.flatnonzero(answered & ((places - run_starts) % 2 == 0))
    replies = records.take(requests + 1)

    delay_s = (replies["start_us"] - records["start_us"][requests]) / SECOND_US
    durations = records["duration_s"]
    durations[requests] = np.maximum(durations[requests], delay_s + replies["duration_s"])
    records["dst_packets"][requests] = replies["src_packets"]
    records["dst_bytes"][requests] = replies["src_bytes"]
    return join_flows([flows.compress(~one_way), np.delete(records, requests + 1)])
