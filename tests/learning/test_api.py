"""Check `train`, `evaluate` and `load_model`, and the commands that call them."""

import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import nadscan as api
from nadscan.learning.datasets.examples import Request
from nadscan.learning.datasets.table import load
from tests.cli.test_train_table import KEPT, TEST, labelled
from tests.helpers import EXAMPLE_CSV, ROOT, assert_refused, nadscan


@pytest.fixture(scope="module")
def model():
    return api.train(labelled(2000, 0), label="Label")


@pytest.fixture
def kdd_files(tmp_path, nslkdd):
    """Two disjoint parts of the training file."""
    lines = (nslkdd / "KDDTrain+.txt").read_text().splitlines(keepends=True)
    paths = tmp_path / "KDDTrain+.txt", tmp_path / "KDDTest+.txt"
    for path, part in zip(paths, (lines[:2500], lines[2500:3500]), strict=True):
        path.write_text("".join(part))
    return paths


def test_a_frame_gets_its_own_index_back_and_figures_agree_with_scikit_learn(model):
    frame = TEST.sample(frac=1, random_state=0)
    predicted, chances = model.predict(frame.drop(columns=" Label")), model.predict_proba(frame)
    assert list(predicted.index) == list(chances.index) == list(frame.index)
    assert (list(chances), np.allclose(chances.sum(axis=1), 1)) == (model.classes, True)
    assert (chances.idxmax(axis=1) == predicted).mean() > 0.99
    results = api.evaluate(model, frame)
    assert results["f1"] == f1_score(frame["is_bad"], predicted != "normal") > 0.95
    assert list(results.to_frame()["class"]) == model.classes
    assert ("Macro" in results._repr_html_(), "ddos" in model._repr_html_()) == (True, True)


def test_a_saved_model_is_the_one_that_the_command_makes_and_scans_alike(tmp_path, model):
    model.save(path := tmp_path / "a.nadscan")
    loaded = api.load_model(path)
    assert (loaded.sha256, list(loaded.predict(TEST))) == (model.sha256, list(model.predict(TEST)))
    labelled(2000, 0).to_csv(table := tmp_path / "a.csv", index=False)
    nadscan(
        "train", "--dataset", "table", "--data", table, "--label", "Label", "-o", path, "--force"
    )
    assert np.allclose(api.load_model(path).predict_proba(TEST), model.predict_proba(TEST))
    flagged = api.scan(TEST, model=model).summary["flagged_flows"]
    assert flagged == (model.predict(TEST) != "normal").sum()


