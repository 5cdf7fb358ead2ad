"""Resolve the times and labels of all logs' records, and partition the records by host pair.

Every later step compares only records between the same two hosts, so each partition can be made
into flows without the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from nadscan.core.flow import Array
from nadscan.core.hashes import host_pair_hashes
from nadscan.engine.partitions import PartitionedRows, hash_partitions, partition, split_into_tasks
from nadscan.engine.store import Store, StoredObject
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import ReportsByLog, attack_labels
from nadscan.inputs.logs.biflow.exporters import ExporterConventions
from nadscan.inputs.logs.fields.labels import label_codes
from nadscan.inputs.logs.records import LogBatch, concat_records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.logs.time_rules import TimeRule, time_rules
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import sample_times
from nadscan.inputs.zeek_uids import UidPart, Uids, uid_part


@dataclass(frozen=True)
class LogRules:
    """How to read the batches of one log."""

    origin: int
    times: TimeRule
    labels: Array | None
    conventions: ExporterConventions

    def apply(self, stored: StoredObject[LogBatch], reports: ReportsByLog) -> LogBatch:
        batch = stored.read()
        flows, batch.records.metadata["origin"] = batch.records.flows, self.origin
        if self.labels is not None:
            flows["label"] = self.labels[flows["label"]]
        self.conventions.apply(batch.records)
        return self.times.apply(batch, reports[self.origin])


@dataclass(frozen=True)
class PartitionedRecords:
    flows: PartitionedRows
    metadata: PartitionedRows
    time_samples_us: Array


def resolve_rules(logs: Sequence[Log], options: ReadOptions) -> Iterator[tuple[Log, LogRules]]:
    """Yield each log with its rules. A log with ambiguous times is left out and reported."""
    names = attack_labels(log.report for log in logs)
    rules = time_rules([(log.report, log.stats) for log in logs], options)
    # Conventions are pooled over all logs, because a file of five quiet minutes may show few.
    conventions = reduce(or_, (log.stats.conventions for log in logs), ExporterConventions())
    for origin, (log, times) in enumerate(zip(logs, rules, strict=True)):
        if times:
            labels = label_codes(log.report.attack_labels, names) if log.stats.has_label else None
            yield log, LogRules(origin, times, labels, conventions)


def partition_by_host_pair(
    logs: Sequence[tuple[Log, LogRules]],
    count: int,
    workers: Workers,
    store: Store,
    reports: ReportsByLog,
    uids: Uids,
) -> list[PartitionedRecords]:
    """Consume the logs' batches that have no features. Add to the reports and the uids."""
    batches = [(rules, batch) for log, rules in logs for batch, _ in log.without_features]
    sizes = (rows for log, _ in logs for _, rows in log.without_features)
    tasks = split_into_tasks(batches, sizes)[::-1]
    del batches
    for log, _ in logs:
        log.without_features.clear()
    run_task, parts = partial(_partition_task, count, store, workers.store()), []
    for part, counted, task_uids in workers.map(run_task, (tasks.pop() for _ in range(len(tasks)))):
        parts.append(part)
        reports.merge(counted)
        uids.add(task_uids)
    return parts


def _partition_task(
    count: int, store: Store, uid_store: Store, task: list[tuple[LogRules, StoredObject[LogBatch]]]
) -> tuple[PartitionedRecords, ReportsByLog, UidPart | None]:
    reports = ReportsByLog()
    batches = [rules.apply(batch, reports) for rules, batch in task]
    records = concat_records([batch.records for batch in batches])
    partition_ids = hash_partitions(host_pair_hashes(records.flows), count)
    flows = partition(records.flows, partition_ids, count, store)
    metadata = partition(records.metadata, partition_ids, count, store)
    part = PartitionedRecords(flows, metadata, sample_times(records.flows))
    return part, reports, uid_part(batches, uid_store)
