"""Test training a site's own model on a real log."""

import json

import numpy as np
import pytest

from nadscan.core.flow import State, concat_flows
from nadscan.outputs.flows import flow_table, write_csv
from tests.helpers import EXAMPLE_CSV, NOON, events, make_flows, nadscan, outline, read, saved
from tests.verdicts import scan

pytestmark = pytest.mark.slow
BUDGET = 0.002
TRAIN = ("train", "--dataset", "traffic", "--scenes", 40)
UPLOAD = {"state": State.SF, "src_packets": 36_000, "dst_packets": 15_000, "src_bytes": 5 * 10**7}


def write_log(path, *batches):
    with path.open("wb") as file:
        write_csv([flow_table(concat_flows(batches))], file)
    return path


@pytest.fixture(scope="module")
def site(data, tmp_path_factory):
    """Train on a log's first half with a scan added. Return the result, model and second half."""
    folder = tmp_path_factory.mktemp("site")
    first, rest = np.array_split(read(data / "traffic/train/m57_office_2009.conn.log.gz").flows, 2)
    log = write_log(folder / "first.csv", first, scan(first["start_us"][99] / 1e6 - NOON, 300))
    options = ("--algorithm", "hybrid", "--false-alarms", BUDGET, "--output", folder / "model")
    return nadscan(*TRAIN, "--data", log, *options), folder / "model", rest


def test_what_the_bundled_model_finds_is_left_out_and_reported(site):
    result, model, _ = site
    assert "left out: port-scan from 192.0.2.1 (300 flows)" in result.stderr
    assert "Real data  4,231 harmless flows" in result.stdout
    assert "Left out   300 flows in 1 incident that the bundled model found" in result.stdout
    assert str(model.parent) not in nadscan("models", model).stdout.split("\n", 1)[1]
    found = outline(nadscan("scan", EXAMPLE_CSV, "--model", model, "--format", "json").stdout)
    assert ("port-scan", "198.51.100.66", "192.0.2.80", 1000) in found


def test_the_rest_of_the_log_stays_within_twice_the_budget(site, tmp_path):
    _, model, rest = site
    nadscan(
        "scan", write_log(tmp_path / "log", rest), "--model", model, "--summary", tmp_path / "s"
    )
    summary = json.loads((tmp_path / "s").read_text())
    assert summary["flagged_flows"] <= 2 * BUDGET * summary["flows"] == 2 * BUDGET * len(rest)


def test_a_large_upload_to_a_new_port_is_an_anomaly(site, tmp_path):
    _, model, rest = site
    start_s = rest["start_us"][2000] / 1e6 - NOON
    log = write_log(
        tmp_path / "log", rest, make_flows([start_s], dst_port=4444, duration_s=60, **UPLOAD)
    )
    found = events(nadscan("scan", log, "--model", model, "--format", "json").stdout)
    (event,) = (event for event in found if event["source"].get("ip") == "192.0.2.1")
    assert event["message"] == (
        "anomaly from 192.0.2.1 to 198.51.100.2: 1 flow by TCP on port 4444 in 60 s; 50 MB sent"
    )
    assert "50 MB sent" in event["nadscan"]["reasons"]["text"]
    assert not outline(nadscan("scan", log, "--format", "json").stdout)


def test_simulated_traffic_does_not_count_against_the_novelty_detector(site):
    options = ("--data", site[1].with_name("first.csv"), "--scenes", 20, "--format", "json")
    printed = nadscan("evaluate", "--model", site[1], "--dataset", "traffic", *options).stdout
    assert json.loads(printed)["false_alarm_rate"] < 0.1
    assert json.loads(printed)["learnt_from_this_data"]


def labelled_log(folder, seed):
    """Write the example's harmless flows, and C&C flows that only their labels reveal."""
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    sizes = np.random.default_rng(seed).integers(7000, 8000, 120)
    beacons = [
        f"2026-03-17 09:{n // 12:02}:{n % 12 * 5:02},30,192.0.2.{30 + seed},{50000 + n},"
        f"203.0.113.5,6667,tcp,SF,60,50,{size},900,C&C"
        for n, size in enumerate(sizes)
    ]
    harmless = [f"{row},Benign" for row in rows if ",SF," in row]
    return saved(folder, "\n".join([f"{header},Label", *harmless, *beacons]), f"log-{seed}")


def test_labels_can_be_learnt_as_classes_and_measured_on(tmp_path):
    options = (
        "--data",
        labelled_log(tmp_path, 0),
        "--learn-labels",
        "--output",
        tmp_path / "model",
    )
    assert "password-guessing, c-c\n" in nadscan(*TRAIN, *options).stdout
    command = ("evaluate", "--dataset", "traffic", "--data", labelled_log(tmp_path, 1))
    printed = nadscan(*command, "--model", options[-1], "--model", "traffic", "--format", "json")
    taught, bundled = json.loads(printed.stdout)["models"]
    assert (taught["simulated"], taught["rows"], taught["false_alarm_rate"]) == (False, 360, 0)
    assert taught["classes"]["c-c"]["recall"] > 0.9 > 0.1 > bundled["recall"]
