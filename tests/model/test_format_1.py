"""Check that model files of format version 1 still give their original verdicts.

They were trained on the simulated example. Never regenerate the files or the verdicts.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from nadscan.features import behaviour
from nadscan.model.file import read_model
from tests.helpers import EXAMPLE_CSV, nadscan, read

FOLDER = Path(__file__).with_name("format-1")
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text())


@pytest.mark.parametrize("name", ["binary", "classes"])
def test_every_fit_gives_its_original_verdicts(name):
    path, table = FOLDER / f"{name}.nadscan", behaviour.compute(read(EXAMPLE_CSV).flows)[::40]
    for fit, (classes, scores) in zip(read_model(path).fits, VERDICTS[name], strict=True):
        found = fit.classify(table)
        assert found[0].tolist() == classes
        np.testing.assert_allclose(found[1], scores, atol=1e-5)
    assert nadscan("scan", EXAMPLE_CSV, "--model", path, "--fail-on", "low").exit_code == 1
