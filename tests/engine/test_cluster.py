"""Scans and training on a real Dask scheduler and worker processes, on loopback."""

import gc
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import pytest

import nadscan as api
from nadscan.core.listener import Listener
from tests import nightly_uploads
from tests.detectors.test_compromised_host import compromised_capture
from tests.detectors.test_intrusions import whole_infection
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    INFECTION,
    ROOT,
    nadscan,
    outline,
    saved,
    small_partitions,
    wait_until,
)

pytestmark = pytest.mark.slow
distributed = pytest.importorskip("distributed")


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        scheduler_file = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0",
                    "--scheduler-file", scheduler_file)  # fmt: skip
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1"]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        variables = os.environ | {"PYTHONPATH": str(ROOT)}  # For the tests' own detector.
        self.processes.append(
            subprocess.Popen([*command, "--no-dashboard"], cwd=self.folder, env=variables, **quiet)
        )

    def add_worker(self):
        options = ("--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        self._start("worker", self.address, *options, "--local-directory", self.folder)

    def tasks_done(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        cluster.client.wait_for_workers(2, timeout=120)
        yield cluster


@pytest.fixture
def rotated(tmp_path, monkeypatch):
    """Split the example into five files, at a relative path that the workers cannot resolve."""
    monkeypatch.chdir(tmp_path)
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    for folder in ("logs", "scratch"):
        Path(folder).mkdir()
    for first in range(0, len(rows), 700):
        text = "\n".join([header, *rows[first : first + 700]])
        saved(Path("logs"), gzip.compress(text.encode()), f"{first}.csv.gz")
    return "logs"


class WhileScoring(Listener):
    def __init__(self, action):
        self.actions = [action]

    @contextmanager
    def progress(self, doing, total):
        yield lambda amount: doing == "Scoring" and self.actions and self.actions.pop()()


def test_attacks_that_span_files_match_a_local_scan(cluster, rotated):
    inputs = [rotated, ROOT / "tests/recordings", saved(Path(), "src,dst,port\n1,2", "bad.csv")]

    def run(name, *options):
        files = ("--summary", f"{name}.json", "--flagged", f"{name}.csv")
        result = nadscan("scan", *inputs, "--format", "json", *files, *options)
        return result.exit_code, result.output, *(Path(file).read_text() for file in files[1::2])

    before, alone = cluster.tasks_done(), run("alone")
    with small_partitions(700):
        assert run("shared", "--scheduler", cluster.address, "--scratch", "scratch") == alone
    assert alone[0] == 4
    assert all(count > before[worker] + 5 for worker, count in cluster.tasks_done().items())
    gc.collect()
    assert list(Path("scratch").iterdir()) == []


def test_names_and_the_allowlists_domains_reach_the_workers(cluster, tmp_path):
    capture = saved(tmp_path, compromised_capture())
    allowlist = saved(tmp_path, '[[allow]]\ndomain = "tunnel.org"\nreason = "ours"\n', "allow")
    scan = ("scan", capture, "--format", "json", "--allowlist", allowlist)
    with small_partitions(10):
        shared = nadscan(*scan, "--scheduler", cluster.address, "--scratch", tmp_path).stdout
    assert shared == nadscan(*scan).stdout
    assert [kind for kind, *_ in outline(shared)] == ["beacon"]


def test_an_infection_adds_up_on_the_workers(cluster, tmp_path):
    scan = ("scan", saved(tmp_path, bytes(whole_infection())), "--format", "json")
    with small_partitions(5):
        shared = nadscan(*scan, "--scheduler", cluster.address, "--scratch", tmp_path).stdout
    assert (shared, len(outline(shared))) == (nadscan(*scan).stdout, 5)


def test_indicators_match_what_the_workers_read(cluster, tmp_path):
    scan = ("scan", INFECTION, "--indicators", ROOT / "examples/cert-list.txt", "--format", "json")
    with small_partitions(50):
        shared = nadscan(*scan, "--scheduler", cluster.address, "--scratch", tmp_path).stdout
    assert (shared, len(outline(shared))) == (nadscan(*scan).stdout, 3)


def test_a_third_party_detector_runs_on_the_workers(cluster, nightly_log):
    before, options = cluster.tasks_done(), ("--scheduler", cluster.address, "--format", "json")
    with small_partitions(100):
        result = nadscan("scan", nightly_log, "--scratch", nightly_log.parent, *options)
    assert outline(result.stdout) == nightly_uploads.INCIDENTS
    assert all(count > before[worker] for worker, count in cluster.tasks_done().items())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_working_files_are_private_and_removed_when_the_scan_fails(cluster, rotated, failure):
    def fail():
        (folder,) = Path("scratch").iterdir()
        assert {path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))} == {0}
        raise failure

    with small_partitions(500), pytest.raises(failure) as held:
        api.scan(rotated, scheduler=cluster.address, scratch="scratch", listener=WhileScoring(fail))
    assert (list(Path("scratch").iterdir()), held.type) == ([], failure)


