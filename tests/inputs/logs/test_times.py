"""Times in logs are parsed in many formats and zones, and ambiguous ones are refused."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.inputs.logs.syntax import text
from nadscan.inputs.options import Clock, DateOrder
from tests.helpers import columns, read, saved


def with_times(*times):
    rows = [f'"{time}",192.0.2.1,198.51.100.2,80' for time in times]
    return "\n".join(["timestamp,src,dst,dport", *rows])


@pytest.mark.parametrize(
    "time",
    [
        "2025-03-14T13:05:09.25Z",
        "2025-03-14T15:05:09,25+02:00",
        "2025-03-14 08:05:09.250 -0500",
        "2025/03/14 13:05:09.25",
        "14/03/2025 13:05:09.25",
        "3/14/25 1:05:09.25 PM",
        "14.03.2025 13:05:09.25",
        "14-Mar-2025 13:05:09.25",
        "Mar 14, 2025 @ 13:05:09.250",
        "14/Mar/2025:15:05:09.25 +0200",
        "Fri, 14 Mar 2025 13:05:09.25 GMT",
        "Fri Mar 14 2025 15:05:09.25 GMT+0200 (Eastern European Standard Time)",
        "20250314130509.25",
        "20250314130509250",
        "133864311092500000",
        "1741957509.25",
        "1741957509,25",
        "1.741.957.509,25",
        "1741957509250",
        "1741957509250000",
        "1741957509250000000",
    ],
)
def test_every_format_gives_the_same_time(tmp_path, time):
    flows = read(saved(tmp_path, with_times(time))).flows
    assert columns(flows, "start") == ["2025-03-14T13:05:09.250000Z"]


@given(
    st.integers(10**11, 4 * 10**15),
    st.sampled_from(["", "Z", "+0000", "-05:00", "+0530", "+02"]),
)
def test_iso_8601_gives_pythons_own_answer_alone_and_among_other_formats(tmp_path, us, zone):
    epoch = datetime.fromtimestamp(0, UTC)
    time = (epoch + timedelta(microseconds=us)).replace(tzinfo=None).isoformat()
    written = datetime.fromisoformat(time + (zone or "Z")) - epoch
    for others in ([], ["4099000000"]):
        path = saved(tmp_path, with_times(time + zone, *others))
        assert read(path).flows["start_us"][0] == written // timedelta(microseconds=1)


def test_date_and_time_may_be_in_two_columns(tmp_path):
    log = "Date,Time,Source,Destination,Port\n14.03.2025,12:05:09 AM,192.0.2.1,192.0.2.2,80"
    assert columns(read(saved(tmp_path, log)).flows, "start") == ["2025-03-14T00:05:09.000000Z"]


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        ("03/04/2025 13:05:09", "--date-order day-first"),
        ("2025-03-14 13:05", "no seconds in timestamp"),
        ("2025-03-14", "no seconds in timestamp"),
        ("1.74196E+12", "a spreadsheet has rounded timestamp"),
        ("45730.5452", "a spreadsheet's day number"),
        ("25-03-14 13:05:09", "year could be first or last"),
        ("Tue 04/03/2025 13:05:09", "--date-order day-first"),
        ("2025-03-14 13:05:09 IST", "unreadable timestamp"),
        ("May 2025", "unreadable timestamp"),
        ("13:05:09", "no date in timestamp"),
        ("inf", "unreadable timestamp"),
        ("now", "unreadable timestamp"),
    ],
)
def test_an_ambiguous_time_is_refused(tmp_path, time, cause):
    loaded = read(saved(tmp_path, with_times(time)))
    assert len(loaded.flows) == 0
    assert cause in loaded.problems[0]


@pytest.mark.parametrize(
    ("order", "date"), [(DateOrder.DAY_FIRST, "2025-04-03"), (DateOrder.MONTH_FIRST, "2025-03-04")]
)
def test_the_user_can_give_the_date_order(tmp_path, order, date):
    flows = read(saved(tmp_path, with_times("03/04/2025 13:05:09")), date_order=order).flows
    assert columns(flows, "start") == [f"{date}T13:05:09.000000Z"]


def test_a_late_row_decides_the_date_order_of_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 30)
    log = with_times(*["12/04/2025 23:59:59"] * 5, "13/04/2025 00:00:00")
    days = [start[:10] for start in columns(read(saved(tmp_path, log)).flows, "start")]
    assert days == ["2025-04-12"] * 5 + ["2025-04-13"]


def test_rotated_files_share_the_inferred_date_order(tmp_path):
    saved(tmp_path, with_times("12/04/2025 23:59:59"), "a")
    saved(tmp_path, with_times("13/04/2025 00:00:00"), "b")
    days = [start[:10] for start in columns(read(tmp_path).flows, "start")]
    assert days == ["2025-04-12", "2025-04-13"]


@given(
    st.permutations(["40000.5", "40001.5", "7", "2025-03-14 13:05", "2025-03-14 13:05:09", "x"]),
    st.sampled_from([10, 60, 10_000]),
)
def test_row_order_and_block_size_do_not_affect_times(tmp_path, monkeypatch, times, size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", size)
    loaded = read(saved(tmp_path, with_times(*times)))
    assert (loaded.flows["start_us"] / 1e6).tolist() == [7, 40000.5, 40001.5, 1741957509]
    assert loaded.skipped == {"no seconds in timestamp": 1, "unreadable timestamp": 1}


@pytest.mark.parametrize(
    ("time", "utc"),
    [
        ("2025-01-14 13:05:09", "2025-01-14T12:05:09"),
        ("2025-07-14 13:05:09", "2025-07-14T11:05:09"),
        ("7/14/2025 1:05:09 AM", "2025-07-13T23:05:09"),
        ("Jul 14, 2025 13:05:09", "2025-07-14T11:05:09"),
        ("2025-03-30 01:59:59", "2025-03-30T00:59:59"),
        ("2025-03-30 03:00:00", "2025-03-30T01:00:00"),
        ("2025-10-26 02:30:00", "2025-10-26T00:30:00"),
        ("2025-07-14T13:05:09Z", "2025-07-14T13:05:09"),
        ("2025-07-14 13:05:09 -0100", "2025-07-14T14:05:09"),
        ("Mon, 14 Jul 2025 13:05:09 GMT", "2025-07-14T13:05:09"),
        ("14/Jul/2025:13:05:09 -0100", "2025-07-14T14:05:09"),
        ("1752498309", "2025-07-14T13:05:09"),
    ],
)
def test_the_given_zone_applies_only_to_times_without_one(tmp_path, time, utc):
    flows = read(saved(tmp_path, with_times(time)), zone=ZoneInfo("Europe/Berlin")).flows
    assert columns(flows, "start") == [f"{utc}.000000Z"]


OVER_LUNCH = ["09:00:00", "12:59:58", "01:00:01", "04:30:00"]


def hours_of(tmp_path, clocks, **options):
    loaded = read(saved(tmp_path, with_times(*(f"14/03/2025 {c}" for c in clocks))), **options)
    return [start[11:13] for start in columns(loaded.flows, "start")] or loaded.problems


def test_a_twelve_hour_clock_without_am_or_pm_is_not_read_as_written(tmp_path):
    assert "--clock 12" in hours_of(tmp_path, OVER_LUNCH)[0]
    assert hours_of(tmp_path, OVER_LUNCH, clock=Clock.TWELVE_HOUR) == ["09", "12", "13", "16"]
    assert hours_of(tmp_path, OVER_LUNCH, clock=Clock.TWENTY_FOUR_HOUR) == ["01", "04", "09", "12"]


def test_an_hour_past_twelve_implies_a_24_hour_clock(tmp_path):
    assert hours_of(tmp_path, [*OVER_LUNCH, "13:00:00"]) == ["01", "04", "09", "12", "13"]


def test_times_in_every_hour_of_a_twelve_hour_clock_are_refused(tmp_path):
    clocks = [f"{hour}:30:00" for hour in range(1, 13)]
    assert "fill all 12 hours" in hours_of(tmp_path, clocks, clock=Clock.TWELVE_HOUR)[0]


def test_the_start_is_derived_from_the_end_and_the_duration(tmp_path):
    log = "end,duration,src,dst,dport\n2025-03-14 13:05:09,69.5,192.0.2.1,192.0.2.2,80"
    assert columns(read(saved(tmp_path, log)).flows, "start") == ["2025-03-14T13:03:59.500000Z"]