@pytest.mark.slow
def test_the_example_runs_on_frames_without_a_header(tmp_path, kdd_files, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", *map(str, kdd_files)])
    found = runpy.run_path(str(ROOT / "examples/train_and_evaluate.py"))
    assert (found["results"]["rows"], found["results"]["f1"] > 0.9) == (1000, True)
    assert list(found["model"].predict(found["test"])) == list(found["model"].predict(kdd_files[1]))
    assert "missed most often" in capsys.readouterr().out


def test_evaluate_takes_the_only_model_here_or_else_the_bundled_one(
    tmp_path, kdd_files, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = "evaluate", "--data", tmp_path, "--format", "json"
    for name in ("nslkdd", "a.nadscan"):
        result = nadscan(*options)
        assert (json.loads(result.stdout)["model"], name in result.stderr) == (name, True)
        api.load_model("nslkdd").save("a.nadscan" if name == "nslkdd" else "b.nadscan")
    assert_refused(2, r"a\.nadscan, b\.nadscan", *options)


@pytest.mark.parametrize("kind", ["table", "binary", "kdd rows", "kdd flows", "traffic"])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_predictions_have_a_line_for_each_row_or_flow(tmp_path, model, kdd_files, kind, ending):
    name, path = {"kdd rows": ("nslkdd", kdd_files[1]), "kdd flows": ("nslkdd", EXAMPLE_CSV)}.get(
        kind, ("traffic", EXAMPLE_CSV)
    )
    if kind in ("table", "binary"):
        own = model if kind == "table" else api.train(TEST, label="Label", algorithm="knn")
        own.save(name := tmp_path / "a.nadscan")
        TEST.to_csv(path := tmp_path / "a.csv", index=False)
    output, loaded = tmp_path / f"predictions.{ending}", api.load_model(name)
    for _ in range(2):  # The second run replaces the file.
        assert nadscan("scan", path, "--model", name, "--predictions", output).exit_code == 0
    found = getattr(pd, f"read_{ending}")(output)
    assert list(found) == ["row", "class", "score", *(f"probability_{n}" for n in loaded.classes)]
    assert list(found["row"]) == list(range(1, api.scan(path, model=loaded).result.size + 1))
    assert np.allclose(found.iloc[:, 3:].sum(axis=1), 1)
    assert (found["class"].nunique() > 1, list(found["class"])) == (
        True,
        list(loaded.predict(path)),
    )
    assert (found.filter(like="probability_") >= 0).all(axis=None)
    assert ((found["probability_normal"] > 0.5) == (found["class"] == "normal")).mean() > 0.95


def test_a_table_without_a_model_gets_advice(tmp_path):
    TEST[["proto", "Fwd Size", "Init_Win", " Label"]].to_csv(path := tmp_path / "a.csv")
    assert "--model" in nadscan("scan", path).stderr


def test_duplicates_are_counted_and_not_called_learning(model):
    results = api.evaluate(model, pd.concat([TEST, labelled(2000, 0)[:300]]))
    assert results["learnt_share"] == pytest.approx(0.3, abs=0.06)
    assert (results["learnt_from_this_data"], "Duplicates" in str(results)) == (False, True)


def test_a_dash_among_words_is_a_value_and_among_numbers_unknown():
    def rows(seed):
        frame = labelled(1000, seed)
        sizes = frame["Fwd Size"].astype(str).mask(frame.index % 3 == 0, "-")
        return frame.assign(service=np.where(frame.index % 4, "-", "http"), size=sizes)

    own = api.train(rows(0), label="Label")
    assert {"service=-", "size"} <= set(own.model.fits[0].features)
    assert api.evaluate(own, rows(1))["assumed_features"] == []


def test_cicflowmeters_daily_file_is_a_table(data):
    path = data / "dialects/made/cicflowmeter_daily.csv.gz"
    rows = load(Request([str(path)], False, label="Label", features=["subflow_fwd_bytes"]))
    assert (len(rows), rows.classes) == (251, ("normal",))
    assert list(rows.table.columns["subflow_fwd_bytes"]) == list(
        pd.read_csv(path, header=None, skiprows=1)[10]
    )


def test_a_header_that_is_too_short_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,c,d,label\n" + "1,2,3,4,5,normal\n" * 9)
    with pytest.raises(api.InputError, match="names 5 columns, but its rows have 6"):
        api.train(path, label="label")


@pytest.mark.slow
def test_only_one_fit_tells_the_time_left(kdd_files, caplog):
    with caplog.at_level("INFO", "nadscan.learning"):
        api.train("nslkdd", kdd_files[1], algorithm="greedy")
    steps = [one.getMessage() for one in caplog.records if hasattr(one, "left_s")]
    assert len(steps) == len(set(steps)) > 1


def test_the_index_of_a_shuffled_frame_is_no_feature():
    frame = (
        labelled(1000, 0).sort_values(" Label", ignore_index=True).sample(frac=1, random_state=0)
    )
    own = api.train(frame.drop(columns="line"), label="Label", algorithm="lightgbm")
    assert set(own.model.card["columns"]) == KEPT


def test_keep_may_be_none():
    own = api.train(TEST, label="Label", algorithm="knn", keep=None)
    assert set(own.model.card["columns"]) == KEPT