def test_a_folder_that_the_workers_do_not_share_is_refused(cluster, rotated):
    result = nadscan("scan", rotated, "--scheduler", cluster.address, "--scratch", "/proc/self/cwd")
    assert (result.exit_code, result.stdout) == (3, "")
    assert "does not share it, or runs as another user" in result.stderr


def test_tuning_on_the_cluster_gives_the_same_model_as_locally(cluster, kdd_folder, tmp_path):
    def trained(name, *options):
        common = ("--data", kdd_folder, "--algorithm", "logistic-regression")
        common += ("--output", tmp_path / name)
        assert nadscan("train", "--dataset", "nslkdd", "--tune", *common, *options).exit_code == 0
        return (tmp_path / name).read_bytes()

    before = sum(cluster.tasks_done().values())
    assert trained("shared", "--scheduler", cluster.address) == trained("alone")
    assert sum(cluster.tasks_done().values()) > before


def test_a_worker_that_is_killed_part_way_changes_nothing(cluster, rotated):
    def die_at_next_task(dask_worker):
        class KillPlugin:
            def transition(self, key, start, finish, **details):
                if finish == "executing":
                    signal.raise_signal(signal.SIGKILL)

        dask_worker.plugins["fuse"] = KillPlugin()

    def kill():
        cluster.client.run(die_at_next_task, workers=[min(cluster.client.nthreads())])

    with small_partitions(60):
        report = api.scan(rotated, scheduler=cluster.address, listener=WhileScoring(kill))
    assert len(cluster.client.nthreads()) == 1
    assert outline(report.render("json")) == EXAMPLE_INCIDENTS
    assert report.render("json") == api.scan(rotated).render("json")


def test_waiting_for_paused_workers_is_reported_and_times_out(cluster, monkeypatch):
    def set_status(name):
        def change(dask_worker):
            dask_worker.memory_manager.memory_pause_fraction = False
            dask_worker.status = type(dask_worker.status)[name]

        cluster.client.run(change)

    monkeypatch.setattr("nadscan.engine.cluster._POLL_S", 0.3)
    monkeypatch.setattr("nadscan.engine.cluster._MAX_IDLE_S", 1)
    set_status("paused")
    result = nadscan("scan", EXAMPLE_CSV, "--scheduler", cluster.address)
    set_status("running")
    assert (result.exit_code, result.stderr.count("have paused for lack of memory")) == (3, 2)


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_working_file(cluster, rotated, signum):
    def scan(*arguments, listener, **settings):
        return real(
            *arguments, listener=WhileScoring(lambda: signal.raise_signal(signum)), **settings
        )

    real = api.scan
    with mock.patch.object(api, "scan", scan):
        result = nadscan("scan", rotated, "--scheduler", cluster.address, "--scratch", "scratch")
    assert (result.exit_code > 128, list(Path("scratch").iterdir())) == (True, [])


def test_unusable_clusters_and_options_are_refused_with_a_reason(cluster, rotated, monkeypatch):
    monkeypatch.setattr("nadscan.engine.cluster._CONNECT_S", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        silent_address = f"tcp://127.0.0.1:{silent_server.getsockname()[1]}"
        refusals = {
            (EXAMPLE_CSV, "--scheduler", silent_address): (3, "no Dask scheduler answers"),
            **{
                (EXAMPLE_CSV, "--scheduler", wrong): (2, "tcp://HOST:PORT")
                for wrong in ("", "tpc://127.0.0.1:1", "tcp://127.0.0.1", "127.0.0.1:87860")
            },
            (EXAMPLE_CSV, "--scheduler", "tls://127.0.0.1:1"): (2, "needs certificates"),
            ("/proc/self/cwd/logs", "--scheduler", cluster.address): (3, "a worker does not see"),
            ("-", "--scheduler", cluster.address): (2, "not standard input"),
            (EXAMPLE_CSV, "--follow", "--scheduler", cluster.address): (2, "cannot run live"),
            (EXAMPLE_CSV, "--follow", "--scheduler", ""): (2, "cannot run live"),
        }
        for arguments, (status, message) in refusals.items():
            result = nadscan("scan", *arguments)
            assert (result.exit_code, message in result.stderr) == (status, True), result.stderr
    monkeypatch.setattr("nadscan.engine.cluster.__version__", "99")
    result = nadscan("scan", EXAMPLE_CSV, "--scheduler", cluster.address)
    assert (result.exit_code, "does not have nadscan 99" in result.stderr) == (3, True)
