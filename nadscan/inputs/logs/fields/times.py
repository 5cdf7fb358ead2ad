"""Parse times in any format. A time with no zone is read as UTC, until `time_rules` shifts it."""

import re
import threading
import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import LAST_TIME_US, NO_TIME, SECOND_US, Array, Mask
from nadscan.inputs.logs.fields.number_parsing import decimal, may_have_letters
from nadscan.inputs.logs.fields.rows import Rows, matches, named_groups
from nadscan.inputs.logs.records import ABSOLUTE, BARE, LOCAL, Times

_1601_TO_1970_US = 11_644_473_600 * SECOND_US
_WARNINGS_LOCK = threading.Lock()  # Two threads would restore each other's warning filters.
_MAX_AHEAD_US = 14 * 3600 * SECOND_US  # A local time may be this far ahead of UTC.
_YEARS_TO_LEAP_YEAR = 8

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# IST, CST and BST are left out, as each names several zones.
_ZONES_BY_OFFSET = {
    "-8": "PST", "-7": "PDT MST", "-6": "MDT", "-5": "EST CDT", "-4": "EDT", "+0": "UTC GMT WET",
    "+1": "CET WEST", "+2": "CEST EET SAST", "+3": "EEST MSK", "+8": "HKT SGT AWST",
    "+9": "JST KST", "+10": "AEST", "+11": "AEDT", "+12": "NZST", "+13": "NZDT",
}  # fmt: skip
ZONE_NAMES = {name: offset for offset, names in _ZONES_BY_OFFSET.items() for name in names.split()}

_SYSLOG_DATE = (
    r"^(?:[A-Za-z]{3},? |(?P<early_year>\d{4}) )?"
    r"(?P<month>[A-Za-z]{3})[ /]+(?P<day>\d\d?)(?:,?[ /](?P<year>\d{4}))?,? +"
    r"(?P<clock>\d\d?:\d\d:\d\d(?:[.,]\d+)?)(?: (?P<late_year>\d{4}))?(?P<rest>(?:\D.*)?)$"
)
_NUMERIC_DATE = (
    r"(?i)^(?:[a-z]{3,9},? )?"  # The day of the week.
    r"(?P<first>\d{1,4})(?P<mark>[-/.:]) ?(?P<second>\d{1,2})[-/.:] ?(?P<third>\d{1,4})"
    r"[ T+,_:-]+(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?(?: utc)?$"
)
_ISO_8601 = r"^(?:19|20)\d\d[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d"
_COMPACT_DATE = r"^((?:19|20)\d\d)(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)"
_NUMBER = r"^(\d+|\d{1,3}([ ,.'\x{a0}\x{202f}]\d{3})+)([.,]\d*)?([eE]\+?\d+)?$"
_ROUNDED_NUMBER = r"^[\d.,]{1,9}[eE]\+?\d+$"
_SECONDS = r"\d:\d\d:\d\d|[ T]\d\d?\.\d\d\.\d\d"
_CLOCK_ALONE = r"^\d\d?:\d\d:\d\d([.,]\d+)?$"
_THREE_PAIRS = r"^\d\d-\d\d-\d\d\D"
_ZONE = r"(?i)(\dz|utc|gmt|:\d\d\S* ?[+-]\d\d:?\d\d)\b"
_MONTH_BY_NAME = rf"(?i)({'|'.join(MONTHS)})(.*\b\d{{4}}\b|-\d\d\b)"


def read_times(rows: Rows, role: str) -> Times:
    """Parse a column of times. Unusable values are recorded in `rows.faults`."""
    numbers = rows.plain_numbers(role)
    text = rows.text(role) if rows.is_text(role) else None
    if numbers is not None and not _is_compact(numbers).any():
        times = _from_numbers(numbers)
    elif text is not None and (iso := _from_iso_8601(text, rows)):
        times, text = iso, None
    else:
        text = with_date_and_zone(rows, rows.text(role))
        times = _from_text(text, rows)
        # LEEF describes its times in Java's notation.
        np.copyto(times.day_first, times.month_first, where=rows.matches("time_format", "mm.dd"))
        np.copyto(times.month_first, times.day_first, where=rows.matches("time_format", "dd.mm"))
        _reject(rows, role, times, matches(text, _THREE_PAIRS), "year could be first or last in")
        is_date = matches(text, r"\d[-/:]\d|\d\.\d\d?\.\d") & ~matches(text, _NUMBER)
        _reject(rows, role, times, matches(text, _CLOCK_ALONE), "no date in")
        _reject(rows, role, times, is_date & ~matches(text, _SECONDS), "no seconds in")
    if re.search(r"(?:\b|_)utc|Utc|UTC", rows.names.get(role, "")):
        times.forms[:] = ABSOLUTE
    if text is not None and may_have_letters(text):
        _reject(rows, role, times, matches(text, _ROUNDED_NUMBER), "a spreadsheet has rounded")
    rows.reject(role, rows.is_set(role) & ~times.known)
    return times


