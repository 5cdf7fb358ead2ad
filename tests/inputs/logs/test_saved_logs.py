"""However a log was saved, it gives the clean file's flows or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
from datetime import datetime

import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.inputs.compression import zstd
from nadscan.inputs.logs.syntax import text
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


def reverse_cells(line):
    return ",".join(line.split(",")[::-1])


def quoted(line):
    return '"' + line.replace(",", '","') + '"'


def as_json(line):
    return json.dumps(dict(zip(HEADER.split(","), line.split(","), strict=True)))


def as_nested_json(line):
    record = json.loads(as_json(line))
    for side, name in (("src", "source"), ("dst", "destination")):
        record[name] = {"ip": record.pop(f"{side}_ip"), "port": int(record.pop(f"{side}_port"))}
    return json.dumps(record)


def as_pairs(line):
    pairs = json.loads(as_json(line)).items()
    return '<134>fw: user="x dst_port=1" ' + " ".join(f'{key}="{value}"' for key, value in pairs)


def as_parquet(zone=None, **options):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"], dtype={"protocol": "category"})
    if zone:
        frame["time"] = frame["time"].dt.tz_localize("UTC").dt.tz_convert(zone)
        frame["duration"] = pd.to_timedelta(frame["duration"], "s")
    return frame.to_parquet(**options)


VARIANTS = {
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
    "footer": CLEAN + "Total: 3 rows\nTotal,,,120003,,518,,,1240,34000\n",
    "a total under the addresses": "\n".join(
        [
            *(line.split(",", 2)[2] + "," + line.split(",")[0] for line in [HEADER, *ROWS]),
            "Total,,,,,,1240,,",
        ]
    ),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,,,\n"),
    "no last line feed": CLEAN.rstrip(),
    "quoted": "\n".join(map(quoted, [HEADER, *ROWS])),
    "trailing commas": "\n".join([HEADER, *(row + ",," for row in ROWS)]),
    "empty last cell left out": CLEAN.replace(",\n", "\n"),
    "line break in a cell": CLEAN.replace("two", '"two\nlines"'),
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "two files joined": "\n".join([HEADER, ROWS[0], *map(reverse_cells, [HEADER, *ROWS[1:]])]),
    "joined under other names": "\n".join(
        [
            HEADER,
            ROWS[0],
            reverse_cells(HEADER).replace("_ip", "_addr"),
            *map(reverse_cells, ROWS[1:]),
        ]
    ),
    "json": "\n".join(map(as_json, ROWS)),
    "nested json": "\n".join(map(as_nested_json, ROWS)),
    "key=value": "\n".join(map(as_pairs, ROWS)),
    "parquet": as_parquet(),
    "parquet with a zone": as_parquet("Asia/Tokyo"),
    "parquet in gzip": gzip.compress(as_parquet()),
    "gzip twice": gzip.compress(gzip.compress(CLEAN.encode())),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "xz in padded streams": b"\0\0\0\0".join(
        [*(lzma.compress(part.encode()) for part in CLEAN.partition("two")), b""]
    ),
    "truncated under its writer": bytes(5000) + CLEAN.encode(),
    "zstd": zstd.compress(CLEAN.encode()),
}


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["two", "two\nsee 192.0.2.9\nthree"])
def test_a_block_does_not_end_inside_a_cell(tmp_path, monkeypatch, cell):
    content = VARIANTS["line break in a cell"].replace("two", cell)
    for size in range(content.index("two"), len(content)):
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", size)
        loaded = read(saved(tmp_path, content))
        assert (columns(loaded.flows, NAMES), loaded.skipped) == (FLOWS, {})


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_gives_the_same_flows(tmp_path, variant):
    loaded = read(saved(tmp_path, VARIANTS[variant], "names-can-lie.pcap"))
    assert (columns(loaded.flows, NAMES), loaded.problems) == (FLOWS, [])


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("192.0.2.1,", "192.0.2.999,", 'unreadable src_ip (line 2, "192.0.2.999")'),
        ("443", "70000", 'unreadable dst_port (line 2, "70000")'),
        ("2025-03-14 13:00:00", "#VALUE!", 'unreadable time (line 2, "#VALUE!")'),
        (
            "2025-03-14 13:00:00",
            "2025-02-30 13:00:00",
            'unreadable time (line 2, "2025-02-30 13:00:00")',
        ),
        ("one", "one,more", "wrong number of columns"),
        ("one", '"one', "wrong number of columns"),
    ],
)
def test_a_bad_row_is_reported_and_the_others_are_read(tmp_path, old, new, problem):
    loaded = read(saved(tmp_path, CLEAN.replace(old, new)))
    assert columns(loaded.flows, NAMES) == FLOWS[1:]
    assert loaded.reports[0].problems[0].startswith(f"1 row skipped: {problem}")


@pytest.mark.parametrize("content", [CLEAN[:-8], VARIANTS["json"][:-8]], ids=["csv", "json"])
def test_a_cut_last_line_is_not_taken_for_a_row(tmp_path, content):
    loaded = read(saved(tmp_path, content))
    assert (columns(loaded.flows, NAMES), loaded.skipped.total()) == (FLOWS[:2], 1)


@pytest.mark.parametrize("cell", ["1.2 M", "18446744073709551615"])
def test_a_bad_size_is_reported_and_its_row_is_kept(tmp_path, cell):
    loaded = read(saved(tmp_path, CLEAN.replace("1200", cell)))
    assert columns(loaded.flows, "src_bytes") == ["-", "40", "0"]
    assert loaded.reports[0].problems == [
        f'1 cell taken as unknown: unreadable bytes_sent (line 2, "{cell}")'
    ]


def test_a_json_key_may_first_appear_late(tmp_path):
    record = {"ts": 1741957509, "src": "192.0.2.1", "dst": "192.0.2.2", "proto": "icmp"}
    last = record | {"proto": "udp", "dport": 53, "bytes_received": 90}
    flows = read(saved(tmp_path, "\n".join(map(json.dumps, [record] * 500 + [last])))).flows
    assert len(flows) == 501
    assert "53 90" in columns(flows, "dst_port dst_bytes")


def test_a_cut_gzip_gives_the_rows_before_the_cut(tmp_path):
    compressed = gzip.compress(EXAMPLE_CSV.read_bytes())
    loaded = read(saved(tmp_path, compressed[: len(compressed) // 2]))
    whole = exported(read(EXAMPLE_CSV).flows)
    assert 1000 < len(loaded.flows) < len(whole)
    assert exported(loaded.flows) == whole[: len(loaded.flows)]
    assert loaded.reports[0].problems[0] == (
        f"the compressed data is cut off at line {len(loaded.flows) + 2:,}"
    )


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_a_damaged_second_stream_is_not_taken_for_the_end(tmp_path, compress):
    second = bytearray(compress(ROWS[0].encode()))
    second[1] ^= 0xFF
    loaded = read(saved(tmp_path, compress(CLEAN.encode()) + second))
    assert columns(loaded.flows, NAMES) == FLOWS
    assert "the compressed data is damaged" in loaded.problems[0]


def test_rows_above_the_first_header_are_reported(tmp_path):
    (report,) = read(saved(tmp_path, "\n".join([*ROWS[:2], HEADER, ROWS[2]]))).reports
    assert report.problems == ["2 rows skipped: above the first header (first at line 1)"]


@pytest.mark.parametrize(
    ("separator", "name", "cells", "seconds"),
    [
        (",", "duration_ms", ["12.345"], ["0.012345"]),
        (",", "duration_ms", ['"12,345"'], ["12.345"]),
        (";", "duration_ms", ["12.345"], ["12.345"]),
        (";", "duration_ms", ["12.345", "0.5"], ["0.012345", "0.0005"]),
        (";", "duration", ["3.600", "1,5"], ["3600", "1.5"]),
        (",", "duration", ['"1,234"', "0.5"], ["1234", "0.5"]),
        (",", "duration", ['"1,234"'], ["1.234"]),
    ],
)
def test_decimal_and_thousands_separators_are_told_apart(tmp_path, separator, name, cells, seconds):
    rows = [[str(1741089600 + n), "192.0.2.1", "192.0.2.2", "80", c] for n, c in enumerate(cells)]
    log = "\n".join(map(separator.join, [["ts", "src", "dst", "port", name], *rows]))
    assert columns(read(saved(tmp_path, log)).flows, "duration") == seconds


def test_a_cut_inside_the_last_cell_of_a_gzip_is_not_taken_for_a_number(tmp_path):
    compressed = gzip.compress("\n".join([HEADER, ROWS[2], ROWS[0]]).encode(), compresslevel=0)
    loaded = read(saved(tmp_path, compressed[: compressed.index(b"34000") + 2]))
    assert (columns(loaded.flows, NAMES), loaded.skipped) == (FLOWS[2:], {"cut off": 1})


@pytest.mark.parametrize("length", [(1 << 20) + 1, 9 << 20])
def test_an_overlong_line_is_reported_and_the_others_are_read(tmp_path, length):
    lines = [HEADER, ROWS[0], "1" * length, ROWS[1], "bad 192.0.2.1", ROWS[2]]
    loaded = read(saved(tmp_path, "\n".join(lines)))
    assert columns(loaded.flows, NAMES) == FLOWS
    assert [(damage.reason, damage.position) for damage in loaded.reports[0].damage.values()] == [
        ("longer than 1,048,576 characters", 3),
        ("wrong number of columns", 5),
    ]


def test_the_rest_of_an_overlong_line_is_not_kept(tmp_path, monkeypatch):
    sizes, check = [], text._without_damage
    monkeypatch.setattr(text, "_without_damage", lambda *a: sizes.append(len(a[0])) or check(*a))
    loaded = read(saved(tmp_path, gzip.compress((CLEAN + "1" * (40 << 20) + "\n").encode(), 1)))
    assert columns(loaded.flows, NAMES) == FLOWS
    assert sum(sizes) < 2 * text.BLOCK_CHARACTERS


def test_reading_stops_at_an_endless_line(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_DAMAGE_BYTES", 2 << 20)
    loaded = read(saved(tmp_path, CLEAN + "1" * (9 << 20) + "\n" + ROWS[0]))
    assert columns(loaded.flows, NAMES) == FLOWS
    assert loaded.reports[0].problems[0] == "a line does not end within 2 MB"


@pytest.mark.parametrize("block_characters", [120, 10**6])
@pytest.mark.parametrize("variant", ["title", "empty rows", "windows", "json", "key=value"])
def test_damage_is_reported_with_its_line_number(tmp_path, monkeypatch, variant, block_characters):
    content = (
        VARIANTS[variant] if isinstance(VARIANTS[variant], str) else VARIANTS[variant].decode()
    )
    content = content.replace("192.0.2.3", "192.0.2.333")
    line = content[: content.index(".333")].count("\n") + 1
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    (damage,) = read(saved(tmp_path, content)).reports[0].damage.values()
    assert (damage.reason, damage.count, damage.position) == ("unreadable src_ip", 1, line)


def test_a_damaged_row_group_is_reported_and_the_others_are_read(tmp_path):
    content = bytearray(as_parquet(row_group_size=1))
    chunk = pyarrow.parquet.read_metadata(io.BytesIO(content)).row_group(1).column(2)
    content[chunk.dictionary_page_offset : chunk.data_page_offset] = b"\xff" * (
        chunk.data_page_offset - chunk.dictionary_page_offset
    )
    loaded = read(saved(tmp_path, bytes(content)))
    assert columns(loaded.flows, NAMES) == FLOWS[::2]
    assert loaded.reports[0].problems == ["1 row skipped: damaged row group (row 2)"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("dst_port", "x y"), "--column dst_port=NAME. The columns are: time, note,"),
        (CLEAN.replace("dst_port", "x y"), "dst_ip, 'x y', protocol"),
        ("\n".join(ROWS), "nor a flow log with a header row"),
        ("when,who,whom\n1,2,3", "The columns are: when, who, whom"),
        ("a=1 b=2 c=3 d=4", "The columns are: a, b, c, d"),
        (as_parquet()[:-9], "a Parquet file that is cut off"),
        ("ts,src,dst,dport\n1741089600,192.0.2.1,192.0.2.2,", "no row has a destination port"),
        (bytes(9000), "nothing but zero bytes"),
        (bytes(range(256)) * 9, "neither a pcap"),
        ("FLOW,192.0.2.9,1,2,00005e005301,00005e005302,0x0800,0,0,192.0.2.1", "sfcapd or goflow2"),
        ("12:00:00.1 IP 192.0.2.1.4000 > 192.0.2.2.80: Flags [S]", "tcpdump -w"),
        (b"snoop\0\0\0\0\0\0\2", "editcap -F pcapng"),
        (b"\x04\x22\x4d\x18\x64\x40", "lz4 -dc"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save the sheet as CSV"),
        (b"PK\x03\x04" + bytes(26) + b"conn.log", "a zip archive that is cut off"),
        (
            gzip.compress(b"conn.log".ljust(257, b"\0") + b"ustar\0"),
            "a tar archive that is damaged",
        ),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_an_unreadable_input_is_reported_with_its_cause(tmp_path, content, cause):
    assert cause in read(saved(tmp_path, content)).problems[0]


@given(
    st.sampled_from([CLEAN, VARIANTS["json"], VARIANTS["nested json"], VARIANTS["key=value"]]),
    st.lists(
        st.tuples(st.floats(0, 1), st.text('",;\n\t\0{}[:-.e9 #\\\xe9', max_size=4)), max_size=6
    ),
)
def test_random_damage_never_raises_or_loses_rows_silently(tmp_path, content, insertions):
    for where, insertion in insertions:
        at = int(where * len(content))
        content = content[:at] + insertion + content[at:]
    loaded = read(saved(tmp_path, content))
    assert len(exported(loaded.flows)) == 3 or loaded.problems or loaded.skipped


@pytest.mark.parametrize(("other", "duration"), [("0.250", "0.034"), ("0,25", "34"), ("7", "34")])
@pytest.mark.parametrize("files", ["aa", "ab"])
def test_all_files_together_show_whether_a_mark_is_decimal(tmp_path, files, other, duration):
    rows = [f"1741089600;{ms};192.0.2.1;192.0.2.2;{n}" for n, ms in enumerate(("34.000", other), 1)]
    for name in set(files):
        own = (row for row, file in zip(rows, files, strict=True) if file == name)
        saved(tmp_path, "\n".join(["end;duration_ms;src;dst;dport", *own]), name)
    (flow,) = (one for one in exported(read(tmp_path).flows) if one["dst_port"] == "1")
    started_s = datetime.fromisoformat(flow["start"]).timestamp()
    assert (flow["duration"], round(started_s + float(duration), 3)) == (duration, 1741089600)
