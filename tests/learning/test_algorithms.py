"""Check every algorithm, saved and loaded, against its library's own predictions."""

from dataclasses import fields, is_dataclass, replace
from functools import cache

import numpy as np
import pytest

from nadscan.core.errors import ModelError
from nadscan.core.table import Table
from nadscan.learning.algorithms import Settings, binary_classifier, build
from nadscan.learning.card import choices_of
from nadscan.learning.estimators import stack
from nadscan.learning.export import export_classifier
from nadscan.learning.names import Algorithm
from nadscan.model.distances import LocalOutlier
from nadscan.model.file import read_model, write_model
from nadscan.model.model import Fit, Model

NAMES, ONE_HOT = tuple("abcdefgh"), [6, 7]
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    """Ten trees are exported and seeded just as a hundred are."""
    full = stack.tree_stack
    sizes = {f"{name}__n_estimators": 10 for name, _ in full(0).estimators}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stack, "tree_stack", lambda seed: full(seed).set_params(**sizes))
        yield


@pytest.fixture(scope="module")
def rows():
    """Return rows of three overlapping classes, their labels, and new rows with some outliers."""
    random = np.random.default_rng(0)
    labels = random.choice(3, 2400, p=[0.6, 0.25, 0.15])
    features = random.normal(size=(2400, 8))
    features[:, 0] += 3 * (labels == 1)
    features[:, 1] = np.exp(features[:, 1] / 2 + 1.5 * (labels == 2)) * 1000
    features[:, 2] = random.integers(0, 4, 2400)
    features[:, ONE_HOT] = random.random((2400, 2)) < 0.1 + 0.8 * (labels[:, None] > 0)
    features[-100:, 3:6] *= 30
    features = features.astype(np.float32)
    return features[:1200], labels[:1200], features[1200:]


def fitted(rows, algorithm):
    if algorithm in (Algorithm.NEURAL_NETWORK, Algorithm.LSTM):
        pytest.importorskip("torch")
    features, labels, _ = rows
    estimator = build(algorithm, Settings(seed=7), ONE_HOT, anomaly=3)
    if algorithm in (Algorithm.NEURAL_NETWORK, Algorithm.LSTM):
        estimator[-1].set_params(epochs=4)
    return estimator.fit(features, labels if algorithm.names_classes else np.sign(labels))


@pytest.fixture(scope="module")
def shared(rows):
    """Return a function that fits each algorithm only once."""
    return cache(lambda algorithm: fitted(rows, Algorithm(algorithm)))


def reloaded(estimator, algorithm, folder):
    classes = ("normal", "x", "y", "anomaly") if algorithm.names_classes else ("normal", "attack")
    fit = Fit(NAMES, export_classifier(estimator))
    with (folder / "model").open("wb") as file:
        write_model(Model("test", algorithm, "test", classes, (fit,), {}), file)
    return read_model(folder / "model")


def as_table(features):
    """Reverse the columns, to check that a fit finds its features by name."""
    return Table(dict(zip(NAMES[::-1], features.T[::-1], strict=True)))


def spoilt(part):
    """Yield copies of a part of a model, each with one array truncated, retyped or set to NaN."""
    if isinstance(part, np.ndarray) and part.size > 1:
        yield part[..., :-1] if part.dtype != np.int32 else part.astype(np.int64)
        if part.dtype == np.float64:
            yield part * np.nan
    elif isinstance(part, tuple):
        yield from ((first, *part[1:]) for first in spoilt(part[0]))
    elif is_dataclass(part):
        for field in fields(part):
            yield from (replace(part, **{field.name: x}) for x in spoilt(getattr(part, field.name)))


@pytest.mark.parametrize("algorithm", Algorithm)
def test_a_saved_model_scores_as_its_library_does(rows, shared, algorithm, tmp_path):
    estimator, new = shared(algorithm), rows[2]
    model = reloaded(estimator, algorithm, tmp_path)
    (fit,) = model.fits
    expected = estimator.predict(new)
    np.testing.assert_array_equal(fit.classify(as_table(new))[0], expected)
    if algorithm.names_classes:
        assert set(expected) == set(range(4 if algorithm is Algorithm.HYBRID else 3))
    else:
        scores = estimator.predict_proba(new)[:, 1]
        assert np.ptp(scores) > 0.01
        np.testing.assert_allclose(fit.attack_scores(as_table(new)), scores, atol=1e-5)

    broken = list(spoilt(fit))
    assert broken
    for broken_fit in broken:
        with pytest.raises(ValueError, match=r"wrong type or size|not a number|not 0-1"):
            replace(model, fits=(broken_fit,)).check()


@pytest.mark.parametrize("algorithm", [a for a in Algorithm if "vote" not in a])
def test_the_same_seed_gives_the_same_model_file(rows, shared, algorithm, tmp_path):
    def file_of(estimator):
        reloaded(estimator, algorithm, tmp_path)
        return (tmp_path / "model").read_bytes()

    assert file_of(shared(algorithm)) == file_of(fitted(rows, algorithm))


