"""Assemble the records of all logs into flows, and sort them together with the captured flows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows
from nadscan.core.hashes import flow_hashes, host_pair_hashes
from nadscan.core.table import Table, concat_tables
from nadscan.engine import partitions
from nadscan.engine.partitions import PartitionedRows, hash_partitions, partition, partition_count
from nadscan.engine.store import Store, StoredArray, StoredObject, read_concatenated
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import ReportsByLog
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.biflow.duplicates import drop_duplicates
from nadscan.inputs.logs.biflow.finalise import finalise_flows
from nadscan.inputs.logs.biflow.packet_list import flows_of_packets
from nadscan.inputs.logs.biflow.pairing import pair_records
from nadscan.inputs.logs.biflow.visibility import ReplyVisibility
from nadscan.inputs.logs.normalise import (
    LogRules,
    PartitionedRecords,
    partition_by_host_pair,
    resolve_rules,
)
from nadscan.inputs.logs.records import METADATA, LogBatch, Records, concat_records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import Timeline, TimePartitions, UnsortedFlows, argsort_flows
from nadscan.inputs.zeek_uids import Uids

_Slices = list[StoredArray]
_Rates = dict[int, int | None]  # The logs that prove to be sampled, each with its rate if known.
# Returns the paired records of one partition, and reports of the duplicates that were dropped.
_Partition = Callable[[], tuple[Records, ReportsByLog]]


def timeline_of_logs(
    logs: Sequence[Log], captured: UnsortedFlows, options: ReadOptions, workers: Workers
) -> tuple[Timeline, Table | None, Uids]:
    """Return the timeline, the features that the logs give (if every flow has them), and uids."""
    readable, reports, uids = list(resolve_rules(logs, options)), ReportsByLog(), Uids()
    rows = sum(count for log, _ in readable for _, count in log.without_features)
    parts, features = _flows_with_features(readable, reports)
    from_pcaps = list(captured.parts)
    with workers.temporary_store() as time_store:
        with workers.temporary_store() as pair_store:
            for flows in parts:
                captured.add(flows, time_store)
            count = partition_count(rows)
            records = partition_by_host_pair(readable, count, workers, pair_store, reports, uids)
            _merge_reports(logs, reports)
            samples_us = [part.time_samples_us for part in records]
            by_time = captured.time_partitions(time_store, samples_us, rows)
            from_logs = _assemble(records, logs, from_pcaps, by_time, workers) if records else []
            del records, from_pcaps  # This makes room for the timeline.
        timeline = captured.timeline(by_time, workers, from_logs)
    return timeline, features if features and len(features) == len(timeline) else None, uids


def _flows_with_features(
    logs: Sequence[tuple[Log, LogRules]], reports: ReportsByLog
) -> tuple[list[Flows], Table | None]:
    """Return the flows, and any features of theirs in the order of `timeline.sort_flows`."""
    batches = [rules.apply(batch, reports) for log, rules in logs for batch in log.with_features]
    parts, features = [], None
    if packet_lists := [batch for batch in batches if batch.lists_packets]:
        parts.append(flows_of_packets(*_concat(packet_lists)))
    # A row's counters describe the source that it names, so it is not paired or reversed.
    if with_counters := [batch for batch in batches if not batch.lists_packets]:
        records, table = _concat(with_counters)
        parts.append(records.flows)
        features = table[argsort_flows(records.flows)]
    return parts, features


def _concat(batches: list[LogBatch]) -> tuple[Records, Table]:
    tables = [batch.features for batch in batches if batch.features is not None]
    return concat_records([batch.records for batch in batches]), concat_tables(tables)


def _pair(flows: _Slices, metadata: _Slices, captured: _Slices) -> tuple[Records, ReportsByLog]:
    records = Records(read_concatenated(flows, FLOW), read_concatenated(metadata, METADATA))
    hashes, reports = read_concatenated(captured, np.dtype(np.int64)), ReportsByLog()
    return pair_records(drop_duplicates(records, hashes, reports)), reports


def _assemble(
    records: Sequence[PartitionedRecords],
    logs: Sequence[Log],
    captured: _Slices,
    by_time: TimePartitions,
    workers: Workers,
) -> list[PartitionedRows]:
    """Return the flows. Add the duplicates and any sampling to the logs' reports."""
    count = len(records[0].flows.bounds) - 1
    suspects = [origin for origin, log in enumerate(logs) if log.stats.may_be_sampled]
    with workers.temporary_store() as store:
        tasks = partitions.split_into_tasks(captured, map(len, captured))
        hashes = list(workers.map(partial(_partition_hashes, count, store), tasks))
        columns = ([part.flows for part in records], [part.metadata for part in records], hashes)
        pieces = zip(*(partitions.slices(column, count) for column in columns), strict=True)
        parts: Iterable[_Partition] = (partial(_pair, *piece) for piece in pieces)

        sampled, replies = _Rates(), ReplyVisibility()
        if suspects or any(log.stats.is_one_way for log in logs):
            # These steps read the partitions again, so store them once they are paired.
            pair = partial(_pair_and_store, count, suspects, len(logs), store)
            parts, counts, ends = zip(*workers.map(pair, parts), strict=True)
            hosts = workers.map(partial(_host_totals, len(logs)), partitions.slices(ends, count))
            sampled = sampling.inferred_rates(suspects, reduce(add, counts), reduce(add, hosts))
            replies = ReplyVisibility.total(workers.map(partial(_visibility, sampled), parts))
        finish, partitioned = partial(_finish, sampled, store.put_object(replies), by_time), []
        for flows, dropped in workers.map(finish, parts):
            partitioned.append(flows)
            _merge_reports(logs, dropped)
    for origin, rate in sampled.items():
        if rate:
            logs[origin].report.blind_spots.add(sampling.BLIND_SPOT)
        else:
            sampling.refuse(logs[origin].report)
    return partitioned


