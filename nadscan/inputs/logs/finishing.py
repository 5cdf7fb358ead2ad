"""Records made into flows, for any set of them that has all the records of its pairs of hosts."""

from collections.abc import Callable

import numpy as np

from nadscan.flow import Array, Flows, Mask
from nadscan.inputs.direction import orient
from nadscan.inputs.logs import repeats
from nadscan.inputs.logs.flags import set_states
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.silence import Replies
from nadscan.inputs.logs.sizes import to_payload
from nadscan.inputs.report import REPEATED, Accounts, InputReport

_LONGEST_INTERVAL_S, _MANY_PACKETS = 600, 1000


def without_repeats(
    records: Records, captured: Array, reports: Accounts | list[InputReport]
) -> Records:
    """`captured` are the `flow_numbers` of the captures' flows."""
    finders: list[tuple[str, Callable[[Records], Mask]]] = [
        (REPEATED, lambda records: repeats.in_capture(records, captured)),
        (REPEATED, repeats.in_earlier_log),
        ("also seen at another interface", repeats.seen_elsewhere),
        ("outdated by a later row", repeats.superseded),
    ]
    for reason, find in finders:
        is_repeat = find(records)
        origins, counts = np.unique(records.notes["origin"][is_repeat], return_counts=True)
        for origin, count in zip(origins.tolist(), counts.tolist(), strict=True):
            reports[origin].withdraw(reason, count)
        records = records.only(~is_repeat)
    return records


def flows_of_paired(records: Records, replies: Replies) -> Flows:
    """Changes the records."""
    flows = records.flows
    _forget_intervals(records)
    replies.count_silence(records)
    to_payload(records)
    set_states(records)
    orient(flows)
    return flows


def _forget_intervals(records: Records) -> None:
    """A login of a second is given the whole minute in which it fell, or two of them.

    For a flow of many packets the interval is kept, as it still gives the least possible rate.
    """
    if not records.notes["is_interval"].any():
        return
    flows, spans_s = records.flows, records.flows["duration_s"]
    packets = flows["src_packets"] + np.nan_to_num(flows["dst_packets"])
    may_be_brief = (spans_s > 0) & (spans_s <= 2 * _LONGEST_INTERVAL_S)
    may_be_brief &= records.notes["is_interval"] & ~(packets >= _MANY_PACKETS)
    np.copyto(spans_s, np.where(packets == 1, 0, np.nan), where=may_be_brief)
