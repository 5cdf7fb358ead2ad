"""Check the tree scorers against the libraries' own predictions, with unknown values."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import HoldOutStack, light_tree_stack
from nadscan.learning.export import export_classifier, export_scorer

NAMES = tuple("abcdef")
ESTIMATORS = dict(light_tree_stack(0).estimators, stack=light_tree_stack(0))
ESTIMATORS["held-out stack"] = HoldOutStack(light_tree_stack(0).estimators)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 6)).astype(np.float32)
    features[:, 0] = rng.integers(0, 6, 3000)  # Whole numbers fall exactly on thresholds.
    features[:, 1] *= 1e9
    signal = features[:, 0] - 2 + features[:, 1] / 1e9 + features[:, 2] * features[:, 3]
    labels = np.digitize(signal + rng.normal(size=3000), [0, 1.5])
    features[rng.random(3000) < 0.2, 2] = np.nan
    features[(labels == 2) & (rng.random(3000) < 0.5), 4] = np.nan  # A missing value is a signal.
    # New rows also lack values in columns that were complete in training.
    new = np.where(rng.random(features.shape) < 0.1, np.float32("nan"), features)
    return features, labels, np.concatenate([features, new])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_probabilities_equal_the_librarys(rows, name):
    features, labels, new = rows
    estimator = clone(ESTIMATORS[name]).fit(features, (labels == 2).astype(int))
    scorer = export_scorer(estimator)
    scorer.check(len(NAMES))
    found = scorer.scores(np.ascontiguousarray(new.T), np.arange(len(new)))
    np.testing.assert_allclose(found, estimator.predict_proba(new)[:, 1], atol=2e-6)


def test_the_greedy_vote_follows_each_threshold_with_unknown_values(rows):
    features, labels, new = rows
    greedy = GreedyClassifier(light_tree_stack(0), threshold=(0.3, 0.8, 0.9))
    expected = greedy.fit(features, labels).predict(new)
    assert set(expected) == {0, 1, 2}
    found = export_classifier(greedy).classify(np.ascontiguousarray(new.T))[0]
    np.testing.assert_array_equal(found, expected)


def test_a_row_that_no_class_is_likely_for_is_normal(rows):
    features, labels, new = rows
    greedy = GreedyClassifier(light_tree_stack(0), threshold=1).fit(features, labels)
    best = np.max([member.predict_proba(new)[:, 1] for member in greedy.estimators_], axis=0)
    likeliest, vote = greedy.predict(new), replace(export_classifier(greedy), min_score=0.5)
    assert likeliest[best < 0.5].any()
    found = vote.classify(np.ascontiguousarray(new.T))[0]
    np.testing.assert_array_equal(found, np.where(best < 0.5, 0, likeliest))
