"""Check the bundled `nslkdd` model on the real data set."""

import csv
import json

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances_argmin_min

from nadscan.learning.datasets import nslkdd as dataset
from nadscan.learning.datasets.examples import Request
from nadscan.model.bundled import find_model
from nadscan.model.ensembles import signed_log
from nadscan.model.file import read_model
from tests.helpers import nadscan


def test_the_model_beats_the_first_papers_best_result(nslkdd):
    result = nadscan("evaluate", "--model", "nslkdd", "--dataset", "nslkdd", "--format", "json")
    found = json.loads(result.stdout)
    assert (found["rows"], found["unseen_rows"], found["features"]) == (22_544, 3750, 41)
    assert found["accuracy"] >= 0.91
    assert found["f1"] >= 0.925
    assert found["false_alarm_rate"] <= 0.12
    assert not found["learnt_from_this_data"]


def test_attack_types_fall_into_their_published_families(nslkdd):
    with (nslkdd / "attack_categories.tsv").open() as file:
        expected = {r["label"]: r["category"].lower() for r in csv.DictReader(file, delimiter="\t")}
    files = [str(nslkdd / name) for name in dataset.SHA256]
    examples = dataset.load(Request(files, for_training=False))
    pairs = set(zip(examples.attack_types.codes, examples.targets, strict=True))
    assert {examples.attack_types.values[a]: examples.classes[b] for a, b in pairs} == expected


@pytest.mark.slow
def test_the_model_file_holds_no_training_row(nslkdd):
    table = dataset.load(Request([], for_training=True)).table
    for fit in read_model(find_model("nslkdd")).fits:
        centres = np.vstack([one.member.points for one in (fit.classifier.guard, fit.unfamiliar)])
        rows = signed_log(fit.columns(table).T).astype(np.float64)
        assert pairwise_distances_argmin_min(centres.astype(np.float64), rows)[1].min() > 1e-4
