import pytest

from tests.detectors.traffic import HOME, log_text
from tests.helpers import events, nadscan, saved


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def scan(tmp_path, state):
    """Scan some flows with the state file, and return the events."""

    def run(flows, *options):
        log = saved(tmp_path, log_text(flows), "day.csv")
        result = nadscan(
            "scan", log, "--home-net", HOME, "--state", state, "--format", "json", *options
        )
        assert result.exit_code == 0, result.stderr
        return events(result.stdout)

    return run
