"""A log as people really save it gives the clean file's flows, or a message naming the cause."""

import bz2
import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.inputs.logs import text
from nadscan.inputs.options import DateOrder
from nadscan.inputs.sources import zstd
from tests.helpers import EXAMPLE_CSV, columns, exported, read, saved

HEADER = "time,note,src_ip,src_port,dst_ip,dst_port,protocol,duration,bytes_sent,bytes_received"
ROWS = [
    "2025-03-14 13:00:00,one,192.0.2.1,40000,198.51.100.2,443,tcp,1.5,1200,34000",
    "2025-03-14 13:00:01,two,2001:db8::1,40001,2001:db8::2,53,udp,0.25,40,",
    "2025-03-14 13:00:02,three,192.0.2.3,40002,198.51.100.2,22,tcp,0,0,0",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
NAMES = "start src_ip dst_port protocol duration src_bytes dst_bytes"
FLOWS = [
    "2025-03-14T13:00:00.000000Z 192.0.2.1 443 tcp 1.5 1200 34000",
    "2025-03-14T13:00:01.000000Z 2001:db8::1 53 udp 0.25 40 -",
    "2025-03-14T13:00:02.000000Z 192.0.2.3 22 tcp 0 0 0",
]


def backwards(line):
    return ",".join(line.split(",")[::-1])


def quoted(line):
    return '"' + line.replace(",", '","') + '"'


def as_json(line):
    return json.dumps(dict(zip(HEADER.split(","), line.split(","), strict=True)))


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(";1.5", ";1,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1200", '"1,200"').replace("34000", "34.000"),
    "padded decimals": CLEAN.replace("34000", "34000.000").replace("0,0\n", "0,0.000\n"),
    "capitals": CLEAN.upper(),
    "other names": CLEAN.replace("src_ip", "Source Address").replace("dst_port", "DPort"),
    "protocol numbers": CLEAN.replace("tcp", "6").replace("udp", "17"),
    "protocol names and numbers": CLEAN.replace("tcp", "TCP (6)").replace("udp", "UDP(17)"),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": CLEAN.replace("one", "caf\xe9").encode("latin-1"),
    "title": "sep=,\nFirewall export, March\n\n" + CLEAN,
    "footer": CLEAN + "Total: 3 rows\nTotal,,,,,,,,1240,34000\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,,\n"),
    "no last line feed": CLEAN.rstrip(),
    "quoted": "\n".join(map(quoted, [HEADER, *ROWS])),
    "trailing commas": "\n".join([HEADER, *(row + ",," for row in ROWS)]),
    "empty last cell left out": CLEAN.replace(",\n", "\n"),
    "line break in a cell": CLEAN.replace("two", '"two\nlines"'),
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "two files joined": "\n".join([HEADER, ROWS[0], *map(backwards, [HEADER, *ROWS[1:]])]),
    "joined under other names": "\n".join(
        [HEADER, ROWS[0], backwards(HEADER).replace("_ip", "_addr"), *map(backwards, ROWS[1:])]
    ),
    "json": "\n".join(map(as_json, ROWS)),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_flows(tmp_path, form):
    reading = read(saved(tmp_path, SAME[form], "names-can-lie.pcap"))
    assert (columns(reading.flows, NAMES), reading.problems) == (FLOWS, [])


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
        "20250314130509.25",
        "1741957509.25",
        "1741957509,25",
        "1.741.957.509,25",
        "1741957509250",
        "1741957509250000",
        "1741957509250000000",
    ],
)
def test_spellings_of_a_time(tmp_path, time):
    flows = read(saved(tmp_path, with_times(time))).flows
    assert columns(flows, "start") == ["2025-03-14T13:05:09.250000Z"]


def test_date_and_time_in_two_columns(tmp_path):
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
        ("Mar 14 13:05:09", "unreadable timestamp"),
        ("May 2025", "unreadable timestamp"),
        ("now", "unreadable timestamp"),
    ],
)
def test_a_time_that_would_be_a_guess_is_refused(tmp_path, time, cause):
    reading = read(saved(tmp_path, with_times(time)))
    assert len(reading.flows) == 0
    assert cause in reading.problems[0]


@pytest.mark.parametrize(
    ("order", "date"), [(DateOrder.DAY_FIRST, "2025-04-03"), (DateOrder.MONTH_FIRST, "2025-03-04")]
)
def test_the_user_can_give_the_date_order(tmp_path, order, date):
    flows = read(saved(tmp_path, with_times("03/04/2025 13:05:09")), date_order=order).flows
    assert columns(flows, "start") == [f"{date}T13:05:09.000000Z"]