def _from_iso_8601(text: pa.Array, rows: Rows) -> Times | None:
    """Arrow parses these quickly, but only if all are valid, and all or none have a zone."""
    if matches(text, _ISO_8601).sum() < len(text) - text.null_count:
        return None
    if matches(text.drop_null()[:1], "/").any():  # As Argus and Palo Alto write them.
        text = pc.replace_substring(text, "/", "-")
    for zone, form in (("UTC", ABSOLUTE), (None, BARE))[: 1 if "zone" in rows.columns else 2]:
        with suppress(pa.ArrowInvalid):
            text.drop_null()[:1].cast(kind := pa.timestamp("us", zone))  # Failing is slow.
            times_us = _within_range(np.asarray(text.cast(kind).cast(pa.int64()).fill_null(-1)))
            return Times(times_us, times_us.copy(), np.full(len(text), form, np.uint8))
    return None


def _is_compact(numbers: Array) -> Array:
    """Flag numbers such as 20250304120000, with or without three digits of milliseconds."""
    return np.asarray((abs(numbers - 20.5e12) <= 0.5e12) | (abs(numbers - 20.5e15) <= 0.5e15))


def _reject(rows: Rows, role: str, times: Times, which: Mask, cause: str) -> None:
    times.day_first[which] = times.month_first[which] = NO_TIME
    rows.reject(role, which, cause)


