"""Work out when each row's flow began and how long it lasted, from the times that the row has."""

import numpy as np

from nadscan.core.flow import NO_TIME, SECOND_US, Array, Mask
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.times import read_times
from nadscan.inputs.logs.records import ABSOLUTE, Records, Times

DURATION_UNITS = {"duration": 1, "duration_ms": 10**3, "duration_us": 10**6, "duration_ns": 10**9}
_ENVELOPE = ("logged", "received")

_ZONE_STEP_US, _MAX_OFFSET_US = 900 * SECOND_US, 14 * 3600 * SECOND_US
_MAX_DELAY_US = 120 * SECOND_US
# An end before the start gives just under 2**32 or 2**64 ms, as exporters subtract without a sign.
_WRAPPED_S, _MAX_EARLY_END_S, _MAX_DURATION_S = 2**32 / 1000, 3600, 366 * 86_400


def read_starts(records: Records, rows: Rows) -> tuple[Times, list[str]]:
    """Fill in the durations. Return the starts, and the roles that they were read from."""
    starts, roles = read_times(rows, "start"), ["start"]
    durations_s = _durations(records, rows, starts)
    is_wrapped = (durations_s > _WRAPPED_S - _MAX_EARLY_END_S) & (durations_s < _WRAPPED_S)
    durations_s = np.where(is_wrapped | (durations_s > _MAX_DURATION_S), np.nan, durations_s)
    records.flows["duration_s"] = durations_s
    is_open = ~rows.is_set("start")
    records.metadata["is_timed_by_end"] = is_open
    if (has_both := rows.is_set("logged") & rows.is_set("received")).any():
        received = read_times(rows.apart("received", has_both), "received")
        is_sure = received.known & (received.day_first == received.month_first)
        rows.written_us = np.where(is_sure, received.day_first, rows.written_us)
    for role in ("end", *_ENVELOPE):  # A row that gives no start is written when its flow ends.
        if (which := is_open & rows.is_set(role)).any():
            roles.append(rows.only(role, which))
            starts = _choose(which, subtract(read_times(rows, roles[-1]), durations_s), starts)
            is_open &= ~which
    return _with_envelope_offset(starts, durations_s, rows), roles


def _durations(records: Records, rows: Rows, starts: Times) -> Array:
    for role, units_per_s in DURATION_UNITS.items():
        if role in rows.columns:
            values, records.metadata["duration_mark"] = rows.durations(role, units_per_s > 1)
            return values / units_per_s
    if "start" not in rows.columns:
        return np.full(rows.count, np.nan)
    ends = read_times(rows, "end")
    # Across midnight, the wrong date order can only add weeks, so the shorter span is right.
    spans_us = [
        np.where((first != NO_TIME) & (last >= first), last - first, np.nan)
        for first, last in zip(starts.readings, ends.readings, strict=True)
    ]
    return np.asarray(np.fmin(*spans_us) / SECOND_US)


def subtract(times: Times, seconds: Array) -> Times:
    def shift(times_us: Array) -> Array:
        by_us = np.minimum(np.nan_to_num(seconds) * SECOND_US, np.maximum(times_us, 0))
        return np.asarray(times_us - np.rint(by_us).astype(np.int64))

    return Times(shift(times.day_first), shift(times.month_first), times.forms)


def _choose(which: Mask, chosen: Times, others: Times) -> Times:
    pairs = zip(vars(chosen).values(), vars(others).values(), strict=True)
    return Times(*(np.where(which, one, other) for one, other in pairs))


def _with_envelope_offset(starts: Times, durations_s: Array, rows: Rows) -> Times:
    """Convert local times to UTC, where the envelope has a time with a zone.

    A row reaches its collector almost at once, so the difference between the two times, rounded
    to a quarter of an hour, is the device's offset from UTC.
    """
    for role in _ENVELOPE:
        if not (which := starts.known & (starts.forms != ABSOLUTE) & rows.is_set(role)).any():
            continue
        sent, ends = (read_times(rows.apart(one, which), one) for one in (role, "end"))
        ends = _choose(ends.known, ends, subtract(starts, -durations_s))
        which &= sent.known & (sent.forms == ABSOLUTE)
        for start_us, end_us in zip(starts.readings, ends.readings, strict=True):
            ahead_us = np.where(which & (start_us != NO_TIME), end_us - sent.day_first, NO_TIME)
            offsets_us = (ahead_us + _ZONE_STEP_US // 2) // _ZONE_STEP_US * _ZONE_STEP_US
            fits = np.abs(offsets_us) <= _MAX_OFFSET_US
            # Most rows must fit closely. Old rows that were sent again do so only by chance.
            on_time = rows.count_in_block(fits & (np.abs(ahead_us - offsets_us) <= _MAX_DELAY_US))
            is_placed, placed_us = 2 * on_time > rows.count_in_block(which), start_us - offsets_us
            placed = Times(placed_us, placed_us, np.full_like(starts.forms, ABSOLUTE))
            starts, which = _choose(fits & is_placed, placed, starts), which & ~is_placed
    return starts
