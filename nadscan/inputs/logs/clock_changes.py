"""Tell apart, by the order of a log's rows, the two passes of an hour when the clocks go back."""

from datetime import UTC, tzinfo

import numpy as np

from nadscan.core.flow import NO_TIME, SECOND_US, Array, Mask
from nadscan.core.formatting import to_datetime
from nadscan.inputs.logs.records import ABSOLUTE, SECOND_PASS, LogBatch

_STEP_US = 900 * SECOND_US  # Clocks are only ever changed on the quarter hour.
_MIN_JUMP_US = 300 * SECOND_US
_HOUR_US = 3600 * SECOND_US


def utc_offsets_us(local_us: Array, zone: tzinfo, fold: int) -> Array:
    """`fold` is 1 for the second pass of a repeated hour."""
    steps, inverse = np.unique(local_us // _STEP_US, return_inverse=True)
    times = (to_datetime(step * _STEP_US).replace(tzinfo=zone, fold=fold) for step in steps)
    return np.array([time.utcoffset() for time in times], "m8[us]").astype(np.int64)[inverse]


class RepeatedHour:
    """Give it one log's batches in order."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._last = np.empty((2, 0), np.int64)  # The start and the end of the row before.
        self._was_second = False

    def mark(self, batch: LogBatch) -> None:
        """Set the form of the times in the second pass, in place."""
        times = batch.starts
        if self._zone is UTC or not len(
            rows := np.flatnonzero(times.known & (times.forms != ABSOLUTE))
        ):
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
        """Rows are in order of their starts or their ends, so only the change sets both back."""
        steps = np.diff(np.hstack([self._last if self._last.size else spans[:, :1], spans]))
        is_newest_first = np.sign(steps).sum() < 0
        is_jump = (-steps if is_newest_first else steps).max(axis=0)[inside] < -_MIN_JUMP_US
        if is_jump.sum() == 1:
            return np.asarray((is_jump.cumsum() > 0) != is_newest_first)
        # A log that begins in the hour and runs on past it, with no jump, began in the second pass.
        known_us, within_us = np.append(self._last[0], spans[0]), spans[0][inside]
        runs_on = known_us.min() == within_us.min() and known_us.max() > within_us.max()
        return np.full(len(is_jump), not is_jump.any() and (self._was_second or runs_on))
