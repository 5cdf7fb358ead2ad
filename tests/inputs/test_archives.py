"""Reading zip and tar archives, workbooks and nfcapd files."""

import gzip
import io
import subprocess
import sys
import tarfile
import zipfile
from datetime import datetime

import openpyxl
import pytest

from nadscan.inputs import archives
from tests.helpers import (
    CLIENT,
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    SERVER,
    columns,
    exported,
    nadscan,
    outline,
    read,
    saved,
)

HEADER, *ROWS = EXAMPLE_CSV.read_bytes().splitlines(keepends=True)
HALVES = {"a/1.csv": b"".join([HEADER, *ROWS[::2]]), "a/2.csv": b"".join([HEADER, *ROWS[1::2]])}


def as_zip(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def as_tar(files, mode="w:gz"):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(as_zip(HALVES | {"__MACOSX/a/._1.csv": b"\0\5"}), id="zip"),
        pytest.param(as_zip(HALVES, zipfile.ZIP_BZIP2), id="zip with bzip2"),
        pytest.param(gzip.compress(as_zip(HALVES)), id="compressed zip"),
        pytest.param(as_tar({f"./{name}": data for name, data in HALVES.items()}), id="tar"),
        pytest.param(as_tar({"x.zip": as_zip(HALVES)}), id="zip in tar"),
        pytest.param(as_zip({"x.pcap.gz": gzip.compress(EXAMPLE_PCAP.read_bytes())}), id="capture"),
    ],
)
def test_an_archive_is_read_as_a_folder_is(tmp_path, content):
    (scratch := tmp_path / "scratch").mkdir()
    result = nadscan("scan", saved(tmp_path, content), "--format", "json", "--scratch", scratch)
    assert sorted(outline(result.stdout), key=str) == sorted(EXAMPLE_INCIDENTS, key=str)
    assert (result.stderr.count("nadscan:"), list(scratch.iterdir())) == (0, [])


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_a_members_name_is_never_a_path_on_disk(tmp_path, pack):
    escaped = tmp_path / "escaped"
    files = dict(zip((str(escaped), f"../../../..{escaped}"), HALVES.values(), strict=True))
    assert len(read(saved(tmp_path, pack(files))).flows) == len(ROWS)
    assert not escaped.exists()


@pytest.mark.parametrize("pack", [as_zip, as_tar])
def test_an_archive_that_unpacks_too_far_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(archives, "MIN_LIMIT_BYTES", 1000)
    loaded = read(saved(tmp_path, pack({"zeros": bytes(10**7)})), EXAMPLE_CSV)
    assert (len(loaded.flows), "it unpacks to more than" in loaded.problems[0]) == (len(ROWS), True)


def test_archives_may_nest_only_so_deep(tmp_path):
    content = as_zip(HALVES)
    for _ in range(archives.MAX_DEPTH):
        content = as_zip({"inner.zip": content})
    assert "archives inside one another" in read(saved(tmp_path, content)).problems[0]


def test_a_tar_that_is_cut_off_gives_its_first_files_and_a_message(tmp_path):
    loaded = read(saved(tmp_path, as_tar(HALVES, "w")[:-50_000]))
    assert len(ROWS) // 2 < len(loaded.flows) < len(ROWS)
    assert "cut off" in loaded.problems[-1]


def test_a_tar_with_a_damaged_header_is_reported(tmp_path):
    content = as_tar({"a": HEADER + ROWS[0], "second": HEADER + ROWS[1]}, "w")
    loaded = read(saved(tmp_path, content.replace(b"second", b"secant")))
    assert (len(loaded.flows), "damaged" in loaded.problems[0]) == (1, True)


