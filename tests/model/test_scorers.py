"""Each scorer, and a whole saved model, against the libraries' own predictions."""

import numpy as np
import pytest
from sklearn.base import clone

from nadscan.learning.export import export_greedy, export_scorer
from nadscan.learning.greedy import GreedyClassifier
from nadscan.learning.stack import tree_stack
from nadscan.model.file import read_model, write_model
from nadscan.model.model import Fit, Model

NAMES = tuple("abcdef")
ESTIMATORS = dict(tree_stack(0).estimators, stack=tree_stack(0))


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 6)).astype(np.float32)
    features[:, 0] = random.integers(0, 6, 3000)  # Whole numbers fall exactly on thresholds.
    features[:, 1] *= 1e9
    signal = features[:, 0] - 2 + features[:, 1] / 1e9 + features[:, 2] * features[:, 3]
    labels = np.digitize(signal + random.normal(size=3000), [0, 1.5])
    features[random.random(3000) < 0.2, 2] = np.nan
    features[(labels == 2) & (random.random(3000) < 0.5), 4] = np.nan  # Missing is itself a sign.
    # New rows also lack values in columns that were complete in training.
    new = np.where(random.random(features.shape) < 0.1, np.float32("nan"), features)
    return features, labels, np.concatenate([features, new])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_probabilities_equal_the_librarys(rows, name):
    features, labels, new = rows
    estimator = clone(ESTIMATORS[name]).fit(features, (labels == 2).astype(int))
    scorer = export_scorer(estimator)
    scorer.check(len(NAMES))
    found = scorer.probabilities(np.ascontiguousarray(new.T), np.arange(len(new)))
    np.testing.assert_allclose(found, estimator.predict_proba(new)[:, 1], atol=2e-6)


def test_a_saved_greedy_model_predicts_as_the_estimator_does(rows, tmp_path):
    features, labels, new = rows
    greedy = GreedyClassifier(tree_stack(0), threshold=(0.3, 0.8, 0.9), random_state=0)
    expected = greedy.fit(features, labels).predict(new)
    fit = Fit(NAMES, export_greedy(greedy))
    with (tmp_path / "model").open("wb") as file:
        write_model(Model("test", "greedy", "test", ("normal", "x", "y"), (fit,), {}), file)

    model = read_model(tmp_path / "model")
    assert set(expected) == {0, 1, 2}
    np.testing.assert_array_equal(model.classify(new, NAMES)[0], expected)
    # Features are found by name, wherever the schema has them.
    np.testing.assert_array_equal(model.classify(new[:, ::-1], NAMES[::-1])[0], expected)
