"""The records of all of a run's logs, given their times and labels, and dealt into bins.

Whatever makes flows of records compares only those between the same two hosts, so a bin that
has all the records of its pairs needs no other.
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

    def applied(self, kept: StoredObject[LogBatch], accounts: ReportsByLog) -> LogBatch:
        batch = kept.read()
        flows, batch.records.metadata["origin"] = batch.records.flows, self.origin
        if self.labels is not None:
            flows["label"] = self.labels[flows["label"]]
        self.conventions.apply(batch.records)
        return self.times.applied(batch, accounts[self.origin])


@dataclass(frozen=True)
class PartitionedRecords:
    flows: PartitionedRows
    metadata: PartitionedRows
    sampled_us: Array


def rules_of(logs: Sequence[Log], options: ReadOptions) -> Iterator[tuple[Log, LogRules]]:
    """Of the logs whose times leave no doubt. The others' reports say why."""
    names = attack_labels(log.report for log in logs)
    rules = time_rules([(log.report, log.stats) for log in logs], options)
    # From all logs, as a file of five quiet minutes may show little.
    shown = reduce(or_, (log.stats.conventions for log in logs), ExporterConventions())
    for origin, (log, times) in enumerate(zip(logs, rules, strict=True)):
        if times:
            labels = label_codes(log.report.attack_labels, names) if log.stats.has_label else None
            yield log, LogRules(origin, times, labels, shown)


def partition_by_host_pair(
    logs: Sequence[tuple[Log, LogRules]],
    count: int,
    workers: Workers,
    store: Store,
    accounts: ReportsByLog,
    uids: Uids,
) -> list[PartitionedRecords]:
    """Takes the logs' plain batches, and adds to the accounts and the uids."""
    batches = [(rule, kept) for log, rule in logs for kept, _ in log.plain]
    tasks = split_into_tasks(batches, (rows for log, _ in logs for _, rows in log.plain))[::-1]
    del batches
    for log, _ in logs:
        log.plain.clear()
    dealing, found = partial(_deal, count, store, workers.store()), []
    for dealt, own, part in workers.map(dealing, (tasks.pop() for _ in range(len(tasks)))):
        found.append(dealt)
        accounts.merge(own)
        uids.add(part)
    return found


def _deal(
    count: int, store: Store, lasting: Store, task: list[tuple[LogRules, StoredObject[LogBatch]]]
) -> tuple[PartitionedRecords, ReportsByLog, UidPart | None]:
    accounts = ReportsByLog()
    batches = [rule.applied(kept, accounts) for rule, kept in task]
    records = concat_records([batch.records for batch in batches])
    bins = hash_partitions(host_pair_hashes(records.flows), count)
    flows, metadata = (
        partition(rows, bins, count, store) for rows in (records.flows, records.metadata)
    )
    return (
        PartitionedRecords(flows, metadata, sample_times(records.flows)),
        accounts,
        uid_part(batches, lasting),
    )
