"""The records of all of a run's logs, given their times and labels, and dealt into bins.

Whatever makes flows of records compares only those between the same two hosts, so a bin that
has all the records of its pairs needs no other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from nadscan.core.flow import Array
from nadscan.core.hashes import pair_numbers
from nadscan.engine.partitions import Run, bins_by_hash, deal, in_tasks
from nadscan.engine.store import Kept, Shelf
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import Accounts, attack_labels
from nadscan.inputs.logs.biflow.exporters import Conventions
from nadscan.inputs.logs.fields.labels import label_codes
from nadscan.inputs.logs.records import Batch, join_records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.logs.time_rules import TimeRule, time_rules
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sorting import sample_times
from nadscan.inputs.zeek_uids import UidPart, Uids, uid_part


@dataclass(frozen=True)
class Rule:
    """How to read the batches of one log."""

    origin: int
    times: TimeRule
    labels: Array | None
    conventions: Conventions

    def applied(self, kept: Kept[Batch], accounts: Accounts) -> Batch:
        batch = kept.read()
        flows, batch.records.notes["origin"] = batch.records.flows, self.origin
        if self.labels is not None:
            flows["label"] = self.labels[flows["label"]]
        self.conventions.apply(batch.records)
        return self.times.applied(batch, accounts[self.origin])


@dataclass(frozen=True)
class Dealt:
    flows: Run
    notes: Run
    sampled_us: Array


def rules_of(logs: Sequence[Log], options: ReadOptions) -> Iterator[tuple[Log, Rule]]:
    """Of the logs whose times leave no doubt. The others' reports say why."""
    names = attack_labels(log.report for log in logs)
    rules = time_rules([(log.report, log.clues) for log in logs], options)
    # From all logs, as a file of five quiet minutes may show little.
    shown = reduce(or_, (log.clues.conventions for log in logs), Conventions())
    for origin, (log, times) in enumerate(zip(logs, rules, strict=True)):
        if times:
            labels = label_codes(log.report.attack_labels, names) if log.clues.has_label else None
            yield log, Rule(origin, times, labels, shown)


def deal_by_pair(
    logs: Sequence[tuple[Log, Rule]],
    count: int,
    workers: Workers,
    shelf: Shelf,
    accounts: Accounts,
    uids: Uids,
) -> list[Dealt]:
    """Takes the logs' plain batches, and adds to the accounts and the uids."""
    batches = [(rule, kept) for log, rule in logs for kept, _ in log.plain]
    tasks = in_tasks(batches, (rows for log, _ in logs for _, rows in log.plain))[::-1]
    del batches
    for log, _ in logs:
        log.plain.clear()
    dealing, found = partial(_deal, count, shelf, workers.shelf()), []
    for dealt, own, part in workers.map(dealing, (tasks.pop() for _ in range(len(tasks)))):
        found.append(dealt)
        accounts.absorb(own)
        uids.add(part)
    return found


def _deal(
    count: int, shelf: Shelf, lasting: Shelf, task: list[tuple[Rule, Kept[Batch]]]
) -> tuple[Dealt, Accounts, UidPart | None]:
    accounts = Accounts()
    batches = [rule.applied(kept, accounts) for rule, kept in task]
    records = join_records([batch.records for batch in batches])
    bins = bins_by_hash(pair_numbers(records.flows), count)
    flows, notes = (deal(rows, bins, count, shelf) for rows in (records.flows, records.notes))
    return Dealt(flows, notes, sample_times(records.flows)), accounts, uid_part(batches, lasting)
