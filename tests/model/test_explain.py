import numpy as np
import pytest

from nadscan.model.classifiers import Binary
from nadscan.model.explain import shapley_values
from nadscan.model.model import Fit
from nadscan.pipeline.batch import find_incidents
from tests.helpers import EXAMPLE_CSV, read


class KnownGame:
    """The first two features count only together, the third alone, and the last not at all."""

    def scores(self, columns, rows):
        return (0.6 * columns[0] * columns[1] + 0.3 * columns[2])[rows]


def test_weights_are_the_shapley_values_of_a_game_whose_values_are_known():
    fit = Fit(tuple("abcd"), Binary(KnownGame(), 0.5), usual=np.zeros(4, np.float32))
    rows = np.array([[1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, np.nan]], np.float32)
    expected = [[0.3, 0.3, 0.3, 0], [0, 0, 0, 0], [0, 0, 0.3, 0]]
    assert shapley_values(fit, rows) == pytest.approx(np.array(expected), abs=1e-6)


def test_the_top_reason_suits_the_class(model):
    features = {
        "port-scan": ("failed_targets", "dead_targets"),
        "host-sweep": ("failed_targets", "dead_targets"),
        "flood": ("clients", "visitors", "echoes", "copies"),
    }
    incidents = find_incidents(read(EXAMPLE_CSV).timeline, model).incidents
    assert len(incidents) == 4
    for incident in incidents:
        assert incident.reasons[0].feature.startswith(features[incident.class_name])
