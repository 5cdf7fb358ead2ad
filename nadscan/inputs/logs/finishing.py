"""Records made into flows, for any set of them that has all the records of its pairs of hosts."""

from collections.abc import Callable

import numpy as np

from nadscan.flow import Array, Flows, Mask, counts_a_reply
from nadscan.inputs.direction import orient
from nadscan.inputs.logs import repeats
from nadscan.inputs.logs.flags import set_states
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.silence import Replies
from nadscan.inputs.logs.sizes import to_payload
from nadscan.inputs.report import Accounts, InputReport


def without_repeats(
    records: Records, captured: Array, reports: Accounts | list[InputReport]
) -> Records:
    """`captured` are the `flow_numbers` of the captures' flows."""
    finders: list[tuple[str, Callable[[Records], Mask]]] = [
        ("also in another input", lambda records: repeats.in_capture(records, captured)),
        ("also in another input", repeats.in_earlier_log),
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
    # AWS gives the times of an interval of up to a minute, however briefly packets came in it.
    is_lone = records.notes["is_one_way"] & (flows["src_packets"] == 1) & ~counts_a_reply(flows)
    flows["duration_s"][is_lone & (flows["duration_s"] > 0)] = 0
    replies.count_silence(records)
    to_payload(records)
    set_states(records)
    orient(flows)
    return flows
