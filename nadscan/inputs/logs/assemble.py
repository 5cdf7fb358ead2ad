"""The records of all of a run's logs, made into flows."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from nadscan.flow import Flows, Mask, join_flows
from nadscan.inputs.direction import orient
from nadscan.inputs.logs import repeats, sampling
from nadscan.inputs.logs.batch import Batch, Log
from nadscan.inputs.logs.dates import settle_times
from nadscan.inputs.logs.flags import set_states
from nadscan.inputs.logs.labels import settle_labels
from nadscan.inputs.logs.packet_list import flows_of_packets
from nadscan.inputs.logs.pairing import count_silence, pair_records
from nadscan.inputs.logs.records import Records, drain_records, join_records
from nadscan.inputs.logs.sizes import to_payload
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.report import InputReport
from nadscan.inputs.uids import Uids
from nadscan.table import Table, join_tables


def assemble(
    logs: Sequence[Log], captured: Flows, options: ReadOptions, uids: Uids
) -> tuple[Flows, Table | None]:
    """The flows, and the features that the first of them came with. Empties the logs' lists."""
    settle_labels(logs)
    suspects = []
    for origin, (_, batches) in enumerate(logs):
        for batch in batches:
            batch.records.notes["origin"] = origin
        suspects += [origin] * any(batch.dialect.may_be_sampled for batch in batches)

    plain: list[Records] = []
    listed: list[Batch] = []
    described: list[Batch] = []
    for batch in settle_times(logs, options):
        if batch.uids is not None:
            uids.add(batch.records.flows, batch.uids)
        if batch.features is None:
            plain.append(batch.records)
        else:
            (listed if batch.dialect.lists_packets else described).append(batch)
    pa.default_memory_pool().release_unused()
    records = drain_records(plain)
    reports = [report for report, _ in logs]
    records = without_repeats(records, captured, reports)
    parts = [flows_of_records(records, suspects, reports)]
    if listed:
        parts.append(flows_of_packets(*_joined(listed)))
    if not described:
        return parts[0] if len(parts) == 1 else join_flows(parts), None
    # A row's own counters are about the source that it names, so it is neither paired nor turned.
    records, features = _joined(described)
    return join_flows([records.flows, *parts]), features


def _joined(batches: list[Batch]) -> tuple[Records, Table]:
    tables = [batch.features for batch in batches if batch.features is not None]
    return join_records([batch.records for batch in batches]), join_tables(tables)


def without_repeats(records: Records, captured: Flows, reports: list[InputReport]) -> Records:
    finders: list[tuple[str, Callable[[Records], Mask]]] = [
        ("also in another input", lambda records: repeats.in_capture(records, captured)),
        ("also in another input", repeats.in_earlier_log),
        ("also seen at another interface", repeats.seen_elsewhere),
        ("outdated by a later row", repeats.superseded),
    ]
    for reason, find in finders:
        is_repeat = find(records)
        for origin, count in enumerate(np.bincount(records.notes["origin"][is_repeat])):
            reports[origin].withdraw(reason, int(count))
        records = records.only(~is_repeat)
    return records


def flows_of_records(records: Records, suspects: list[int], reports: list[InputReport]) -> Flows:
    """Changes the records. `suspects` are the logs that could be sampled without saying so."""
    records = pair_records(records)

    sampled = sampling.sampled_origins(records, suspects)
    for origin in sampled:
        sampling.refuse(reports[origin])
    records = records.only(~np.isin(records.notes["origin"], sampled))

    count_silence(records)
    to_payload(records)
    set_states(records)
    orient(records.flows)
    return records.flows
