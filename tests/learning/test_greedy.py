import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from nadscan.learning.greedy import GreedyClassifier

# The array API check does not apply, and would only skip itself.
CHECKS = [
    pytest.param(estimator, check, id=f"{type(base).__name__}-{number}-{check.func.__name__}")
    for base in (LogisticRegression(), DecisionTreeClassifier(random_state=0))
    for number, (estimator, check) in enumerate(estimator_checks_generator(GreedyClassifier(base)))
    if "array_api" not in check.func.__name__
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def rows():
    """At 0, all are "clear". At 1, "common" outnumbers "rare" by 30 to 1."""
    labels = np.array(["clear"] * 400 + ["common"] * 600 + ["rare"] * 20)
    return (labels != "clear").astype(float)[:, None], labels


def fitted(rows, threshold):
    return GreedyClassifier(DecisionTreeClassifier(), threshold=threshold).fit(*rows)


def test_a_sub_model_that_never_says_yes_is_asked_last(rows):
    greedy = fitted(rows, 0.5)
    assert greedy.classes_[greedy.order_].tolist() == ["clear", "common", "rare"]


@pytest.mark.parametrize(
    ("thresholds", "label"),
    [
        pytest.param((0.5, 0.5, 0.01), "common", id="the first that is sure"),
        pytest.param((0.5, 0.99, 0.01), "rare", id="even if another is likelier"),
        pytest.param((0.99, 0.99, 0.99), "common", id="the likeliest if none is sure"),
    ],
)
def test_who_names_the_class(rows, thresholds, label):
    assert fitted(rows, thresholds).predict([[1]]) == [label]


def test_groups_are_held_out_whole(rows):
    groups = np.arange(len(rows[1])) % 10
    greedy = GreedyClassifier(DecisionTreeClassifier(), random_state=0).fit(*rows, groups=groups)
    held_out = np.isin(groups, groups[greedy.validation_rows_])
    assert 0 < held_out.sum() == len(greedy.validation_rows_) < len(groups)
