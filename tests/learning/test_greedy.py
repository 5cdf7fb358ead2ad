import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from nadscan.learning.estimators.greedy import GreedyClassifier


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
def test_the_thresholds_decide_which_sub_model_names_the_class(rows, thresholds, label):
    assert fitted(rows, thresholds).predict([[1]]) == [label]


def test_every_group_is_held_out_once_and_whole(rows):
    groups = np.arange(len(rows[1])) % 10
    greedy = GreedyClassifier(DecisionTreeClassifier(), random_state=0).fit(*rows, groups=groups)
    assert sorted(greedy.validation_rows_) == list(range(len(groups)))
    # Only a sub-model that had seen the group could know what is peculiar to it.
    peculiar = greedy.fit(np.eye(10)[groups], groups % 2, groups=groups)
    assert peculiar.validation_scores_.max() <= 0.5


@pytest.mark.parametrize(("limit_s", "choices"), [(None, [1, 1, 0]), (0, [0, 0, 0])])
def test_a_rival_takes_over_only_if_it_is_better_and_there_is_time(rows, limit_s, choices):
    rivals = (DecisionTreeClassifier(), DecisionTreeClassifier(), DummyClassifier())
    greedy = GreedyClassifier(DummyClassifier(), rivals=rivals, time_limit_s=limit_s).fit(*rows)
    assert greedy.choices_.tolist() == choices
    assert [hasattr(model, "tree_") for model in greedy.estimators_] == list(map(bool, choices))
