import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from nadscan.learning.cost import DEFAULT_COSTS, cost_figures
from nadscan.learning.metrics import measure

CLASSES = ("normal", "ddos-smurf", "probing-nmap")
MODEL_CLASSES = ("normal", "probing-nmap", "anomaly", "ddos-smurf")


def measured(pairs, model_classes=MODEL_CLASSES):
    truth = np.array([CLASSES.index(name) for name, _ in pairs])
    predicted = np.array([model_classes.index(name) for _, name in pairs])
    return measure(truth, CLASSES, predicted, model_classes)


@given(st.lists(st.tuples(*map(st.sampled_from, (CLASSES, MODEL_CLASSES))), min_size=1))
def test_the_scores_match_scikit_learn(pairs):
    results, (truth, predicted) = measured(pairs), np.array(pairs).T
    binary = truth != "normal", predicted != "normal"
    assert results["accuracy"] == pytest.approx(metrics.accuracy_score(*binary))
    undefined = {"zero_division": np.nan}
    expected = {
        "false_alarm_rate": metrics.recall_score(~binary[0], binary[1], **undefined),
        "precision": metrics.precision_score(*binary, **undefined),
        "recall": metrics.recall_score(*binary, **undefined),
        "f1": metrics.f1_score(*binary) if binary[0].any() else np.nan,
    }
    for name, figure in expected.items():
        assert results[name] == (None if np.isnan(figure) else pytest.approx(figure))
    truth, predicted = (truth, predicted) if binary[0].any() else binary
    macro = {"labels": np.unique(truth), "average": "macro", "zero_division": 0}
    for name in ("precision", "recall", "f1"):
        score = getattr(metrics, f"{name}_score")
        assert results["macro"][name] == pytest.approx(score(truth, predicted, **macro))
    f2 = metrics.fbeta_score(truth, predicted, beta=2, **macro)
    assert results["macro"]["f2"] == pytest.approx(f2)


def test_the_cost_score_matches_a_worked_example():
    right = [(name, name) for name in CLASSES]
    wrong = [("ddos-smurf", "normal"), ("normal", "probing-nmap"), ("probing-nmap", "anomaly")]
    results = measured(right + wrong)
    score = 0.3 * (1 - math.log(3 + 1 + 2) / math.log(3 * 6)) + 0.7 * (0.5 + 0.5 + 5 / 9) / 3
    assert cost_figures(results, DEFAULT_COSTS["nctu"]) == pytest.approx(
        {"total_cost": 6, "cost_score": score}
    )
    assert cost_figures(measured(right), DEFAULT_COSTS["nctu"])["cost_score"] == pytest.approx(1)


def test_a_binary_model_is_judged_on_two_classes():
    pairs = [("normal", "normal"), ("ddos-smurf", "attack"), ("probing-nmap", "normal")]
    results = measured(pairs, ("normal", "attack"))
    assert {name: scores["recall"] for name, scores in results["classes"].items()} == {
        "normal": 1,
        "attack": 0.5,
    }
    assert cost_figures(results, DEFAULT_COSTS["nctu"]) is None
    costs = {"normal": {"normal": 0, "attack": 1}, "attack": {"normal": 7, "attack": 0}}
    assert cost_figures(results, costs)["total_cost"] == 7
    named = [("normal", "normal"), ("ddos-smurf", "anomaly"), ("probing-nmap", "normal")]
    assert cost_figures(measured(named), costs) == cost_figures(results, costs)


def test_a_single_kind_of_attack_must_still_be_named():
    results = measure(np.array([0, 1]), CLASSES[:2], np.array([0, 1]), MODEL_CLASSES)
    assert results["classes"]["ddos-smurf"]["recall"] == 0
    assert cost_figures(results, DEFAULT_COSTS["nctu"])["total_cost"] == 2
