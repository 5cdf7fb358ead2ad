"""All of a run's logs, made into flows and put in one order with those of its captures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol

import numpy as np

from nadscan.core.flow import FLOW, Array, Flows
from nadscan.core.hashes import flow_hashes, host_pair_hashes
from nadscan.core.table import Table, concat_tables
from nadscan.engine.partitions import (
    PartitionedRows,
    hash_partitions,
    partition,
    partition_count,
    pieces,
    split_into_tasks,
)
from nadscan.engine.store import Store, StoredArray, StoredObject, read_concatenated
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import ReportsByLog
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.biflow.duplicates import without_repeats
from nadscan.inputs.logs.biflow.finalise import flows_of_paired
from nadscan.inputs.logs.biflow.packet_list import flows_of_packets
from nadscan.inputs.logs.biflow.pairing import pair_records
from nadscan.inputs.logs.biflow.visibility import ReplyVisibility
from nadscan.inputs.logs.normalise import PartitionedRecords, partition_by_host_pair, rules_of
from nadscan.inputs.logs.records import METADATA, LogBatch, Records, concat_records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import Timeline, TimePartitions, UnsortedFlows, argsort_flows
from nadscan.inputs.zeek_uids import Uids

_NUMBER = np.dtype(np.int64)


def timeline_of_logs(
    logs: Sequence[Log], captured: UnsortedFlows, options: ReadOptions, workers: Workers
) -> tuple[Timeline, Table | None, Uids]:
    """Also the flows' own features, if all of them came with any, and their uids."""
    ruled, accounts, uids = list(rules_of(logs, options)), ReportsByLog(), Uids()
    rows = sum(rows for log, _ in ruled for _, rows in log.plain)
    described = [rule.applied(kept, accounts) for log, rule in ruled for kept in log.with_features]
    parts, features = flows_with_own_features(described)
    of_captures, sampled, runs = list(captured.parts), list[int](), list[PartitionedRows]()
    with workers.temporary_store() as by_time:
        with workers.temporary_store() as by_pair:
            for flows in parts:
                captured.add(flows, by_time)
            dealt = partition_by_host_pair(
                ruled, partition_count(rows), workers, by_pair, accounts, uids
            )
            time_partitions = captured.bins(by_time, [one.sampled_us for one in dealt], rows)
            if dealt:
                runs, own, sampled = assemble(dealt, logs, of_captures, time_partitions, workers)
                accounts.merge(own)
            del dealt, of_captures  # Which makes room for the timeline.
        timeline = captured.timeline(time_partitions, workers, runs)
    for origin, account in accounts.items():
        logs[origin].report.merge(account)
    for origin in sampled:
        sampling.refuse(logs[origin].report)
    return timeline, features if features and len(features) == len(timeline) else None, uids


def flows_with_own_features(batches: Sequence[LogBatch]) -> tuple[list[Flows], Table | None]:
    """The flows, and in the order of `timeline.sort_flows` the features of those that had any."""
    parts, features = [], None
    if listed := [batch for batch in batches if batch.lists_packets]:
        parts.append(flows_of_packets(*_joined(listed)))
    # A row's own counters are about the source that it names, so it is neither paired nor turned.
    if counted := [batch for batch in batches if not batch.lists_packets]:
        records, table = _joined(counted)
        parts.append(records.flows)
        features = table[argsort_flows(records.flows)]
    return parts, features


def _joined(batches: list[LogBatch]) -> tuple[Records, Table]:
    tables = [batch.features for batch in batches if batch.features is not None]
    return concat_records([batch.records for batch in batches]), concat_tables(tables)


class _Paired(Protocol):
    def read(self) -> tuple[Records, ReportsByLog]: ...


@dataclass(frozen=True)
class _Bin:
    flows: list[StoredArray]
    metadata: list[StoredArray]
    captured: list[StoredArray]

    def read(self) -> tuple[Records, ReportsByLog]:
        records = Records(
            read_concatenated(self.flows, FLOW), read_concatenated(self.metadata, METADATA)
        )
        captured, accounts = read_concatenated(self.captured, _NUMBER), ReportsByLog()
        return pair_records(without_repeats(records, captured, accounts)), accounts


