import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from nadscan.model.bundled import find_model
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    assert_refused,
    nadscan,
    nadscan_process,
    outline,
    saved,
)
from tests.kdd_rows import kdd_rows, kdd_text

TRAIN = ("train", "--dataset", "traffic")


@pytest.fixture
def quiet_log(tmp_path):
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    return saved(tmp_path, "\n".join([header, *(row for row in rows if ",SF," in row)]))


@pytest.mark.slow
def test_training_gives_a_working_model_and_the_same_one_again(quiet_log, tmp_path):
    command = (*TRAIN, "--data", quiet_log, "--scenes", 50)
    first = nadscan_process(*command, cwd=tmp_path, text=True)
    assert first.returncode == 0
    assert "nadscan: scene 50 of 50 simulated\nnadscan: sub-model 1 of 6 chosen" in first.stderr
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
    result = nadscan_process(*TRAIN, "--data", quiet_log, "--output", existing)
    assert (result.returncode, existing.read_text()) == (2, "precious")
    assert "--force" in str(result.stderr)


def test_a_bundled_model_is_never_overwritten(quiet_log):
    assert_refused(
        2,
        "never overwritten",
        *TRAIN,
        "--data",
        quiet_log,
        "--output",
        find_model("traffic"),
        "--force",
    )


def test_a_failed_training_leaves_nothing_behind(tmp_path):
    result = nadscan_process(*TRAIN, "--data", "missing", cwd=tmp_path, text=True)
    assert result.returncode == 3
    assert result.stderr.endswith("nadscan: missing: No such file or directory\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_nslkdd_needs_no_other_argument_and_suggests_commands_that_work(
    kdd_folder, kdd_model, tmp_path
):
    shutil.copytree(kdd_folder, tmp_path / "data/nslkdd")
    options = {"cwd": tmp_path, "env": os.environ | {"NADSCAN_DATA_DIR": "data"}, "text": True}
    result = nadscan_process("train", "--dataset", "nslkdd", **options)
    assert "Validation, with a random tenth of the rows held out\n  Accuracy 0.9" in result.stdout
    assert (tmp_path / "nslkdd-hybrid.nadscan").read_bytes() == kdd_model("hybrid").read_bytes()
    for line in result.stdout.replace("INPUT", str(EXAMPLE_CSV)).splitlines()[-2:]:
        followed = nadscan_process(*shlex.split(line)[1:], **options)
        assert "Model      nslkdd-hybrid.nadscan" in followed.stdout


@pytest.mark.slow
def test_ctrl_c_during_fitting_ends_quietly_and_leaves_nothing(kdd_folder, tmp_path):
    command = [
        sys.executable,
        "-m",
        "nadscan",
        "train",
        "--dataset",
        "nslkdd",
        "--data",
        kdd_folder,
    ]
    # A shell's background jobs ignore Ctrl-C, and would pass that on.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "cwd": tmp_path}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        assert any("sub-model 1 of 5" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert all(line.startswith("nadscan: ") for line in process.stderr)
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


@pytest.mark.slow
def test_tuning_is_on_the_card(kdd_folder, tmp_path):
    options = ("--data", kdd_folder, "--output", tmp_path / "model", "--algorithm", "svm", "--tune")
    assert "Tuned: C " in nadscan("train", "--dataset", "nslkdd", *options).stdout


@pytest.mark.slow
def test_the_first_papers_algorithms_can_learn_from_traffic(quiet_log, tmp_path):
    options = ("--data", quiet_log, "--scenes", 20, "--output", tmp_path / "model")
    assert "Simulated  every attack" in nadscan(*TRAIN, *options, "--algorithm", "lightgbm").stdout
    found = outline(nadscan("scan", EXAMPLE_CSV, "--model", options[-1], "--format", "json").stdout)
    assert {("attack", "203.0.113.1"), ("port-scan", "198.51.100.66")} <= {row[:2] for row in found}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (kdd_rows(500, label="normal"), "there are 450 and 0"),
        ([row[:41] for row in kdd_rows(500)], "input: its rows have no labels"),
        ([*kdd_rows(500), kdd_rows(1)[0][:41]], "1 of 501 rows have no label"),
        ([row[:41] + row[42:] for row in kdd_rows(500)], 'labels must be "normal" or the name'),
        ([*kdd_rows(500), ["0", "tcp"]], "1 row skipped: wrong number of columns"),
    ],
)
def test_rows_that_cannot_be_learnt_from_are_refused(tmp_path, rows, cause):
    options = ("--data", saved(tmp_path, kdd_text(rows)), "--output", tmp_path / "model")
    assert_refused(3, cause, "train", "--dataset", "nslkdd", *options)


def test_an_option_that_would_do_nothing_is_refused():
    assert_refused(
        2,
        "--false-alarms does not apply to svm",
        "train",
        "--dataset",
        "nslkdd",
        "--algorithm",
        "svm",
        "--false-alarms",
        0.1,
    )


def test_models_lists_and_describes():
    assert nadscan("models").stdout == (
        "nslkdd   finds dos, probe, r2l, u2r, anomaly\n"
        "traffic  finds port-scan, host-sweep, flood, reflection, password-guessing\n"
    )
    assert "Simulated  every attack" in nadscan("models", "traffic").stdout