def workbook(folder, *rows, far_cell=None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("flows")
    for row in (["time", "src", "dst", "dport", "duration"], *rows):
        sheet.append(row)
    if far_cell:
        sheet[far_cell] = 1
    book.save(folder / "book")
    return folder / "book"


def test_a_workbooks_dates_and_numbers_are_read_from_their_cells(tmp_path):
    times = datetime.fromisoformat("2025-03-04"), datetime.fromisoformat("2025-03-04 12:00:00.25")
    loaded = read(workbook(tmp_path, *([time, CLIENT, SERVER, 443, 1.5] for time in times)))
    assert (columns(loaded.flows, "start dst_port duration"), loaded.problems) == (
        ["2025-03-04T00:00:00.000000Z 443 1.5", "2025-03-04T12:00:00.250000Z 443 1.5"],
        [],
    )


def test_a_sheet_that_spans_too_many_cells_is_refused(tmp_path):
    assert "cells" in read(workbook(tmp_path, far_cell="XFD1000000")).problems[0]


@pytest.fixture
def nfcapd_file(tmp_path, needs_programs):
    needs_programs("nfpcapd", "nfdump")
    (folder := tmp_path / "collected").mkdir()
    command = ["nfpcapd", "-r", EXAMPLE_PCAP, "-w", folder, "-t", "86400"]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    return next(folder.glob("nfcapd.2*"))


def test_an_nfcapd_file_gives_the_incidents_of_its_capture(tmp_path, nfcapd_file):
    assert outline(nadscan("scan", nfcapd_file, "--format", "json").stdout) == outline(
        nadscan("scan", EXAMPLE_PCAP, "--format", "json").stdout
    )
    compressed = saved(tmp_path, gzip.compress(nfcapd_file.read_bytes()))
    assert exported(read(compressed).flows) == exported(read(nfcapd_file).flows)


def test_an_nfcapd_file_does_not_wait_with_its_four_files_open(nfcapd_file, monkeypatch):
    waiting = []
    monkeypatch.setattr("nadscan.inputs.logs.reader.MAX_CHARACTERS", 10**9)
    monkeypatch.setattr("nadscan.inputs.logs.batching.MAX_ROWS", 10**9)
    monkeypatch.setattr("nadscan.inputs.logs.batching.convert_together", waiting.extend)
    assert len(read(nfcapd_file).flows) > 0
    assert waiting == []


def test_an_nfcapd_file_that_is_cut_off_is_reported(tmp_path, nfcapd_file):
    loaded = read(saved(tmp_path, nfcapd_file.read_bytes()[:50_000]))
    assert "nfdump could not read all of it" in loaded.problems[0]


def test_without_nfdump_the_message_says_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install that program" in read(saved(tmp_path, b"\x0c\xa5\2\0" + bytes(99))).problems[0]


def test_a_member_under_a_dot_folder_is_read_and_other_hidden_files_are_no_fault(tmp_path):
    files = {f"home/.local/{name}": data for name, data in HALVES.items()}
    loaded = read(saved(tmp_path, as_zip(files | {".git/index": bytes(range(256))})))
    assert (len(loaded.flows), loaded.problems) == (len(ROWS), [])
    assert ".git/index" in loaded.passed_over


def test_what_is_hidden_in_a_folder_is_named(tmp_path):
    (tmp_path / ".old").mkdir()
    saved(tmp_path, HEADER + ROWS[0]), saved(tmp_path / ".old", HEADER + ROWS[1])
    assert read(tmp_path).passed_over == f"{tmp_path}/.old (hidden)"


def bare_workbook(rows, sheets=1, shared=""):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="s{n}" sheetId="{n}" r:id="r"/>' for n in range(sheets))
    listed = f"<sheets>{listed}</sheets>"
    relation = '<Relationships><Relationship Id="r" Type="{}/{}" Target="{}"/></Relationships>'
    return as_zip(
        {
            "_rels/.rels": relation.format(relations, "officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f'<workbook xmlns:r="{relations}">{listed}</workbook>',
            "xl/_rels/workbook.xml.rels": relation.format(
                relations, "worksheet", "worksheets/s.xml"
            ),
            "xl/worksheets/s.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
            "xl/sharedStrings.xml": f"<sst {main}><si><t>{shared}</t></si></sst>",
        }
    )


def tar_with_a_huge_header(kind):
    entry = tarfile.TarInfo("name")
    entry.type, entry.size = kind, 2**31
    return gzip.compress(entry.tobuf()) + gzip.compress(b"a" * 2**24) * 128


FAR_CELLS = '<row r="1"><c r="A1"><v>1</v></c></row><row r="{0}"><c r="AU{0}"><v>1</v></c></row>'
BOMBS = {
    "far cells": lambda: bare_workbook(FAR_CELLS.format(1_048_576), 5),
    "many sparse sheets": lambda: bare_workbook(FAR_CELLS.format(20_000), 2000),
    "a long shared string": lambda: bare_workbook(
        '<row><c t="s"><v>0</v></c></row>' * 200_000, shared="a" * 30_000
    ),
    "a long name": lambda: tar_with_a_huge_header(tarfile.GNUTYPE_LONGNAME),
    "long attributes": lambda: tar_with_a_huge_header(tarfile.XHDTYPE),
}

# A child inherits its parent's peak memory, so a small process starts the scan.
MEASURE = """
import resource, subprocess, sys
print(subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_asks_for_gigabytes_is_refused_within_one(tmp_path, name):
    command = [sys.executable, "-m", "nadscan", "scan", saved(tmp_path, BOMBS[name]())]
    scan = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, text=True)
    (status, peak_kb), message = map(int, scan.stdout.split()), scan.stderr
    assert (status, peak_kb < 1 << 20) == (3, True)
    assert "far more cells or text" in message or "name and attributes" in message
