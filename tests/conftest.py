import functools
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nadscan import detectors
from nadscan.model.bundled import find_model
from nadscan.model.file import read_model
from nadscan.outputs.flows import flow_table, write_csv
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, nadscan, nadscan_process
from tests.kdd_rows import OUTLIER, kdd_rows, kdd_text
from tests.nightly_uploads import NightlyUploads, week_of_traffic
from tests.replay import Replay, cut

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compile the common kernels first, so that no subprocess prints a note about compiling."""
    if not hasattr(session.config, "workerinput"):
        nadscan("scan", EXAMPLE_CSV, EXAMPLE_PCAP)
        with EXAMPLE_PCAP.open("rb") as capture:
            nadscan_process("scan", "-", input=capture.read())
        Replay().write_all(cut(EXAMPLE_PCAP.read_bytes(), 3))  # With pauses inside packets.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fail on a skip in CI, which has everything that the tests need."""
    report = yield
    if report.skipped and os.environ.get("NADSCAN_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skips are forbidden: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _default_options(monkeypatch):
    for name in os.environ.keys() - {"NADSCAN_DATA_DIR", "NADSCAN_FORBID_SKIPS"}:
        if name.startswith("NADSCAN_") or name == "NO_COLOR":
            monkeypatch.delenv(name)
    # Any test may be the first to need a rarer kernel.
    monkeypatch.setattr("nadscan.cli.progress.noting_compilation", nullcontext)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("NADSCAN_DATA_DIR")
    if not folder or not Path(folder, "captures").is_dir():
        pytest.skip("needs the reference captures and logs in NADSCAN_DATA_DIR")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def model():
    return read_model(find_model("traffic"))


@pytest.fixture(scope="session")
def needs_programs():
    def check(*programs):
        if missing := [program for program in programs if not shutil.which(program)]:
            pytest.skip(f"needs {', '.join(missing)}")

    return check


@pytest.fixture(scope="session")
def nslkdd():
    folder = Path(os.environ.get("NADSCAN_DATA_DIR", ""), "nslkdd")
    if not (folder / "KDDTest+.txt").is_file():
        pytest.skip("needs nslkdd/KDDTrain+.txt and KDDTest+.txt in NADSCAN_DATA_DIR")
    return folder.resolve()


@pytest.fixture(scope="session")
def kdd_folder(tmp_path_factory):
    """Simulated files with NSL-KDD's names. The test file has an attack type of its own."""
    folder = tmp_path_factory.mktemp("kdd")
    (folder / "KDDTrain+.txt").write_text(kdd_text(kdd_rows(1500)))
    unseen = kdd_rows(50, 2, "apache2", **OUTLIER)
    (folder / "KDDTest+.txt").write_text(kdd_text(kdd_rows(950, 1) + unseen))
    return folder


@pytest.fixture(scope="session")
def kdd_model(kdd_folder):
    """A function that returns an algorithm's model file, trained once on the simulated rows."""

    @functools.cache
    def trained(algorithm):
        path = kdd_folder / f"{algorithm}.nadscan"
        options = ("--data", kdd_folder, "--algorithm", algorithm, "--output", path)
        assert nadscan("train", "--dataset", "nslkdd", *options).exit_code == 0
        return path

    return lambda algorithm: trained(str(algorithm))


@pytest.fixture
def nightly_log(tmp_path, monkeypatch):
    """Register a detector that is defined in the tests, and return a log for it."""
    monkeypatch.setattr(
        detectors, "TRAFFIC_DETECTORS", [*detectors.TRAFFIC_DETECTORS, NightlyUploads()]
    )
    with (tmp_path / "week.csv").open("wb") as file:
        write_csv([flow_table(week_of_traffic())], file)
    return tmp_path / "week.csv"
