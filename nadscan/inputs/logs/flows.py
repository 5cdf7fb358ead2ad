"""All of a run's logs, made into flows and put in one order with those of its captures."""

from collections.abc import Sequence

from nadscan.core.flow import Flows
from nadscan.core.table import Table, concat_tables
from nadscan.engine.partitions import PartitionedRows, partition_count
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import ReportsByLog
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.biflow.assemble import assemble
from nadscan.inputs.logs.biflow.packet_list import flows_of_packets
from nadscan.inputs.logs.normalise import partition_by_host_pair, rules_of
from nadscan.inputs.logs.records import LogBatch, Records, concat_records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sorting import UnsortedFlows
from nadscan.inputs.timeline import Timeline, argsort_flows
from nadscan.inputs.zeek_uids import Uids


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
