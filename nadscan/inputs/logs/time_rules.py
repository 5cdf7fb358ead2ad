"""Convert a log's times to UTC, inferring the date order, the clock and any repeated hour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np

from nadscan.core.flow import NO_TIME, SECOND_US, Array, Mask
from nadscan.core.formatting import to_datetime
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.fields.flow_times import subtract
from nadscan.inputs.logs.records import ABSOLUTE, BARE, SECOND_PASS, LogBatch, Times
from nadscan.inputs.logs.statistics import DAY_MINUTES, LogStatistics
from nadscan.inputs.options import Clock, DateOrder, ReadOptions

_MINUTE_US = 60 * SECOND_US
_HOUR_US = 60 * _MINUTE_US
_NEAR_ONE_O_CLOCK_MINUTES = 10
_STEP_US = 900 * SECOND_US  # Clocks are only ever changed on the quarter hour.
_MIN_JUMP_US = 300 * SECOND_US


@dataclass(frozen=True)
class TimeRule:
    order: DateOrder | None
    afternoon_hours: int
    zone: tzinfo
    needs_times: bool
    thousands_marks: frozenset[str]

    def apply(self, batch: LogBatch, report: InputReport) -> LogBatch:
        """Fill in the start times, and drop the rows whose dates do not fit the date order."""
        starts, line_numbers = self._regroup_durations(batch), batch.records.metadata["line"]
        chosen = starts.month_first if self.order is DateOrder.MONTH_FIRST else starts.day_first
        fits = (chosen != NO_TIME) | ~starts.known
        times_us = batch.records.flows["start_us"]
        times_us[:] = chosen
        if self.afternoon_hours:
            is_early = (chosen != NO_TIME) & (chosen // _HOUR_US % 24 <= self.afternoon_hours)
            times_us[is_early & (starts.forms == BARE)] += 12 * _HOUR_US
        if self.zone is not UTC:
            is_local = (chosen != NO_TIME) & (starts.forms != ABSOLUTE)
            for fold in (0, 1):
                rows = np.flatnonzero(is_local & ((starts.forms == SECOND_PASS) == fold))
                offsets_us = utc_offsets_us(times_us[rows], self.zone, fold)
                times_us[rows] = np.maximum(times_us[rows] - offsets_us, 0)
        report.lose_at(f"date is not {self.order}", line_numbers[~fits])
        report.use(times_us[fits], line_numbers[fits])
        return batch.take(np.flatnonzero(chosen != NO_TIME if self.needs_times else fits))

    def _regroup_durations(self, batch: LogBatch) -> Times:
        """Correct durations such as 1.500 that prove to be thousands, and return the starts."""
        if not self.thousands_marks:
            return batch.starts
        metadata, durations_s = batch.records.metadata, batch.records.flows["duration_s"]
        is_grouped = np.isin(metadata["duration_mark"], list(map(ord, self.thousands_marks)))
        before_s = durations_s.copy()
        durations_s[is_grouped] = (durations_s[is_grouped] * 1000).round(9)
        return subtract(batch.starts, (durations_s - before_s) * metadata["is_timed_by_end"])


def time_rules(
    logs: Sequence[tuple[InputReport, LogStatistics]], options: ReadOptions
) -> Iterator[TimeRule | None]:
    """Yield each log's rule, or None if its times are ambiguous. Logs share their date order."""
    orders = {infer_date_order(stats) for _, stats in logs} - {None}
    common = orders.pop() if len(orders) == 1 else None
    total = sum((stats for _, stats in logs), LogStatistics())
    afternoon = _afternoon_hours(total, options.clock)
    for report, stats in logs:
        order = options.date_order or infer_date_order(stats) or common
        if cause := _date_error(stats, order) or _clock_error(stats, afternoon, options.clock):
            report.fail(cause)
            report.skip("ambiguous time", stats.rows)
        marks = stats.marks.of_thousands(total.marks)
        rule = TimeRule(order, afternoon or 0, options.zone, options.needs_times, marks)
        yield None if cause else rule


def infer_date_order(stats: LogStatistics) -> DateOrder | None:
    """Infer the order from dates that can be read only one way, such as the 13th of a month."""
    lead = stats.day_first_lead
    return None if lead == 0 else DateOrder.DAY_FIRST if lead > 0 else DateOrder.MONTH_FIRST


