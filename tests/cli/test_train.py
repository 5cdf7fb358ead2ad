import pytest

from nadscan.model.bundled import find_model
from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, nadscan, nadscan_process, outline, saved

TRAIN = ("train", "--dataset", "traffic")


@pytest.fixture
def quiet_log(tmp_path):
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    return saved(tmp_path, "\n".join([header, *(row for row in rows if ",SF," in row)]))


def test_training_gives_a_working_model_and_the_same_one_again(quiet_log, tmp_path):
    command = (*TRAIN, "--data", quiet_log, "--scenes", 20)
    first = nadscan_process(*command, cwd=tmp_path, text=True)
    assert (first.returncode, first.stderr) == (0, "")
    assert "240 harmless flows from 1 file" in first.stdout
    assert first.stdout.endswith("nadscan scan --model traffic-greedy.nadscan INPUT\n")

    model = tmp_path / "traffic-greedy.nadscan"
    found = outline(nadscan("scan", EXAMPLE_CSV, "--model", model, "--format", "json").stdout)
    assert {row[:2] for row in found} >= {row[:2] for row in EXAMPLE_INCIDENTS[:3]}

    again = saved(tmp_path, "", "again")
    assert nadscan(*command, "--output", again, "--force").exit_code == 0
    assert again.read_bytes() == model.read_bytes()


def test_an_existing_file_needs_force(quiet_log, tmp_path):
    existing = saved(tmp_path, "precious", "model")
    result = nadscan(*TRAIN, "--data", quiet_log, "--output", existing)
    assert (result.exit_code, existing.read_text()) == (2, "precious")
    assert "--force" in result.stderr


def test_a_bundled_model_is_never_overwritten(quiet_log):
    result = nadscan(*TRAIN, "--data", quiet_log, "--output", find_model("traffic"), "--force")
    assert result.exit_code == 2
    assert "never overwritten" in result.stderr


def test_a_failed_training_leaves_nothing_behind(tmp_path):
    result = nadscan_process(*TRAIN, "--data", "missing", cwd=tmp_path, text=True)
    assert (result.returncode, result.stderr) == (
        3,
        "nadscan: missing: No such file or directory\n",
    )
    assert list(tmp_path.iterdir()) == []


def test_models_lists_and_describes():
    assert nadscan("models").stdout == "traffic  finds port-scan, host-sweep, flood\n"
    assert "Simulated  every attack" in nadscan("models", "traffic").stdout