@pytest.mark.parametrize(
    "algorithm", ["one-class-svm", "isolation-forest", "local-outlier-factor", "elliptic-envelope"]
)
def test_a_detectors_outliers_are_the_attacks(rows, shared, algorithm):
    selection, wrapper = shared(algorithm)
    new = selection.transform(rows[2])
    outliers = wrapper.detector_.predict(new.astype(np.float64)) == -1
    np.testing.assert_array_equal(wrapper.predict(new), outliers)
    share = np.mean(rows[1][wrapper.sample_] > 0)
    assert share == pytest.approx(0 if algorithm == "one-class-svm" else 0.05, abs=0.002)


@pytest.mark.parametrize("algorithm", [Algorithm.ISOLATION_FOREST, Algorithm.ELLIPTIC_ENVELOPE])
def test_equal_rows_that_lie_on_the_limit_are_not_outliers(rows, algorithm, tmp_path):
    features, labels = rows[0].copy(), rows[1]
    features[np.flatnonzero(labels == 0)[:45], :6] = 9
    estimator = fitted((features, labels, None), algorithm)
    selection, wrapper = estimator
    margins = wrapper.detector_.decision_function(selection.transform(features).astype(float))
    assert np.sum(abs(margins) < 1e-9) > 5
    (fit,) = reloaded(estimator, algorithm, tmp_path).fits
    np.testing.assert_array_equal(fit.classify(as_table(features))[0], margins < -1e-9)


def test_a_row_with_many_duplicates_is_not_a_local_outlier():
    points = np.random.default_rng(0).random((30, 45), np.float32)
    scorer = LocalOutlier(points.repeat(25, axis=0), np.zeros(750), np.full(750, 1e10), 20, 1.5)
    assert scorer.scores(points.T, np.arange(30)).max() < 0.5


def test_unknown_values_that_a_model_cannot_score_raise_an_error(rows, tmp_path):
    algorithm = Algorithm.LOGISTIC_REGRESSION
    (fit,) = reloaded(fitted(rows, algorithm), algorithm, tmp_path).fits
    with pytest.raises(ModelError, match="no score"):
        fit.classify(as_table(rows[2] * np.nan))


def test_a_tuned_hybrid_saves_and_says_what_was_chosen(rows, tmp_path):
    estimator = build(Algorithm.HYBRID, Settings(tune=True), ONE_HOT, anomaly=3)
    estimator.set_params(greedy__grid={"threshold": [0.8]}, greedy__folds=2, greedy__n_jobs=1)
    estimator.set_params(greedy__backend="threading")  # Processes take seconds to start.
    (fit,) = reloaded(estimator.fit(*rows[:2]), Algorithm.HYBRID, tmp_path).fits
    np.testing.assert_array_equal(fit.classify(as_table(rows[2]))[0], estimator.predict(rows[2]))
    assert estimator.greedy_.estimator_.thresholds_[0] == 0.8
    assert choices_of(estimator, "nxy")["tuned"] == [{"threshold": 0.8}]


@pytest.mark.parametrize(
    ("algorithm", "members", "needed"),
    [
        ("majority-vote-3", 3, 2),
        ("any-vote-3", 3, 1),
        ("majority-vote-5", 5, 3),
        ("ensemble", 5, 1),
    ],
)
def test_votes_count_their_members_verdicts(rows, shared, algorithm, members, needed):
    voters = ["svm", "knn", "one-class-svm", "random-forest", "lightgbm"][:members]
    verdicts = sum(shared(voter).predict(rows[2]) for voter in voters)
    assert needed in verdicts
    found = shared(algorithm).predict(rows[2])
    np.testing.assert_array_equal(found, verdicts >= needed)


@pytest.mark.parametrize("algorithm", Algorithm)
def test_every_grid_names_parameters_that_exist(algorithm):
    if algorithm in (Algorithm.NEURAL_NETWORK, Algorithm.LSTM):
        pytest.importorskip("torch")

    def searches(part):
        if hasattr(part, "grid"):
            yield part
        elif isinstance(part, list | tuple) or hasattr(part, "get_params"):
            for inner in (
                part if isinstance(part, list | tuple) else part.get_params(False).values()
            ):
                yield from searches(inner)

    found = list(searches(build(algorithm, Settings(tune=True), [], 3)))
    assert found
    for search in found:
        assert set(search.grid) <= set(search.estimator.get_params())


def test_the_neural_networks_match_the_paper():
    pytest.importorskip("torch")

    def architecture(algorithm):
        network = binary_classifier(algorithm, Settings())
        settings = network.batch_size, network.epochs, network.patience
        network.set_params(epochs=1).fit(np.eye(45), np.arange(45) % 2)
        return settings, [
            getattr(layer, "out_features", None)
            or getattr(layer, "p", None)
            or (layer.cell.hidden_size if hasattr(layer, "cell") else type(layer).__name__)
            for layer in network.network_
        ]

    dense = [30, "ReLU", 0.5, 60, "ReLU", 90, "ReLU", 0.5, 1]
    assert architecture(Algorithm.NEURAL_NETWORK) == ((32, 20, 5), dense)
    assert architecture(Algorithm.LSTM) == ((64, 20, 5), [60, 0.5, 30, 0.5, 1])
