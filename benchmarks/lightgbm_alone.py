"""Train the `traffic` model's rival: LightGBM alone, with no stack and no greedy order.

It learns from the same rows, with as many trees as the stack has. The likeliest class wins if it
reaches a threshold, which is set to the bundled model's false alarms on held-out networks. Compare
the two with `nadscan scan --model` or `benchmarks/simulated_episodes.py`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from nadscan.features import behaviour
from nadscan.learning.datasets import traffic
from nadscan.learning.datasets.examples import Request
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import light_tree_stack
from nadscan.learning.export import export_vote
from nadscan.model.bundled import DEFAULT_MODEL, find_model
from nadscan.model.file import read_model, write_model

NETWORKS = Path(__file__).parent.parent / "bundled_models/traffic-networks.toml"
TREES = 68


def main(output, seed, folders):
    bundled = read_model(find_model(DEFAULT_MODEL))
    request = Request(folders, True, seed, networks=str(NETWORKS), keep_flagged=True)
    rows = traffic.load(request)
    learner = dict(light_tree_stack(seed).estimators)["lightgbm"].set_params(n_estimators=TREES)
    # With a threshold of 1, no sub-model claims a row, and the order plays no part.
    rival = GreedyClassifier(learner, threshold=1, validation_folds=2, n_jobs=-1, random_state=seed)
    matrix = np.ascontiguousarray(rows.table.matrix(behaviour.NAMES).T)
    rival.fit(matrix, rows.targets, rows.groups)

    harmless = rival.validation_probabilities_[rows.targets[rival.validation_rows_] == 0]
    false_alarms = bundled.card["fits"][0]["validation"]["false_alarm_rate"]
    min_score = float(np.quantile(harmless[:, 1:].max(axis=1), 1 - false_alarms))
    vote = replace(export_vote(rival, rival.order_), min_score=min_score)
    fit = replace(bundled.fits[0], classifier=vote)
    with Path(output).open("wb") as file:
        write_model(replace(bundled, fits=(fit,)), file)
    print(f"threshold {min_score:.3f}, for {false_alarms:.2%} false alarms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("seed", type=int)
    parser.add_argument("folders", nargs="+", metavar="training_folder")
    main(**vars(parser.parse_args()))
