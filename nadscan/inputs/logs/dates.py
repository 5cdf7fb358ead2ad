"""What only all of a log's times, or all of a run's, can show about how to read them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo

import numpy as np

from nadscan.flow import NO_TIME, SECOND_US, Array
from nadscan.inputs.logs.batch import ABSOLUTE, BARE, Batch, Log
from nadscan.inputs.options import Clock, DateOrder, ReadOptions
from nadscan.inputs.report import InputReport
from nadscan.words import moment

_SPREADSHEET_DAYS = (36526, 55153)  # The years 2000 to 2050, as a spreadsheet numbers days.
_MINUTE_US = 60 * SECOND_US
_HOUR_US, _DAY_MINUTES = 60 * _MINUTE_US, 24 * 60
_ZONE_STEP_US = 15 * _MINUTE_US  # Clocks are only ever changed on the quarter hour.
_NEAR_ONE_O_CLOCK_MINUTES = 10


def settle_times(logs: Sequence[Log], options: ReadOptions) -> Iterator[Batch]:
    """With the start times filled in. A log that shows no date order takes its fellows'."""
    shown = [order_shown_by(batches) for _, batches in logs]
    agreed = set(shown) - {None}
    common = agreed.pop() if len(agreed) == 1 else None
    afternoon_hours = _afternoon_hours(logs, options.clock)
    for (report, batches), own in zip(logs, shown, strict=True):
        order = options.date_order or own or common
        if cause := _doubt(batches, order) or _clock_doubt(batches, afternoon_hours, options.clock):
            report.fail(cause)
            report.skip("ambiguous time", sum(len(batch.records) for batch in batches))
            continue
        while batches:  # Letting go of each in turn keeps one copy of the flows in memory.
            yield _timed(batches.pop(), order, afternoon_hours or 0, options.zone, report)


def order_shown_by(batches: list[Batch]) -> DateOrder | None:
    """By dates such as the 13th of a month, which can be read one way only."""
    lead = sum(
        np.sum(batch.starts.day_first != NO_TIME) - np.sum(batch.starts.month_first != NO_TIME)
        for batch in batches
    )
    return None if lead == 0 else DateOrder.DAY_FIRST if lead > 0 else DateOrder.MONTH_FIRST


def _afternoon_hours(logs: Sequence[Log], clock: Clock | None) -> int | None:
    """How many hours from 1 o'clock on are after noon, on a clock with no AM or PM. None in doubt.

    Such a clock shows itself by running up to 12:59 and on from 1:00, with no hour 0 or 13.
    """
    seen = np.zeros(_DAY_MINUTES, np.bool_)
    for times in (batch.starts for _, batches in logs for batch in batches):
        bare_us = np.maximum(times.day_first, times.month_first)[times.forms == BARE]
        seen[bare_us[bare_us != NO_TIME] // _MINUTE_US % _DAY_MINUTES] = True
    minutes, hours = seen.reshape(24, 60), np.asarray(seen.reshape(24, 60).any(axis=1))
    if clock is Clock.TWENTY_FOUR_HOUR or hours[0] or hours[13:].any():
        return 0
    if clock is Clock.TWELVE_HOUR:  # The day begins after the longest run of empty hours.
        used = np.flatnonzero(hours[:12])
        gaps = np.diff([0, *used, 12])
        return int([0, *used][gaps.argmax()]) if gaps.max() > 1 else None
    near = _NEAR_ONE_O_CLOCK_MINUTES
    return None if minutes[12, -near:].any() and minutes[1, :near].any() else 0


def _clock_doubt(batches: list[Batch], afternoon: int | None, clock: Clock | None) -> str | None:
    if afternoon is not None or not any(np.any(batch.starts.forms == BARE) for batch in batches):
        return None
    if clock:
        return "its times fill a 12-hour clock that has no AM or PM. Export them with either"
    return (
        "its times could be from a 12-hour clock with no AM or PM. "
        "Say which with --clock 12, for one working day, or --clock 24"
    )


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
    is_counted = all(np.all(times.forms == ABSOLUTE) for times in starts)
    any_epoch = any(batch.dialect.any_epoch for batch in batches)
    if like_days and is_counted and any(map(len, known)) and not any_epoch:
        return (
            "its times could be seconds or a spreadsheet's day numbers. "
            "Export them in full, as in 2025-03-04 12:30:45"
        )
    return None


def _timed(
    batch: Batch, order: DateOrder | None, afternoon_hours: int, zone: tzinfo, report: InputReport
) -> Batch:
    starts, places = batch.starts, batch.records.notes["place"]
    chosen = starts.month_first if order is DateOrder.MONTH_FIRST else starts.day_first
    fits = (chosen != NO_TIME) | ~starts.known
    times_us = batch.records.flows["start_us"]
    times_us[:] = chosen
    if afternoon_hours:
        is_early = (chosen != NO_TIME) & (chosen // _HOUR_US % 24 <= afternoon_hours)
        times_us[is_early & (starts.forms == BARE)] += 12 * _HOUR_US
    if zone is not UTC:
        is_local = (chosen != NO_TIME) & (starts.forms != ABSOLUTE)
        times_us[is_local] = _to_utc(times_us[is_local], zone)
    report.lose_at(f"date is not {order}", places[~fits])
    report.use(times_us[fits], places[fits])
    return batch.only(fits)


def _to_utc(local_us: Array, zone: tzinfo) -> Array:
    """An hour that the clocks go through twice is taken for its first time."""
    steps, places = np.unique(local_us // _ZONE_STEP_US, return_inverse=True)
    offsets = [moment(step * _ZONE_STEP_US).replace(tzinfo=zone).utcoffset() for step in steps]
    return np.asarray(
        np.maximum(local_us - np.array(offsets, "m8[us]").astype(np.int64)[places], 0)
    )
