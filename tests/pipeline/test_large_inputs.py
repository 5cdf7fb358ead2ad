"""Check that real inputs give the same results when they are split and spilled like huge ones."""

import gc
import pickle
import resource
import stat
import subprocess
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

import nadscan as api
from nadscan.core.listener import Listener
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_PCAP,
    ROOT,
    field_bytes,
    nadscan,
    read,
    saved,
    small_partitions,
)

RECORDINGS = ROOT / "tests/recordings"


def results(*paths, **settings):
    report = api.scan(paths, **settings)
    return report.render("json"), report.summary, report.flagged_flows().to_csv()


@pytest.mark.filterwarnings("ignore::nadscan.InputWarning")
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("traffic/check/vmlab_syn-udp-icmp-floods_2024-06.conn.log.gz", 2000),
        ("traffic/check/stratosphere_nmap-scans_2022.conn.log.gz", 500),
        ("traffic/check/kihy_nmap_2020.cicflow.csv.gz", 300),
    ],
)
def test_real_attacks_give_the_same_report(data, name, rows):
    whole = results(data / name)
    with small_partitions(rows):
        assert results(data / name, jobs=3) == whole
    assert whole[0]


@pytest.mark.parametrize("model", ["traffic", "nslkdd"])
def test_captures_beside_a_log_give_the_same_report(model):
    paths = [*RECORDINGS.glob("*.gz"), EXAMPLE_CSV, EXAMPLE_PCAP]
    whole = results(*paths, model=model)
    with small_partitions(500):
        assert results(*paths, model=model) == whole


def assert_same_when_split(path, rows):
    whole = read(path)
    with small_partitions(rows):
        cut = read(path)
    assert len(cut.timeline.chunks) > 2
    assert field_bytes(cut.flows) == field_bytes(whole.flows)
    assert cut.reports == whole.reports


def test_every_dialect_at_once_gives_the_same_flows_and_reports(data):
    assert_same_when_split(data / "logs", 1000)


def test_one_way_records_give_the_same_pairs_and_reports(needs_programs, tmp_path):
    needs_programs("nfpcapd", "nfdump")
    subprocess.run(["nfpcapd", "-r", EXAMPLE_PCAP, "-w", tmp_path], check=True, capture_output=True)
    export = subprocess.check_output(["nfdump", "-R", tmp_path, "-o", "csv"])
    (tmp_path / "export.csv").write_bytes(export)
    assert_same_when_split(tmp_path / "export.csv", 200)


@pytest.mark.parametrize("is_spilled", [False, True])
def test_a_report_can_be_sent_to_another_process(is_spilled):
    with small_partitions(500) if is_spilled else nullcontext():
        report = api.scan(EXAMPLE_CSV)
    flagged, pickled = report.flagged_flows(), pickle.dumps(report)
    del report
    assert pickle.loads(pickled).flagged_flows().equals(flagged)


def test_parsing_month_names_in_threads_leaves_the_warning_filters_alone(tmp_path):
    rows = (f"04 Mar 2025 10:00:{n % 60:02},192.0.2.1,192.0.2.2,80\n" for n in range(9000))
    log, filters = saved(tmp_path, "start,src,dst,port\n" + "".join(rows)), list(warnings.filters)
    with small_partitions(500):
        api.scan(log, jobs=4)
    assert warnings.filters == filters


class OpenFiles(Listener):
    """Records, at each step of progress, the modes of this process's open files in a folder."""

    def __init__(self, folder, failure=None):
        self.folder, self.failure, self.modes = folder, failure, set()

    def now(self):
        links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
        return [link.stat() for link in links if link.readlink().parent == self.folder]

    def progress(self, doing, total):
        self.modes |= {(stat.S_IMODE(file.st_mode), file.st_nlink) for file in self.now()}
        if self.failure and doing == "Scoring":
            raise self.failure
        return super().progress(doing, total)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
@pytest.mark.parametrize("failure", [None, KeyboardInterrupt, MemoryError])
def test_spilled_files_are_private_unlinked_and_closed_with_the_result(tmp_path, failure):
    files = OpenFiles(tmp_path, failure)
    with small_partitions(500), suppress(KeyboardInterrupt, MemoryError):
        api.scan(EXAMPLE_CSV, scratch=tmp_path, listener=files)
    assert (files.modes, files.now()) == ({(0o600, 0)}, [])


def test_a_small_input_is_never_written_out(tmp_path):
    files = OpenFiles(tmp_path)
    gc.collect()
    api.scan(EXAMPLE_CSV, scratch=tmp_path, listener=files)
    assert files.modes == set()


def test_a_full_folder_is_named_and_no_result_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # The limit would truncate .pyc files.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with small_partitions(500):
            result = nadscan("scan", EXAMPLE_CSV, "--scratch", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, result.stdout) == (3, "")
    assert f"cannot keep working files in {tmp_path}: File too large" in result.stderr


def test_a_scratch_folder_that_is_not_there_is_refused_at_once(tmp_path):
    result = nadscan("scan", EXAMPLE_CSV, "--scratch", tmp_path / "none")
    assert (result.exit_code, "is not a folder" in result.stderr) == (2, True)
