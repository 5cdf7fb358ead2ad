"""Collect, block by block, the statistics that decide how a whole log is read."""

from dataclasses import dataclass, field

import numpy as np

from nadscan.core.flow import NO_TIME, SECOND_US
from nadscan.engine.store import Store, StoredObject
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.biflow.exporters import ExporterConventions
from nadscan.inputs.logs.fields.number_parsing import DecimalMarks
from nadscan.inputs.logs.records import ABSOLUTE, BARE, LogBatch

DAY_MINUTES = 24 * 60

_SPREADSHEET_DAYS = (36526, 55153)  # A spreadsheet's day numbers for the years 2000 to 2050.


@dataclass(frozen=True)
class LogStatistics:
    rows: int = 0
    day_first_lead: int = 0  # Dates that must be day/month, minus those that must be month/day.
    # The other fields are combined with OR, so each says what holds for at least one row.
    bare_minutes: int = 0  # One bit per minute of the day, set by times with no zone, AM or PM.
    has_bare_time: bool = False
    has_ambiguous_date: bool = False
    has_time: bool = False
    has_sure_time: bool = False  # A time that cannot be a spreadsheet's day number.
    has_label: bool = False
    is_one_way: bool = False
    may_be_sampled: bool = False
    marks: DecimalMarks = field(default_factory=DecimalMarks)
    conventions: ExporterConventions = field(default_factory=ExporterConventions)

    @classmethod
    def of(cls, batch: LogBatch) -> "LogStatistics":
        times = batch.starts
        day_first, month_first = times.day_first, times.month_first
        bare_us = np.maximum(day_first, month_first)[times.forms == BARE]
        minutes = np.unique(bare_us[bare_us != NO_TIME] // (60 * SECOND_US) % DAY_MINUTES)
        first_us, last_us = (day * SECOND_US for day in _SPREADSHEET_DAYS)
        is_sure = times.known & ((day_first < first_us) | (day_first >= last_us))
        return cls(
            rows=len(batch.records),
            day_first_lead=int(np.sum(day_first != NO_TIME) - np.sum(month_first != NO_TIME)),
            bare_minutes=sum(1 << minute for minute in minutes.tolist()),
            has_bare_time=bool(len(bare_us)),
            has_ambiguous_date=bool(np.any(day_first != month_first)),
            has_time=bool(times.known.any()),
            has_sure_time=batch.any_epoch or bool(np.any(is_sure | (times.forms != ABSOLUTE))),
            has_label=bool(batch.records.flows["label"].any()),
            is_one_way=bool(batch.records.metadata["is_one_way"].any()),
            may_be_sampled=batch.may_be_sampled,
            marks=batch.marks,
            conventions=ExporterConventions.of(batch.records),
        )

    def __add__(self, other: "LogStatistics") -> "LogStatistics":
        sums = self.rows + other.rows, self.day_first_lead + other.day_first_lead
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))
        return LogStatistics(*sums, *(mine | theirs for mine, theirs in pairs[len(sums) :]))


@dataclass
class Log:
    report: InputReport
    stats: LogStatistics = field(default_factory=LogStatistics)
    # Each of these batches comes with its row count.
    without_features: list[tuple[StoredObject[LogBatch], int]] = field(default_factory=list)
    with_features: list[StoredObject[LogBatch]] = field(default_factory=list)

    def add(self, batch: LogBatch, store: Store) -> None:
        self.stats += LogStatistics.of(batch)
        if batch.features is None:
            self.without_features.append((store.put_object(batch), len(batch.records)))
        else:
            self.with_features.append(store.put_object(batch))
