"""What only all of a log's times, or all of a run's, can show about how to read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.flow import NO_TIME, SECOND_US, Array, Flows, Mask
from nadscan.inputs.options import DateOrder
from nadscan.inputs.report import InputReport
from nadscan.table import Table

_SPREADSHEET_DAYS = (36526, 55153)  # The years 2000 to 2050, as a spreadsheet numbers days.


@dataclass(frozen=True)
class Times:
    """Microseconds since 1970, or NO_TIME. The two differ only for dates such as 03/04/2025."""

    day_first: Array
    month_first: Array

    @property
    def known(self) -> Array:
        return np.asarray((self.day_first != NO_TIME) | (self.month_first != NO_TIME))


@dataclass(frozen=True)
class Batch:
    flows: Flows
    starts: Times
    any_epoch: bool  # The dialect's numbers are seconds, whatever their size.
    features: Table | None  # The log's own, with a row for each flow.

    def only(self, which: Mask) -> "Batch":
        starts = Times(self.starts.day_first[which], self.starts.month_first[which])
        features = None if self.features is None else self.features[which]
        return Batch(self.flows.compress(which), starts, self.any_epoch, features)


Log = tuple[InputReport, list[Batch]]


def settle_times(logs: Sequence[Log], given: DateOrder | None) -> Iterator[Batch]:
    """With the start times filled in. A log that shows no date order takes its fellows'."""
    shown = [_order_shown_by(batches) for _, batches in logs]
    agreed = set(shown) - {None}
    common = agreed.pop() if len(agreed) == 1 else None
    for (report, batches), own in zip(logs, shown, strict=True):
        order = given or own or common
        if cause := _doubt(batches, order):
            report.fail(cause)
            report.skip("ambiguous time", sum(len(batch.flows) for batch in batches))
            continue
        while batches:  # Letting go of each in turn keeps one copy of the flows in memory.
            yield _timed(batches.pop(), order, report)


def _order_shown_by(batches: list[Batch]) -> DateOrder | None:
    """By dates such as the 13th of a month, which can be read one way only."""
    lead = sum(
        np.sum(batch.starts.day_first != NO_TIME) - np.sum(batch.starts.month_first != NO_TIME)
        for batch in batches
    )
    return None if lead == 0 else DateOrder.DAY_FIRST if lead > 0 else DateOrder.MONTH_FIRST


def _doubt(batches: list[Batch], order: DateOrder | None) -> str | None:
    starts = [batch.starts for batch in batches]
    if not order and any(np.any(times.day_first != times.month_first) for times in starts):
        return (
            "its dates could be day/month or month/day. "
            "Say which with --date-order day-first or --date-order month-first"
        )
    first_us, last_us = (day * SECOND_US for day in _SPREADSHEET_DAYS)
    known = [times.day_first[times.known] for times in starts]
    like_days = all(np.all((first_us <= part) & (part < last_us)) for part in known)
    if like_days and any(map(len, known)) and not any(batch.any_epoch for batch in batches):
        return (
            "its times could be seconds or a spreadsheet's day numbers. "
            "Export them in full, as in 2025-03-04 12:30:45"
        )
    return None


def _timed(batch: Batch, order: DateOrder | None, report: InputReport) -> Batch:
    starts = batch.starts
    chosen = starts.month_first if order is DateOrder.MONTH_FIRST else starts.day_first
    batch.flows["start_us"] = chosen
    fits = (chosen != NO_TIME) | ~starts.known
    report.lose(f"date is not {order}", int(np.sum(~fits)))
    report.use(chosen[fits])
    return batch.only(fits)