def assemble(
    dealt: Sequence[PartitionedRecords],
    logs: Sequence[Log],
    captured: Sequence[StoredArray],
    time_partitions: TimePartitions,
    workers: Workers,
) -> tuple[list[PartitionedRows], ReportsByLog, list[int]]:
    """The flows, what was left out of them, and the logs that proved to be sampled."""
    count = len(dealt[0].flows.bounds) - 1
    suspects = [origin for origin, log in enumerate(logs) if log.stats.may_be_sampled]
    with workers.temporary_store() as store:
        tasks = split_into_tasks(captured, map(len, captured))
        numbers = list(workers.map(partial(_deal_numbers, count, store), tasks))
        columns = ([one.flows for one in dealt], [one.metadata for one in dealt], numbers)
        bins: Iterable[_Paired] = map(_Bin, *(pieces(runs, count) for runs in columns))
        sampled, replies = list[int](), ReplyVisibility()
        if suspects or any(log.stats.is_one_way for log in logs):
            kept, sampled = _judge_sampling(bins, count, suspects, len(logs), workers, store)
            bins, replies = (
                kept,
                ReplyVisibility.total(workers.map(partial(_replies, sampled), kept)),
            )
        finish = partial(_finish, sampled, store.put_object(replies), time_partitions)
        runs, accounts = [], ReportsByLog()
        for run, own in workers.map(finish, bins):
            runs.append(run)
            accounts.merge(own)
    return runs, accounts, sampled


def _deal_numbers(count: int, store: Store, parts: list[StoredArray]) -> PartitionedRows:
    flows = read_concatenated(parts, FLOW)
    return partition(
        flow_hashes(flows), hash_partitions(host_pair_hashes(flows), count), count, store
    )


def _judge_sampling(
    bins: Iterable[_Paired],
    count: int,
    suspects: list[int],
    logs: int,
    workers: Workers,
    store: Store,
) -> tuple[list[_Paired], list[int]]:
    """Also gives the bins again, in a form that need not be paired anew."""
    kept: list[_Paired] = []
    runs, counts = [], sampling.Counts.none(logs)
    for paired, own, run in workers.map(partial(_keep, count, suspects, logs, store), bins):
        kept.append(paired)
        runs.append(run)
        counts += own
    totals = workers.map(partial(_host_totals, logs), pieces(runs, count))
    return kept, sampling.sampled_origins(suspects, counts, reduce(np.add, totals))


def _keep(
    count: int, suspects: list[int], logs: int, store: Store, one: _Paired
) -> tuple[_Paired, sampling.Counts, PartitionedRows]:
    records, accounts = one.read()
    suspected = records.filter(np.isin(records.metadata["origin"], suspects))
    ends = sampling.ends_of(suspected)
    run = partition(ends, hash_partitions(ends["host"].copy(), count), count, store)
    return store.put_object((records, accounts)), sampling.Counts.of(suspected, logs), run


def _host_totals(logs: int, parts: list[StoredArray]) -> Array:
    return sampling.host_totals(read_concatenated(parts, sampling.END), logs)


def _unsampled(sampled: list[int], one: _Paired) -> tuple[Records, ReportsByLog]:
    records, accounts = one.read()
    return records.filter(~np.isin(records.metadata["origin"], sampled)), accounts


def _replies(sampled: list[int], one: _Paired) -> ReplyVisibility:
    return ReplyVisibility.of(_unsampled(sampled, one)[0])


def _finish(
    sampled: list[int],
    replies: StoredObject[ReplyVisibility],
    time_partitions: TimePartitions,
    one: _Paired,
) -> tuple[PartitionedRows, ReportsByLog]:
    records, accounts = _unsampled(sampled, one)
    return time_partitions.partition(flows_of_paired(records, replies.read())), accounts
