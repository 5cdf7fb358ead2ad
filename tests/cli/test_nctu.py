"""Test training and scanning in the NCTU layout. All of this traffic is simulated."""

import json

import pandas as pd
import pytest

from benchmarks import simulated_nctu
from nadscan.core.errors import InputError
from nadscan.learning.datasets import nctu
from nadscan.learning.datasets.examples import Request
from nadscan.model.file import read_model
from tests.helpers import EXAMPLE_CSV, assert_refused, columns, nadscan, outline, read

pytestmark = pytest.mark.slow
ATTACKS = {
    ("ddos-smurf", None, "10.0.0.255"),
    ("probing-ip-sweep", "10.99.0.2", None),
    ("probing-nmap", "10.99.0.3", "10.0.0.7"),
    ("probing-port-sweep", "10.99.0.4", None),
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("nctu") / "days.csv"
    simulated_nctu.write(10_000, path)
    return path


def train(log, *options):
    path = log.with_suffix(".nadscan")
    result = nadscan("train", "--dataset", "nctu", "--data", log, "--output", path, *options)
    assert result.exit_code == 0
    return path


@pytest.fixture(scope="module")
def trained(log):
    return train(log, "--sample", 2000)


def found_in(path, model):
    lines = nadscan("scan", path, "--model", model, "--format", "json").stdout
    return {row[:3] for row in outline(lines) if row[3] > 10}


def test_the_export_has_the_data_sets_header():
    assert nadscan("flows", EXAMPLE_CSV, "--schema", "nctu").stdout.splitlines()[0] == (
        "time,src,dst,spt,dpt,duration,out (bytes),in (bytes),proto,app,"
        "cnt_dst,cnt_src,cnt_serv_src,cnt_serv_dst,"
        "cnt_dst_slow,cnt_src_slow,cnt_serv_src_slow,cnt_serv_dst_slow,"
        "cnt_dst_conn,cnt_src_conn,cnt_serv_src_conn,cnt_serv_dst_conn"
    )


def test_the_split_is_by_time_whatever_the_order_of_the_rows(log, tmp_path):
    frame = pd.read_csv(log)
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled", index=False)
    examples = nctu.load(Request([str(tmp_path / "shuffled")], for_training=True))
    learnt, held_out = examples[: examples.first_held_out], examples[examples.first_held_out :]
    assert learnt.times_us.max() < held_out.times_us.min()
    assert len(held_out) == pytest.approx(2000, abs=30)
    # Counters and labels stay with their rows.
    late = frame[len(learnt) :]
    is_nmap = held_out.targets == examples.classes.index("probing-nmap")
    expected = late["cnt_serv_dst_slow"][late["label"] == "Probing-Nmap"]
    assert sorted(held_out.table.columns["cnt_serv_dst_slow"][is_nmap]) == sorted(expected)


def test_only_the_training_rows_are_sampled(trained):
    card = read_model(trained).card
    assert card["training_rows"] == 2000
    for fit in card["fits"]:
        assert fit["validation"]["rows"] > 1900  # Held-out rows are not sampled.
        assert fit["validation"]["macro"]["f1"] > 0.9


def test_evaluation_leaves_out_the_rows_that_were_learnt(trained, log, tmp_path):
    def evaluated(*paths):
        options = [arg for path in paths for arg in ("--data", path)]
        options += ("--dataset", "nctu", "--format", "json")
        return json.loads(nadscan("evaluate", "--model", trained, *options).stdout)

    frame = pd.read_csv(log)
    frame.to_csv(tmp_path / "copy.gz", index=False, sep=";")
    same, card = evaluated(tmp_path / "copy.gz"), read_model(trained).card
    assert same["confusion_matrix"] == card["fits"][0]["validation"]["confusion_matrix"]
    assert (same["cost_score"] > 0.8, same["learnt_from_this_data"]) == (True, False)

    frame.assign(time=frame["time"].str.replace("2020", "2019")).to_csv(tmp_path / "earlier")
    assert evaluated(tmp_path / "earlier", log)["rows"] == same["rows"] + len(frame)
    simulated_nctu.write(3000, tmp_path / "same days elsewhere", seed=1)
    assert evaluated(tmp_path / "same days elsewhere")["rows"] == 3000


def test_classes_on_one_side_of_the_split_are_named(log, tmp_path):
    frame = pd.read_csv(log)
    frame = frame[(frame["label"] != "Probing-IP sweep") | (frame.index > 8400)]
    frame = frame[(frame["label"] != "Probing-Nmap") | (frame.index < 7000)]
    frame.to_csv(tmp_path / "uneven.csv", index=False)
    card = nadscan("models", train(tmp_path / "uneven.csv", "--algorithm", "knn")).stdout
    assert "Not learnt probing-ip-sweep:" in card
    assert "Untested   probing-nmap:" in card


def test_a_row_from_a_service_port_keeps_its_sides(log, tmp_path):
    changes = {"spt": 53, "dpt": 40000, "proto": 17, "out (bytes)": 0, "in (bytes)": 99}
    pd.read_csv(log).tail(1).assign(src="192.0.2.1", **changes).to_csv(tmp_path / "one")
    flows = read(tmp_path / "one").flows
    assert columns(flows, "src_ip src_port src_bytes dst_bytes") == ["192.0.2.1 53 0 99"]


def test_attacks_are_found_in_nctu_files_and_in_plain_logs(trained, log, tmp_path):
    frame = pd.read_csv(log).drop(columns="label")
    frame.to_csv(tmp_path / "unlabelled", index=False)
    frame.iloc[:, :9].to_csv(tmp_path / "plain", index=False)
    assert found_in(tmp_path / "unlabelled", trained) == ATTACKS
    assert found_in(tmp_path / "plain", trained) == ATTACKS


def test_a_files_own_counters_are_what_the_model_reads(log, tmp_path):
    frame = pd.read_csv(log).query("label == 'Normal'")
    is_marked = frame["src"] == "10.0.0.77"
    frame["label"] = frame["label"].mask(is_marked, "Probing-Nmap")
    frame["cnt_src_conn"] += 1000 * is_marked
    frame.to_csv(tmp_path / "marked.csv", index=False)
    model = train(tmp_path / "marked.csv")
    assert found_in(tmp_path / "marked.csv", model) == {("probing-nmap", "10.0.0.77", None)}


def test_other_logs_and_unlabelled_files_are_refused(log, tmp_path):
    pd.read_csv(log).drop(columns="label").to_csv(tmp_path / "unlabelled", index=False)
    for path, cause in (
        (EXAMPLE_CSV, "not in the NCTU layout"),
        (tmp_path / "unlabelled", "no label"),
    ):
        with pytest.raises(InputError, match=cause):
            nctu.load(Request([str(log), str(path)], for_training=True))
    assert_refused(2, "--data", "train", "--dataset", "nctu")