def test_a_late_row_settles_the_date_order_for_all(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 30)
    log = with_times(*["12/04/2025 23:59:59"] * 5, "13/04/2025 00:00:00")
    days = [start[:10] for start in columns(read(saved(tmp_path, log)).flows, "start")]
    assert days == ["2025-04-12"] * 5 + ["2025-04-13"]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("192.0.2.1,", "192.0.2.999,", 'unreadable src_ip ("192.0.2.999")'),
        ("443", "70000", 'unreadable dst_port ("70000")'),
        ("2025-03-14 13:00:00", "#VALUE!", 'unreadable time ("#VALUE!")'),
        ("2025-03-14 13:00:00", "2025-02-30 13:00:00", 'unreadable time ("2025-02-30 13:00:00")'),
        ("one", "one,more", "wrong number of columns"),
        ("one", '"one', "wrong number of columns"),
    ],
)
def test_a_bad_row_is_reported_and_costs_no_other(tmp_path, old, new, problem):
    reading = read(saved(tmp_path, CLEAN.replace(old, new)))
    assert columns(reading.flows, NAMES) == FLOWS[1:]
    assert reading.reports[0].problems[0].startswith(f"1 row skipped: {problem}")


@pytest.mark.parametrize("content", [CLEAN[:-8], SAME["json"][:-8]], ids=["csv", "json"])
def test_a_cut_last_line_is_not_taken_for_a_row(tmp_path, content):
    reading = read(saved(tmp_path, content))
    assert (columns(reading.flows, NAMES), reading.skipped.total()) == (FLOWS[:2], 1)


@pytest.mark.parametrize("cell", ["1.2 M", "18446744073709551615"])
def test_a_bad_size_is_reported_and_does_not_cost_its_row(tmp_path, cell):
    reading = read(saved(tmp_path, CLEAN.replace("1200", cell)))
    assert columns(reading.flows, "src_bytes") == ["-", "40", "0"]
    assert reading.reports[0].problems == [
        f'1 cell taken as unknown: unreadable bytes_sent ("{cell}")'
    ]


def test_rotated_files_share_what_they_show_of_the_date_order(tmp_path):
    saved(tmp_path, with_times("12/04/2025 23:59:59"), "a")
    saved(tmp_path, with_times("13/04/2025 00:00:00"), "b")
    days = [start[:10] for start in columns(read(tmp_path).flows, "start")]
    assert days == ["2025-04-12", "2025-04-13"]


@given(
    st.permutations(["40000.5", "40001.5", "7", "2025-03-14 13:05", "2025-03-14 13:05:09", "x"]),
    st.sampled_from([10, 60, 10_000]),
)
def test_neither_order_nor_blocks_decide_which_times_are_read(tmp_path, monkeypatch, times, size):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", size)
    reading = read(saved(tmp_path, with_times(*times)))
    assert (reading.flows["start_us"] / 1e6).tolist() == [7, 40000.5, 40001.5, 1741957509]
    assert reading.skipped == {"no seconds in timestamp": 1, "unreadable timestamp": 1}


def test_a_json_key_may_first_appear_late(tmp_path):
    record = {"ts": 1741957509, "src": "192.0.2.1", "dst": "192.0.2.2", "proto": "icmp"}
    last = record | {"proto": "udp", "dport": 53, "bytes_received": 90}
    flows = read(saved(tmp_path, "\n".join(map(json.dumps, [record] * 500 + [last])))).flows
    assert len(flows) == 501
    assert "53 90" in columns(flows, "dst_port dst_bytes")


def test_a_cut_gzip_gives_the_rows_before_the_cut(tmp_path):
    packed = gzip.compress(EXAMPLE_CSV.read_bytes())
    reading = read(saved(tmp_path, packed[: len(packed) // 2]))
    whole = exported(read(EXAMPLE_CSV).flows)
    assert 1000 < len(reading.flows) < len(whole)
    assert exported(reading.flows) == whole[: len(reading.flows)]
    assert reading.reports[0].problems[0] == "the compressed data is cut off"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("dst_port", "x"), "no column for the destination port (dst_port). The col"),
        ("\n".join(ROWS), "nor a flow log with a header row"),
        ("when,who,whom\n1,2,3", "The columns are: when, who, whom"),
        (b"PAR1" + bytes(9), "Parquet"),
        (bytes(range(256)) * 9, "neither a pcap"),
        ("[\n" + ",\n".join(map(as_json, ROWS)) + "\n]", "jq -c"),
        ('"No.","Time","Source","Destination","Protocol","Info"', "Wireshark's packet list"),
        ('{"event_type":"flow","src_ip":"192.0.2.1"}', "Suricata"),
        (CLEAN + "x" * (6 << 20), "a line is longer than"),
    ],
    ids=[
        "column",
        "no header",
        "names",
        "parquet",
        "binary",
        "array",
        "wireshark",
        "eve",
        "long line",
    ],
)
def test_what_is_not_understood_is_named(tmp_path, content, cause):
    assert cause in read(saved(tmp_path, content)).problems[0]


@given(
    st.sampled_from([CLEAN, SAME["json"]]),
    st.lists(
        st.tuples(st.floats(0, 1), st.text('",;\n\t\0{}[:-.e9 #\\\xe9', max_size=4)), max_size=6
    ),
)
def test_no_damage_ends_in_silence_or_an_exception(tmp_path, content, insertions):
    for where, insertion in insertions:
        at = int(where * len(content))
        content = content[:at] + insertion + content[at:]
    reading = read(saved(tmp_path, content))
    assert len(exported(reading.flows)) == 3 or reading.problems or reading.skipped