def with_date_and_zone(rows: Rows, text: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(text, r"^(20\d{12})(\d{3})$", r"\1.\2")
    text = pc.replace_substring_regex(text, _COMPACT_DATE, r"\1-\2-\3 \4:\5:\6")
    if "date" in rows.columns:
        dated = pc.binary_join_element_wise(rows.text("date"), text, " ")
        text = pc.if_else(matches(text, r"^\d\d?:"), dated, text)
    if rows.is_set("zone").any():
        zone = rows.mapped_text("zone", _offset)
        is_local = matches(text, r"[ T]\d\d?:") & ~matches(text, _ZONE)
        text = pc.if_else(is_local, pc.binary_join_element_wise(text, zone, ""), text)
    for name in named_groups(text, r" (?P<zone>[A-Z]{3,4})$")["zone"].unique().to_pylist():
        if name in ZONE_NAMES:
            text = pc.replace_substring_regex(text, f" {name}$", f" UTC{ZONE_NAMES[name]}")
    return text


def _offset(zone: str) -> str:
    """Return text to append to a local time. It is empty if the zone is not understood."""
    if offset := re.fullmatch(r"(?i)(?:utc|gmt)?([+-]?)(\d\d?(?::?\d\d)?)", zone):
        return (offset[1] or "+") + offset[2].zfill(4 if len(offset[2]) == 3 else 2)
    return "Z" if zone == "Z" else ZONE_NAMES.get(zone.upper(), "")


def _from_text(text: pa.Array, rows: Rows) -> Times:
    times = _from_numeric_dates(text)
    if len(others := np.flatnonzero(~times.known & np.asarray(text.is_valid()))):
        syslog = _from_syslog_dates(text.take(others), rows, others)
        times.day_first[others] = times.month_first[others] = syslog.day_first
        times.forms[others] = np.where(syslog.forms == ABSOLUTE, ABSOLUTE, LOCAL)
        others = others[~syslog.known]
    if len(others):
        rest = text.take(others)
        numbers = np.full(len(rest), np.nan)
        is_number = matches(rest, _NUMBER)
        numbers[is_number] = [decimal(value) for value in rest.filter(is_number).to_pylist()]
        found = np.where(is_number, _from_numbers(numbers).day_first, _from_month_names(rest))
        times.day_first[others] = times.month_first[others] = found
        times.forms[others] = np.where(is_number | matches(rest, _ZONE), ABSOLUTE, LOCAL)
    return times


def _from_syslog_dates(text: pa.Array, rows: Rows, indices: Array) -> Times:
    """Parse "Mar 4 12:30:45". If it has no year, take the latest that is not in the future."""
    early_year, name, day, year, clock, late_year, rest = named_groups(text, _SYSLOG_DATE).values()
    month = pc.add(pc.index_in(pc.ascii_lower(name), pa.array(MONTHS)), 1).cast(pa.string())
    stated = pc.binary_join_element_wise(early_year, year, late_year, "")
    is_open = lacks_year = np.asarray(pc.equal(stated, "").fill_null(False))
    written_us = np.broadcast_to(rows.written_us, rows.count)[indices]
    years = (written_us + _MAX_AHEAD_US).astype("M8[us]").astype("M8[Y]").astype(np.int64) + 1970
    for _ in range(_YEARS_TO_LEAP_YEAR + 1):
        year = pc.if_else(lacks_year, pa.array(years).cast(pa.string()), stated)
        parts = (year, "-", month, "-", day, " ", clock, rest)
        times = _from_numeric_dates(pc.binary_join_element_wise(*parts, ""))
        latest_us = written_us + np.where(times.forms == ABSOLUTE, 60 * SECOND_US, _MAX_AHEAD_US)
        if not (is_open := lacks_year & (~times.known | (times.day_first > latest_us))).any():
            break
        years -= is_open
    rows.assumed_years.update(np.unique(years[lacks_year & times.known]).tolist())
    return times


def _from_numbers(numbers: Array) -> Times:
    """Read epoch times as s, ms, µs or ns, whichever unit gives a likely year."""
    unit_us = np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1e6, 1e3, 1.0], 1e-3)
    is_filetime = (numbers >= 1.2e17) & (numbers < 2e17)  # Windows counts 0.1 µs since 1601.
    times_us = np.where(is_filetime, numbers / 10 - _1601_TO_1970_US, numbers * unit_us)
    times = _within_range(np.rint(times_us))
    return Times(times, times, np.full(len(times), ABSOLUTE, np.uint8))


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

    def time_on(month: Array, day: Array) -> Array:
        month, day = np.where(year_first, (second, third), (month, day))
        months = ((np.where(year_first, first, year) - 1970) * 12 + month - 1).astype("M8[M]")
        date = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        time_us = date.astype("M8[us]").astype(np.int64) + clock_us
        is_date = (month >= 1) & (month <= 12) & (date.astype("M8[M]") == months)
        return np.where(is_date & is_clock, _within_range(time_us), NO_TIME)

    has_zone = ~(equals("utc", "") & equals("sign", ""))
    forms = np.select([has_zone, equals("half", "")], [ABSOLUTE, BARE], LOCAL).astype(np.uint8)
    day_first = time_on(second, first)
    # No country puts the month first in a date with dots.
    return Times(day_first, np.where(equals("mark", "."), day_first, time_on(first, second)), forms)


def _from_month_names(text: pa.Array) -> Array:
    """Parse dates such as "Mar 4, 2025 12:30:45". This is slower, so it is tried last."""
    import pandas as pd  # It is slow to import, too.

    has_month = matches(text, _MONTH_BY_NAME) & matches(text, _SECONDS)
    tidied = pc.replace_substring_regex(text, r" @ |(/\d{4}):", r"\1 ")
    # The parser would take GMT+0200 for two hours west, as POSIX does.
    tidied = pc.replace_substring_regex(tidied, r"(?i)(?:gmt|utc)([+-]\S+).*", r"\1")
    has_month &= matches(tidied, r"^.{0,64}$")
    dates = pd.Series(pc.if_else(has_month, tidied, None).to_pylist(), dtype=object)
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(dates, format="mixed", utc=True, errors="coerce")
    return _within_range(parsed.dt.tz_localize(None).to_numpy("M8[us]").astype(np.int64))


def _within_range(time_us: Array) -> Array:
    return np.where((time_us >= 0) & (time_us < LAST_TIME_US), time_us, NO_TIME).astype(np.int64)
