from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from nadscan.learning.estimators.greedy import GreedyClassifier, TunedGreedyClassifier
from nadscan.learning.estimators.hybrid import HybridClassifier, NoveltyGuard, limit_for
from nadscan.learning.estimators.sampling import rare_classes_whole
from nadscan.learning.estimators.selection import ScaledSelection
from nadscan.learning.estimators.stack import CrossFitStack, HoldOutStack
from nadscan.learning.estimators.wrappers import OneClass, OnSample, Tuned, VoteClassifier
from tests.helpers import contract_checks

pytestmark = pytest.mark.filterwarnings("ignore")
TREE = DecisionTreeClassifier(random_state=0)
CHECKS = contract_checks(
    GreedyClassifier(GaussianNB()),
    GreedyClassifier(TREE, rivals=(TREE,)),
    HybridClassifier(GreedyClassifier(GaussianNB())),
    HoldOutStack([("tree", TREE)]),
    CrossFitStack([("tree", TREE)], random_state=0),
    TunedGreedyClassifier(CrossFitStack([("tree", TREE)], random_state=0)),
    NoveltyGuard(),
    OnSample(SVC()),
    OneClass(IsolationForest(n_estimators=5, random_state=0)),
    ScaledSelection(numeric_count=2),
    Tuned(GaussianNB(), {"var_smoothing": [1e-9]}, folds=2),
    VoteClassifier([GaussianNB(), TREE]),
)


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_estimators_pass_the_scikit_learn_checks(estimator, check):
    check(estimator)


def test_selection_keeps_the_informative_columns_and_scales_by_the_training_rows():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 2000)
    numeric, one_hot = random.random((2000, 20)), random.random((2000, 40)) < 0.5
    numeric[:, 5:] += labels[:, None] * 0.2
    numeric[:, 19] *= 1e9  # Unscaled, its weight would be next to nothing.
    one_hot[:, :30] = random.random((2000, 30)) < 0.3 + 0.4 * labels[:, None]
    rows = np.hstack([numeric, one_hot])
    selection = ScaledSelection(range(20, 60), random_state=0).fit(rows, labels)
    assert selection.features_.tolist() == list(range(5, 50))
    kept = rows[:, 5:50]
    expected = (2 * kept - kept.min(axis=0)) / np.ptp(kept, axis=0)
    np.testing.assert_allclose(selection.transform(2 * rows), expected, atol=1e-9)


def test_selections_in_several_threads_do_not_disturb_each_other():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 3000)
    # Among equal columns, only the solver's random order decides which are kept.
    rows = np.repeat(random.random((3000, 4)) + labels[:, None] * 0.3, 10, axis=1)

    def chosen(_):
        return tuple(ScaledSelection(numeric_count=5, random_state=0).fit(rows, labels).features_)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(chosen, range(12))) == {chosen(0)}


def test_a_sample_keeps_the_share_of_attacks():
    labels = np.arange(5000) % 4 == 0
    fitted = OnSample(TREE, rows=1000, random_state=0).fit(np.zeros((5000, 1)), labels)
    assert np.bincount(labels[fitted.sample_]).tolist() == [750, 250]


@given(st.lists(st.integers(0, 300), min_size=1, max_size=5).filter(any), st.integers(10, 1000))
def test_pre_sampling_cuts_only_the_largest_classes(counts, rows):
    labels, counts = np.repeat(np.arange(len(counts)), counts), np.array(counts)
    chosen = rare_classes_whole(labels, rows, 0)
    kept = np.bincount(labels[chosen], minlength=len(counts))
    assert np.all(np.diff(chosen) > 0)
    assert kept.tolist() == np.minimum(counts, kept.max()).tolist()
    assert min(rows - len(counts), len(labels)) <= len(chosen) <= rows


@pytest.mark.slow
def test_a_search_finds_the_better_parameter_and_refits_on_all_rows():
    random = np.random.default_rng(0)
    rows = random.random((900, 1))
    noisy = (rows[:, 0] > 0.5) ^ (random.random(900) < 0.2)
    grid = {"n_neighbors": [1, 15]}
    tuned = Tuned(KNeighborsClassifier(), grid, rows=300, n_jobs=2, random_state=0).fit(rows, noisy)
    assert (tuned.best_params_, tuned.estimator_.n_samples_fit_) == ({"n_neighbors": 15}, 900)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=200), st.floats(0, 0.5))
def test_a_limit_keeps_to_its_share_even_among_equal_values(values, share):
    values = np.array(values, float)
    assert np.mean(values * (1 + 1e-6) > limit_for(values, share)) <= share


@pytest.mark.parametrize("budget", [0.02, 0.1])
def test_hybrid_keeps_to_its_budget_and_flags_what_it_never_saw(budget):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(12_000, 3)), np.array(["a normal"] * 10_000 + ["x"] * 2000)
    rows[labels == "x", 0] += 8
    hybrid = HybridClassifier(
        GreedyClassifier(LogisticRegression()),
        false_alarm_budget=budget,
        anomaly_label="anomaly",
        random_state=0,
    ).fit(rows, labels)
    assert 0.7 * budget < np.mean(hybrid.predict(rows[8000:10_000]) != "a normal") <= budget
    assert np.mean(hybrid.predict(random.normal(size=(10_000, 3))) != "a normal") < 1.5 * budget
    assert hybrid.predict([[8, 0, 0], [-40, 0, 0]]).tolist() == ["x", "anomaly"]


@pytest.mark.slow
def test_training_stops_early_and_keeps_its_best_weights():
    pytest.importorskip("torch")
    from nadscan.learning.estimators.neural import FullyConnectedClassifier

    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(400, 30)), np.arange(400) % 2  # Noise can only be memorised.
    network = FullyConnectedClassifier(epochs=60, dropout=0, learning_rate=0.01, random_state=0)
    losses = network.fit(rows, labels).losses_
    assert len(losses) == np.argmin(losses) + 6
    right = network.predict_proba(rows[360:])[np.arange(40), labels[360:]]
    assert -np.log(right).mean() == pytest.approx(min(losses), abs=1e-5)
