import json

import pytest

from tests.helpers import EXAMPLE_CSV, assert_refused, nadscan, nadscan_process, saved
from tests.kdd_rows import HEADER, OUTLIER, kdd_rows, kdd_text

pytestmark = pytest.mark.slow


@pytest.fixture
def evaluate(kdd_model, kdd_folder):
    def run(*algorithms, options=(), data=kdd_folder):
        models = [arg for name in algorithms for arg in ("--model", kdd_model(name))]
        return nadscan("evaluate", *models, "--dataset", "nslkdd", "--data", data, *options).stdout

    return run


def test_the_novelty_detector_finds_an_attack_type_that_the_trees_never_saw(evaluate):
    hybrid, greedy = json.loads(evaluate("hybrid", "greedy", options=["--format", "json"]))[
        "models"
    ]
    assert (hybrid["rows"], hybrid["unseen_rows"]) == (1000, 50)
    assert (hybrid["seen_recall"], hybrid["unseen_recall"]) == (1, 1)
    assert (greedy["seen_recall"], greedy["unseen_recall"], greedy["total_cost"]) == (1, 0, 100)
    assert greedy["attack_types"]["apache2"] == {"rows": 50, "recall": 0, "seen": False}
    matrix = greedy["confusion_matrix"]
    assert matrix["truth"] == matrix["predicted"] == ["normal", "dos", "probe", "r2l", "u2r"]
    assert (matrix["counts"][1][0], greedy["accuracy"]) == (50, 0.95)


def test_one_model_gets_its_details_and_several_get_one_table(evaluate):
    details = evaluate("greedy")
    assert "Accuracy 0.950, precision 1.000" in details
    assert "Recall on attack types that it never saw: 0.000 (50 rows)" in details
    assert "Truth \\ predicted  normal  dos  probe  r2l  u2r" in details
    header, greedy, knn = evaluate("greedy", "knn").splitlines()[2:5]
    assert header.split()[:5] == ["Model", "Accuracy", "Precision", "Recall", "F1"]
    assert (greedy.split()[1], knn.split()[8:10]) == ("0.950", ["-", "-"])


def test_a_cost_matrix_is_read_from_a_file_and_must_be_complete(
    evaluate, kdd_model, kdd_folder, tmp_path
):
    rows = [f"{name},{9 * (name == 'dos')},0,0,0,0" for name in ("normal", "dos", "probe", "r2l")]
    lines = [",normal,dos,probe,r2l,u2r", *rows, "u2r,0,0,0,0,0"]
    options = ["--cost-matrix", saved(tmp_path, "\n".join(lines)), "--format", "json"]
    assert json.loads(evaluate("greedy", options=options))["total_cost"] == 450
    saved(tmp_path, "\n".join(lines[:-1]))
    command = "evaluate", "--model", kdd_model("greedy"), "--data", kdd_folder, *options
    assert_refused(3, "a row and a column for the class u2r", *command)


def test_training_rows_are_recognised_in_another_file_format(evaluate, tmp_path):
    subset = saved(tmp_path, kdd_text([HEADER, *kdd_rows(1500)[:300]], ";"))
    assert "learnt from this data" in evaluate("knn", data=subset)
    assert "Caution" not in evaluate("knn")


def test_figures_that_the_rows_cannot_give_are_left_out(evaluate, tmp_path):
    coarse = saved(tmp_path, kdd_text(kdd_rows(20, 3, "anomaly", **OUTLIER)))
    details = evaluate("hybrid", data=coarse, options=["--plots", tmp_path])
    assert "recall 1.000, F1 1.000, false alarms -\n" in details
    assert "attack types" not in details
    assert "Caution    100% of the rows lie far outside" in details


def test_every_plot_is_drawn_with_data(evaluate, tmp_path):
    from matplotlib.image import imread

    evaluate("hybrid", "knn", options=["--plots", tmp_path / "new"])
    pictures = {path.stem: imread(path) for path in (tmp_path / "new").iterdir()}
    assert set(pictures) == {
        *("confusion-1-hybrid", "confusion-2-knn"),
        *("roc", "precision-recall", "comparison", "correlations"),
    }
    for picture in pictures.values():  # Axes and text are grey, so colour is data.
        assert (abs(picture[..., 0] - picture[..., 2]) > 0.2).mean() > 0.001


def test_any_model_can_be_measured_on_simulated_attacks(tmp_path):
    header, *rows = EXAMPLE_CSV.read_text().splitlines()
    quiet = saved(tmp_path, "\n".join([header, *(row for row in rows if ",SF," in row)]))
    options = ("--dataset", "traffic", "--data", quiet, "--scenes", 20, "--format", "json")
    result = nadscan("evaluate", "--model", "traffic", "--model", "nslkdd", *options)
    traffic, nslkdd = json.loads(result.stdout)["models"]
    assert (traffic["simulated"], traffic["rows"], nslkdd["features"]) == (True, nslkdd["rows"], 28)
    assert traffic["false_alarm_rate"] < 0.02 < 0.2 < nslkdd["false_alarm_rate"]


def test_a_model_whose_features_the_data_lacks_is_refused(kdd_folder):
    command = ("evaluate", "--model", "traffic", "--dataset", "nslkdd", "--data", kdd_folder)
    result = nadscan_process(*command, text=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert "cannot give behaviour features" in result.stderr