def _afternoon_hours(stats: LogStatistics, clock: Clock | None) -> int | None:
    """Return the last hour that means PM on a clock with no AM or PM, or None if it is ambiguous.

    A 12-hour clock has no hour 0 or 13. It is suspected if the times run up to 12:59 and on from
    1:00, or if the dates look like 7/4/2017 and the hours would be closer together on that clock.
    """
    seen = np.array([stats.bare_minutes >> minute & 1 for minute in range(DAY_MINUTES)], np.bool_)
    minutes, hours = seen.reshape(24, 60), np.asarray(seen.reshape(24, 60).any(axis=1))
    if clock is Clock.TWENTY_FOUR_HOUR or hours[0] or hours[13:].any():
        return 0
    used = np.flatnonzero(hours[:12])
    gaps = np.diff([0, *used, 12])
    if clock is Clock.TWELVE_HOUR:  # The day begins after the longest run of empty hours.
        return int([0, *used][gaps.argmax()]) if gaps.max() > 1 else None
    steps = np.diff(np.flatnonzero(hours))
    has_numeric_dates = stats.has_ambiguous_date or stats.day_first_lead
    if has_numeric_dates and steps.max(initial=0) > 12 - steps.sum():
        return None
    near = _NEAR_ONE_O_CLOCK_MINUTES
    return None if minutes[12, -near:].any() and minutes[1, :near].any() else 0


def _clock_error(stats: LogStatistics, afternoon: int | None, clock: Clock | None) -> str | None:
    if afternoon is not None or not stats.has_bare_time:
        return None
    if clock:
        return "its times have no AM or PM and fill all 12 hours. Export them on a 24-hour clock"
    return (
        "its times could be from a 12-hour clock with no AM or PM. "
        "Give --clock 12 if they are (within one working day), or --clock 24 if not"
    )


def _date_error(stats: LogStatistics, order: DateOrder | None) -> str | None:
    if not order and stats.has_ambiguous_date:
        return (
            "its dates could be day/month or month/day. "
            "Say which with --date-order day-first or --date-order month-first"
        )
    if stats.has_time and not stats.has_sure_time:
        return (
            "its times could be seconds or a spreadsheet's day numbers. "
            "Export them in full, as in 2025-03-04 12:30:45"
        )
    return None


def utc_offsets_us(local_us: Array, zone: tzinfo, fold: int) -> Array:
    """`fold` is 1 for the second pass of a repeated hour."""
    steps, inverse = np.unique(local_us // _STEP_US, return_inverse=True)
    times = (to_datetime(step * _STEP_US).replace(tzinfo=zone, fold=fold) for step in steps)
    return np.array([time.utcoffset() for time in times], "m8[us]").astype(np.int64)[inverse]


class RepeatedHour:
    """Tells from the order of one log's rows where the hour repeats as the clocks go back."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._last = np.empty((2, 0), np.int64)  # The start and the end of the row before.
        self._was_second = False

    def mark(self, batch: LogBatch) -> None:
        """Set the form of the times in the second pass, in place."""
        times = batch.starts
        rows = np.flatnonzero(times.known & (times.forms != ABSOLUTE))
        if self._zone is UTC or not len(rows):
            return
        readings = np.array([times.day_first[rows], times.month_first[rows]])
        is_repeated = self._is_repeated(readings.ravel()).reshape(readings.shape)
        starts_us = np.where(is_repeated[1] | (readings[0] == NO_TIME), *readings[::-1])
        durations_us = np.nan_to_num(batch.records.flows["duration_s"][rows]) * SECOND_US
        spans = np.array([starts_us, starts_us + durations_us.clip(max=_HOUR_US).astype(np.int64)])
        is_second = np.zeros(len(rows), np.bool_)
        if (inside := is_repeated[0] | is_repeated[1]).any():
            is_second[inside] = self._second_pass(spans, inside)
        times.forms[rows[is_second]] = SECOND_PASS
        self._last, self._was_second = spans[:, -1:], bool(is_second[-1])

    def _is_repeated(self, local_us: Array) -> Mask:
        first, second = (utc_offsets_us(local_us.clip(0), self._zone, fold) for fold in (0, 1))
        return np.asarray(first > second)

    def _second_pass(self, spans: Array, inside: Mask) -> Mask:
        """Rows are sorted by start or by end, so only a clock change moves both back."""
        steps = np.diff(np.hstack([self._last if self._last.size else spans[:, :1], spans]))
        is_newest_first = np.sign(steps).sum() < 0
        is_jump = (-steps if is_newest_first else steps).max(axis=0)[inside] < -_MIN_JUMP_US
        if is_jump.sum() == 1:
            return np.asarray((is_jump.cumsum() > 0) != is_newest_first)
        # A log that begins in the hour and runs on past it, with no jump, began in the second pass.
        known_us, within_us = np.append(self._last[0], spans[0]), spans[0][inside]
        runs_on = known_us.min() == within_us.min() and known_us.max() > within_us.max()
        return np.full(len(is_jump), not is_jump.any() and (self._was_second or runs_on))