def _merge_reports(logs: Sequence[Log], reports: ReportsByLog) -> None:
    for origin, report in reports.items():
        logs[origin].report.merge(report)


def _partition_hashes(count: int, store: Store, parts: _Slices) -> PartitionedRows:
    flows = read_concatenated(parts, FLOW)
    partition_ids = hash_partitions(host_pair_hashes(flows), count)
    return partition(flow_hashes(flows), partition_ids, count, store)


def _pair_and_store(
    count: int, suspects: list[int], log_count: int, store: Store, part: _Partition
) -> tuple[_Partition, sampling.Counts, PartitionedRows]:
    records, reports = part()
    suspected = records.filter(np.isin(records.metadata["origin"], suspects))
    suspected = suspected.filter(suspected.flows["sampling"] == 0)
    ends = sampling.data_endpoints(suspected)
    by_host = partition(ends, hash_partitions(ends["host"].copy(), count), count, store)
    counts = sampling.Counts.of(suspected, log_count)
    return store.put_object((records, reports)).read, counts, by_host


def _host_totals(log_count: int, parts: _Slices) -> Array:
    return sampling.host_totals(read_concatenated(parts, sampling.ENDPOINT), log_count)


def _read_with_rates(sampled: _Rates, part: _Partition) -> tuple[Records, ReportsByLog]:
    """Leave out the logs whose rate is unknown."""
    records, reports = part()
    if sampled:
        unknown = [origin for origin, rate in sampled.items() if not rate]
        records = records.take(np.flatnonzero(~np.isin(records.metadata["origin"], unknown)))
        sampling.set_inferred_rates(records, {n: rate for n, rate in sampled.items() if rate})
    return records, reports


def _visibility(sampled: _Rates, part: _Partition) -> ReplyVisibility:
    return ReplyVisibility.of(_read_with_rates(sampled, part)[0])


def _finish(
    sampled: _Rates,
    replies: StoredObject[ReplyVisibility],
    by_time: TimePartitions,
    part: _Partition,
) -> tuple[PartitionedRows, ReportsByLog]:
    records, reports = _read_with_rates(sampled, part)
    return by_time.partition(finalise_flows(records, replies.read())), reports
