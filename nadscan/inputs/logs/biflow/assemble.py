"""The bins of a run's records made into flows, with a pass for each thing that only all show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol

import numpy as np

from nadscan.core.flow import FLOW, Array
from nadscan.core.hashes import flow_numbers, pair_numbers
from nadscan.engine.partitions import Run, bins_by_hash, deal, in_tasks, pieces
from nadscan.engine.store import Kept, Shelf, Stored, read_joined
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import Accounts
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.biflow.duplicates import without_repeats
from nadscan.inputs.logs.biflow.finalise import flows_of_paired
from nadscan.inputs.logs.biflow.pairing import pair_records
from nadscan.inputs.logs.biflow.visibility import Replies
from nadscan.inputs.logs.normalise import Dealt
from nadscan.inputs.logs.records import NOTE, Records
from nadscan.inputs.logs.statistics import Log
from nadscan.inputs.sorting import TimeBins

_NUMBER = np.dtype(np.int64)


class _Paired(Protocol):
    def read(self) -> tuple[Records, Accounts]: ...


@dataclass(frozen=True)
class _Bin:
    flows: list[Stored]
    notes: list[Stored]
    captured: list[Stored]

    def read(self) -> tuple[Records, Accounts]:
        records = Records(read_joined(self.flows, FLOW), read_joined(self.notes, NOTE))
        captured, accounts = read_joined(self.captured, _NUMBER), Accounts()
        return pair_records(without_repeats(records, captured, accounts)), accounts


def assemble(
    dealt: Sequence[Dealt],
    logs: Sequence[Log],
    captured: Sequence[Stored],
    time_bins: TimeBins,
    workers: Workers,
) -> tuple[list[Run], Accounts, list[int]]:
    """The flows, what was left out of them, and the logs that proved to be sampled."""
    count = len(dealt[0].flows.bounds) - 1
    suspects = [origin for origin, log in enumerate(logs) if log.clues.may_be_sampled]
    with workers.passing_shelf() as shelf:
        tasks = in_tasks(captured, map(len, captured))
        numbers = list(workers.map(partial(_deal_numbers, count, shelf), tasks))
        columns = ([one.flows for one in dealt], [one.notes for one in dealt], numbers)
        bins: Iterable[_Paired] = map(_Bin, *(pieces(runs, count) for runs in columns))
        sampled, replies = list[int](), Replies()
        if suspects or any(log.clues.is_one_way for log in logs):
            kept, sampled = _judge_sampling(bins, count, suspects, len(logs), workers, shelf)
            bins, replies = kept, Replies.total(workers.map(partial(_replies, sampled), kept))
        finish = partial(_finish, sampled, shelf.keep(replies), time_bins)
        runs, accounts = [], Accounts()
        for run, own in workers.map(finish, bins):
            runs.append(run)
            accounts.absorb(own)
    return runs, accounts, sampled


def _deal_numbers(count: int, shelf: Shelf, parts: list[Stored]) -> Run:
    flows = read_joined(parts, FLOW)
    return deal(flow_numbers(flows), bins_by_hash(pair_numbers(flows), count), count, shelf)


def _judge_sampling(
    bins: Iterable[_Paired],
    count: int,
    suspects: list[int],
    logs: int,
    workers: Workers,
    shelf: Shelf,
) -> tuple[list[_Paired], list[int]]:
    """Also gives the bins again, in a form that need not be paired anew."""
    kept: list[_Paired] = []
    runs, counts = [], sampling.Counts.none(logs)
    for paired, own, run in workers.map(partial(_keep, count, suspects, logs, shelf), bins):
        kept.append(paired)
        runs.append(run)
        counts += own
    totals = workers.map(partial(_host_totals, logs), pieces(runs, count))
    return kept, sampling.sampled_origins(suspects, counts, reduce(np.add, totals))


def _keep(
    count: int, suspects: list[int], logs: int, shelf: Shelf, one: _Paired
) -> tuple[_Paired, sampling.Counts, Run]:
    records, accounts = one.read()
    suspected = records.only(np.isin(records.notes["origin"], suspects))
    ends = sampling.ends_of(suspected)
    run = deal(ends, bins_by_hash(ends["host"].copy(), count), count, shelf)
    return shelf.keep((records, accounts)), sampling.Counts.of(suspected, logs), run


def _host_totals(logs: int, parts: list[Stored]) -> Array:
    return sampling.host_totals(read_joined(parts, sampling.END), logs)


def _unsampled(sampled: list[int], one: _Paired) -> tuple[Records, Accounts]:
    records, accounts = one.read()
    return records.only(~np.isin(records.notes["origin"], sampled)), accounts


def _replies(sampled: list[int], one: _Paired) -> Replies:
    return Replies.of(_unsampled(sampled, one)[0])


def _finish(
    sampled: list[int], replies: Kept[Replies], time_bins: TimeBins, one: _Paired
) -> tuple[Run, Accounts]:
    records, accounts = _unsampled(sampled, one)
    return time_bins.deal(flows_of_paired(records, replies.read())), accounts
