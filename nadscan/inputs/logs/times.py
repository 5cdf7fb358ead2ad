"""Times, however a log spells them. A time with no zone is UTC."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.errors import InputError
from nadscan.flow import LAST_TIME_US, NO_TIME, SECOND_US, Array
from nadscan.inputs.logs.rows import Rows, decimal

_NUMERIC_DATE = (
    r"(?i)^(?P<first>\d{1,4})(?P<mark>[-/.]) ?(?P<second>\d{1,2})[-/.] ?(?P<third>\d{1,4})"
    r"[ T+,_:-]+(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?(?: utc)?$"
)
_COMPACT_DATE = r"^((?:19|20)\d\d)(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)"
_NUMBER = r"^(\d+|\d{1,3}([ ,.'\x{a0}\x{202f}]\d{3})+)([.,]\d*)?([eE]\+?\d+)?$"
_SECONDS = r"\d[:.]\d\d[:.]\d\d(?:\D|$)"
_WORDED_DATE = re.compile(r"[^\W\d]{3}")
_SPREADSHEET_DAYS = (36526, 55153)  # The years 2000 to 2050, as a spreadsheet numbers days.


@dataclass(frozen=True)
class Times:
    """Microseconds since 1970, or NO_TIME. The two differ only for dates such as 03/04/2025."""

    day_first: Array
    month_first: Array


def read_times(rows: Rows, role: str) -> Times:
    numbers = rows.plain_numbers(role)
    if numbers is not None and _median(numbers) // 1e12 != 20:  # Not such as 20250304120000.
        return _from_numbers(rows, role, numbers)
    text = pc.replace_substring_regex(rows.text(role), _COMPACT_DATE, r"\1-\2-\3 \4:\5:\6")
    if "date" in rows.columns and not _most_match(text, r"\d{4}.*:"):
        text = pc.binary_join_element_wise(rows.text("date"), text, " ")
    if _most_match(text, _NUMBER):
        return _from_numbers(rows, role, rows.mapped(role, decimal))
    if not _most_match(text, _SECONDS) or not _most_match(text, ":|[ T].*[.]"):
        too_coarse = _most_match(text, r"\d[-/.:]\d")
        cause = "has no seconds, so rates cannot be measured" if too_coarse else "cannot be read"
        raise _refusal(rows, role, cause)
    times = _from_numeric_dates(text)
    others = np.flatnonzero((times.day_first == NO_TIME) & (times.month_first == NO_TIME))
    times.day_first[others] = times.month_first[others] = _from_worded_dates(text.take(others))
    return times


def _median(numbers: Array) -> float:
    known = numbers[np.isfinite(numbers)]
    return float(np.median(known)) if len(known) else 0.0


def _most_match(text: pa.Array, pattern: str) -> bool:
    sample = text.drop_null()[:1000]
    return bool(2 * pc.match_substring_regex(sample, pattern).true_count >= len(sample))


def _refusal(rows: Rows, role: str, cause: str) -> InputError:
    example = rows.text(role).drop_null()[0].as_py()
    return InputError(
        f'the time "{example[:40]}" in column "{rows.names[role]}" {cause}. '
        "Export it in full, as in 2025-03-04 12:30:45"
    )


def _from_numbers(rows: Rows, role: str, numbers: Array) -> Times:
    """Seconds, or thousandths, millionths or billionths of them: whichever gives a likely year."""
    if _SPREADSHEET_DAYS[0] <= _median(numbers) < _SPREADSHEET_DAYS[1]:
        known = numbers[numbers > 0]
        if known.min() >= _SPREADSHEET_DAYS[0] and known.max() < _SPREADSHEET_DAYS[1]:
            raise _refusal(rows, role, "could be seconds or a spreadsheet's day number")
    is_text = role in rows.columns and rows.columns[role].type == pa.string()
    if is_text and rows.is_set(role).any() and _most_match(rows.text(role), r"^[^eE]{1,9}[eE]"):
        raise _refusal(rows, role, "was rounded, as spreadsheets do to long numbers")
    unit_us = np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1e6, 1e3, 1.0], 1e-3)
    time_us = np.rint(numbers * unit_us)
    times = np.where((time_us >= 0) & (time_us < LAST_TIME_US), time_us, NO_TIME).astype(np.int64)
    return Times(times, times)


def _from_numeric_dates(text: pa.Array) -> Times:
    fields = pc.extract_regex(text, _NUMERIC_DATE)

    def number(name: str) -> Array:
        digits = pc.replace_substring(pc.struct_field(fields, name).fill_null(""), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    def equals(name: str, value: str) -> Array:
        return np.asarray(pc.equal(pc.ascii_lower(fields.field(name)), value).fill_null(False))

    hour, minute, seconds = number("hour"), number("minute"), number("seconds")
    is_clock = (hour < 24) & (minute < 60) & (seconds < 61)
    hour = np.select([equals("half", "a"), equals("half", "p")], [hour % 12, hour % 12 + 12], hour)
    zone_minutes = number("zone_hours") * 60 + number("zone_minutes")
    minute = hour * 60 + minute - np.where(equals("sign", "-"), -zone_minutes, zone_minutes)
    clock_us = np.rint((minute * 60 + seconds) * SECOND_US).astype(np.int64)

    first, second, third = (number(name).astype(np.int64) for name in ("first", "second", "third"))
    year = np.where(third < 100, third + np.where(third < 70, 2000, 1900), third)
    year_first = first > 31

    def on(month: Array, day: Array) -> Array:
        month, day = np.where(year_first, (second, third), (month, day))
        months = ((np.where(year_first, first, year) - 1970) * 12 + month - 1).astype("M8[M]")
        date = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        time_us = date.astype("M8[us]").astype(np.int64) + clock_us
        is_date = (month >= 1) & (month <= 12) & (date.astype("M8[M]") == months)
        in_range = (time_us >= 0) & (time_us < LAST_TIME_US)
        return np.where(is_date & is_clock & in_range, time_us, NO_TIME)

    day_first = on(second, first)
    # No country puts the month first in a date with dots.
    return Times(day_first, np.where(equals("mark", "."), day_first, on(first, second)))


def _from_worded_dates(text: pa.Array) -> Array:
    """Such as "Mar 4, 2025 12:30:45". Slower, so kept for what the digits-only pattern misses."""
    values = pd.Series(text.fill_null("").to_pylist(), dtype=object).str.replace(" @ ", " ")
    worded = values.where(values.str.contains(_WORDED_DATE) & (values.str.len() < 64))
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(worded, format="mixed", utc=True, errors="coerce")
    time_us = parsed.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64)
    return np.where((time_us >= 0) & (time_us < LAST_TIME_US), time_us, NO_TIME)
