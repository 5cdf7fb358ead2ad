"""Check that results replace earlier results, but never recorded traffic."""

import gzip

import pytest

from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, nadscan, saved
from tests.inputs.logs.test_dialects import zeek_json, zeek_log
from tests.inputs.test_many_files import CONNECTION

TRAFFIC = {
    "capture": EXAMPLE_PCAP.read_bytes(),
    "gzipped log": gzip.compress(zeek_log(CONNECTION).encode()),
    "JSON log": zeek_json(CONNECTION).encode(),
}


@pytest.mark.parametrize("kind", TRAFFIC)
@pytest.mark.parametrize("command", ["scan -o", "scan --summary", "scan --flagged", "flows -o"])
def test_a_forgotten_output_name_does_not_overwrite_traffic(tmp_path, command, kind):
    first = saved(tmp_path, TRAFFIC[kind])
    result = nadscan(*command.split(), first, EXAMPLE_CSV)
    assert (result.exit_code, first.read_bytes()) == (2, TRAFFIC[kind])
    assert "holds traffic" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        *(f"scan --format {form} -o" for form in ("table", "json", "eve", "cef", "csv", "html")),
        *(f"flows --schema {schema} -o" for schema in ("flow", "kdd", "nctu", "behaviour")),
        *("scan --summary", "scan --flagged"),
    ],
)
def test_a_rerun_replaces_its_own_file(tmp_path, command):
    runs = [nadscan(*command.split(), tmp_path / "out", EXAMPLE_CSV) for _ in range(2)]
    assert [run.exit_code for run in runs] == [0, 0]


@pytest.mark.parametrize(
    ("name", "form"), [("a.HTML", "html"), ("a.jsonl", "json"), ("a", "table")]
)
def test_the_output_extension_chooses_the_format(tmp_path, name, form):
    nadscan("scan", EXAMPLE_CSV, "-o", tmp_path / name)
    nadscan("scan", EXAMPLE_CSV, "-o", tmp_path / "other.csv", "--format", form)
    assert (tmp_path / name).read_text() == (tmp_path / "other.csv").read_text()


@pytest.mark.parametrize(
    "command",
    [
        *(f"scan -o x.{ending}" for ending in ("pdf", "XLSX", "pcap", "parquet", "json.gz")),
        *("scan --format json -o x.pdf", "scan --summary x.html"),
        *("scan --flagged x.pcap", "scan --flagged x.json", "flows -o x.xlsx"),
        "train --dataset traffic --output x.csv --data",
    ],
)
def test_the_extension_of_another_format_is_refused(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = nadscan(*command.split(), EXAMPLE_CSV)
    assert (result.exit_code, [*tmp_path.iterdir()]) == (2, [])
    assert "it cannot write ." in result.stderr


@pytest.mark.parametrize("name", ["alerts.log", "report.txt", "report.2027-01-02"])
def test_an_unknown_extension_is_accepted(tmp_path, name):
    assert nadscan("scan", EXAMPLE_CSV, "-o", tmp_path / name).exit_code == 0
    assert "flood" in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    "command",
    [
        *("scan -o a.json --output=b.html", "scan --summary a --summary b"),
        *("scan --flagged a --flagged b", "flows -oa -ob"),
    ],
)
def test_a_second_output_is_refused(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    result = nadscan(*command.split(), EXAMPLE_CSV)
    assert (result.exit_code, [*tmp_path.iterdir()]) == (2, [])
    assert "can be given only once" in result.stderr
