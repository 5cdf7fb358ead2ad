"""Train on a user's own table, simulated in the shape of CIC-IDS2017's, and then use the model."""

import json

import numpy as np
import pandas as pd
import pytest

from nadscan.learning.names import Algorithm
from nadscan.model.file import read_model
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_PCAP,
    assert_refused,
    events,
    nadscan,
    nadscan_process,
    saved,
)

pytestmark = pytest.mark.slow


def labelled(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["BENIGN", "DDoS", "Web Attack \u2013 XSS"], count, p=[0.7, 0.2, 0.1])
    is_flood, is_web = labels == "DDoS", np.char.startswith(labels, "Web")
    rate = rng.lognormal(np.where(is_flood, 9, 3), 0.7).round(1)
    return pd.DataFrame(
        {
            "Flow ID": [f"f{seed}-{n}" for n in range(count)],
            " Source IP": np.where(labels == "BENIGN", "192.0.2.1", "203.0.113.9"),
            "peer": [f"198.51.100.{n % 9}" for n in range(count)],
            "when": pd.date_range("2017-07-07", periods=count, freq="s").astype(str),
            "line": np.arange(count),
            " Destination Port": rng.choice([80, 443], count),
            "proto": rng.choice(["TCP", "UDP"], count),
            " Flow Bytes/s": np.where(rng.random(count) < 0.02, np.inf, rate),
            "Fwd Size": rng.normal(np.where(is_web, 900, 200), 60).round(),
            "Init_Win": np.where(rng.random(count) < 0.05, np.nan, rng.choice([-1, 256], count)),
            "Bwd URG": 0,
            "is_bad": (labels != "BENIGN").astype(int),
            " Label": labels,
        }
    )


TEST = labelled(600, 1)
KEPT = {"destination_port", "proto", "flow_bytes_s", "fwd_size", "init_win"}


def train(folder, *options, label="Label"):
    labelled(2000, 0).to_csv(folder / "train.csv", index=False)
    path = folder / "model.nadscan"
    result = nadscan(
        "train",
        "--dataset",
        "table",
        "--data",
        folder / "train.csv",
        "--label",
        label,
        "-o",
        path,
        *options,
    )
    assert result.exit_code == 0, result.stderr
    return path, result


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("table"))


def figures(model, path):
    result = nadscan("evaluate", "--model", model, "--data", path, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_it_learns_the_classes_and_says_what_it_left_out(trained):
    path, result = trained
    model = read_model(path)
    assert model.classes == ("normal", "ddos", "web-attack-xss")
    assert {name.partition("=")[0] for name in model.fits[0].features} == KEPT
    for line in (
        "flow_id, line: an id",
        "source_ip, peer: an address",
        "when: a time",
        "is_bad: gives the label away",
        "bwd_urg: the same",
    ):
        assert line in result.stdout
    assert "--data TEST_FILE" in result.stdout


SAVED_AS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";", decimal=","),
    "title and empty rows": lambda frame: (
        "Flows, week 2\n\n" + frame.to_csv(index=False) + ",,,,\n"
    ),
    "other spelling and order": lambda frame: (
        frame.iloc[:, ::-1].rename(columns=str.upper).to_csv(sep="\t")
    ),
    "two headers": lambda frame: frame[:300].to_csv(index=False) + frame[300:].to_csv(index=False),
    "units and totals": lambda frame: (
        frame.to_csv(index=False).replace("\n", "\n-,ms,kB\n", 1) + "Total,,9\n"
    ),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_evaluate_and_scan_take_such_a_table_however_it_is_saved(trained, tmp_path, form):
    path = saved(tmp_path, SAVED_AS[form](TEST))
    clean = figures(trained[0], saved(tmp_path, SAVED_AS["csv"](TEST), "clean"))
    found = figures(trained[0], path)
    assert (found["rows"], found["confusion_matrix"]) == (600, clean["confusion_matrix"])
    assert (found["f1"] > 0.95, found["learnt_from_this_data"]) == (True, False)
    unlabelled = saved(tmp_path, SAVED_AS[form](TEST.drop(columns=[" Label", "is_bad"])))
    incidents = events(
        nadscan("scan", unlabelled, "--model", trained[0], "--format", "json").stdout
    )
    (rows,) = (one["nadscan"]["rows"] for one in incidents if one["rule"]["id"] == "web-attack-xss")
    assert rows == (np.flatnonzero(TEST[" Label"].str.startswith("Web")) + 1).tolist()


@pytest.mark.parametrize("algorithm", [Algorithm.HYBRID, Algorithm.ENSEMBLE, Algorithm.XGBOOST])
def test_labels_may_be_0_and_1_with_any_algorithm(tmp_path, algorithm):
    path, result = train(tmp_path, "--algorithm", algorithm, label="is_bad")
    assert "label: gives the label away" in result.stdout
    assert figures(path, saved(tmp_path, SAVED_AS["csv"](TEST)))["recall"] > 0.9


@pytest.mark.parametrize(
    ("labels", "normal", "classes"),
    [
        ((-1, 1, 1), "-1", ("normal", "attack")),
        ((0, 1, -1), "0", ("normal", "class-1", "minus-1")),
        ((None, "0day", "dos"), "", ("normal", "class-0day", "dos")),
        (("Clean", "bad", "bad"), "CLEAN", ("normal", "bad")),
    ],
)
def test_other_labels_need_the_normal_one_named(tmp_path, labels, normal, classes):
    names = dict(zip(sorted(set(TEST[" Label"])), labels, strict=True))
    data = saved(tmp_path, TEST.assign(kind=TEST[" Label"].map(names)).to_csv())
    command = (
        "train",
        "--dataset",
        "table",
        "--data",
        data,
        "--label",
        "kind",
        "-o",
        tmp_path / "m",
    )
    assert_refused(3, "say with --normal", *command)
    assert nadscan(*command, "--normal", normal, "--keep", "Source IP").exit_code == 0
    model = read_model(tmp_path / "m")
    assert (model.classes, "source_ip" in model.card["columns"]) == (classes, True)
    assert figures(tmp_path / "m", data)["f1"] > 0.95


def test_the_training_file_is_recognised(trained):
    assert figures(trained[0], trained[0].with_name("train.csv"))["learnt_from_this_data"]


@pytest.mark.parametrize("command", [("scan",), ("evaluate", "--data")])
def test_a_missing_column_is_named(trained, tmp_path, command):
    path = saved(tmp_path, TEST.drop(columns="Fwd Size").to_csv())
    result = nadscan_process(*command, path, "--model", trained[0])
    assert (result.returncode == 3, b"fwd_size" in result.stderr) == (True, True)


def test_a_few_rows_with_blank_or_numeric_text_columns_are_still_scanned(trained, tmp_path):
    for rows in (TEST[:3].assign(proto=6), TEST[:3].assign(proto=None, Init_Win="?")):
        assert nadscan("scan", saved(tmp_path, rows.to_csv()), "--model", trained[0]).exit_code == 0


@pytest.mark.parametrize("other", [EXAMPLE_PCAP, EXAMPLE_CSV])
def test_other_input_is_refused(trained, other):
    assert nadscan("scan", other, "--model", trained[0]).exit_code == 3


def test_evaluate_takes_the_data_set_from_the_model(kdd_model, kdd_folder):
    assert figures(kdd_model("greedy"), kdd_folder)["dataset"] == "nslkdd"
