"""Print Safiullin and Abramovich's Tables I to VIII beside ours, as Markdown for docs/papers.md.

As in the paper, and unlike in `nadscan train`, no rows of KDDTrain+ are held out. Needs the
`neural` extra, and takes about seven minutes on two cores.
"""

import argparse
import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from nadscan.learning.algorithms import VOTERS, VOTES, Settings, binary_classifier
from nadscan.learning.datasets import nslkdd
from nadscan.learning.datasets.examples import Request
from nadscan.learning.estimators.selection import ScaledSelection
from nadscan.learning.estimators.wrappers import VoteClassifier
from nadscan.learning.export import export_classifier
from nadscan.learning.names import Algorithm
from nadscan.learning.train import features_of, one_hot_columns

# Accuracy, precision, recall and F1: on the training sample, and on KDDTest+.
PAPER = {
    "logistic-regression": ((0.96, 0.97, 0.95, 0.96), (0.74, 0.91, 0.60, 0.72)),
    "svm": ((0.94, 0.90, 0.98, 0.94), (0.86, 0.90, 0.85, 0.88)),
    "knn": (None, (0.78, 0.95, 0.65, 0.77)),
    "random-forest": ((1, 1, 1, 1), (0.78, 0.97, 0.63, 0.76)),
    "lightgbm": ((1, 1, 1, 1), (0.77, 0.97, 0.62, 0.75)),
    "xgboost": (None, None),
    "neural-network": ((0.98, 1, 0.96, 0.98), (0.74, 0.97, 0.57, 0.71)),
    "lstm": ((0.99, 0.99, 0.99, 0.99), (0.76, 0.92, 0.64, 0.75)),
    "one-class-svm": ((0.96, 0.94, 0.97, 0.96), (0.89, 0.90, 0.90, 0.90)),
    "isolation-forest": ((0.97, 0.72, 0.72, 0.72), (0.72, 0.93, 0.56, 0.70)),
    "local-outlier-factor": ((0.93, 0.23, 0.19, 0.21), (0.53, 0.74, 0.27, 0.39)),
    "elliptic-envelope": ((0.08, 0.04, 0.82, 0.08), (0.43, 0.50, 0.74, 0.60)),
    "majority-vote-3": ((0.97, 0.96, 0.98, 0.97), (0.87, 0.92, 0.84, 0.88)),
    "any-vote-3": ((0.95, 0.91, 1, 0.95), (0.89, 0.89, 0.92, 0.91)),
    "stacking": ((0.99, 0.99, 0.99, 0.99), (0.78, 0.95, 0.65, 0.77)),
    "majority-vote-5": ((1, 1, 1, 1), (0.80, 0.95, 0.68, 0.79)),
    "any-vote-5": ((0.93, 0.87, 1, 0.93), (0.90, 0.89, 0.95, 0.92)),
}
NAMES = list(PAPER)
# The paper's last two tables also repeat the rows of the two before them.
TABLES = {
    ("I", "II", "Classifiers"): NAMES[:8],
    ("III", "IV", "One-class models"): NAMES[8:12],
    ("V", "VI", "Ensembles of three"): NAMES[12:15],
    ("VII", "VIII", "Ensembles of five"): NAMES[15:],
}
TOLERANCE = 0.03


@dataclass
class Run:
    estimator: object
    training_s: float


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def selected_rows(seed):
    """Return both files' rows after the paper's preprocessing, each with its binary labels."""
    training, test = (nslkdd.load(Request([], is_training, seed)) for is_training in (True, False))
    features = features_of(training.table, training.column_sets[0])
    parts = [(data.table.matrix(features).T, np.sign(data.targets)) for data in (training, test)]
    selection = ScaledSelection(one_hot_columns(features), random_state=seed).fit(*parts[0])
    return [(selection.transform(rows), truth) for rows, truth in parts]


def fit_all(rows, truth, seed):
    runs = {}
    for name in map(Algorithm, NAMES):
        print(f"fitting {name}", file=sys.stderr)
        estimator = binary_classifier(name, Settings(seed))
        if isinstance(estimator, VoteClassifier):  # Its members are fitted already.
            members = [runs[voter] for voter in VOTERS[: VOTES[name][0]]]
            estimator.estimators_ = [member.estimator for member in members]
            estimator.classes_ = np.arange(2)
            runs[name] = Run(estimator, sum(member.training_s for member in members))
        else:
            runs[name] = Run(*timed(estimator.fit, rows, truth))
    return runs


def training_sample(name, runs):
    if name in ("neural-network", "lstm"):
        return slice(None)
    # The paper's figures for the one-class SVM can only be from rows that include attacks.
    return runs["svm" if name == "one-class-svm" or name in VOTES else name].estimator.sample_


def table_row(name, run, rows, truth, on_test):
    saved = export_classifier(run.estimator)
    columns = np.ascontiguousarray(rows.T)
    saved.classify(columns[:, :1].copy())
    (predicted, _), scoring_s = timed(saved.classify, columns)
    ours = [accuracy_score(truth, predicted)]
    ours += precision_recall_fscore_support(truth, predicted, average="binary")[:3]
    cells = [f"{figure:.3f}" for figure in ours]
    if paper := PAPER[name][on_test]:
        cells = [f"{cell} ({theirs:.2f})" for cell, theirs in zip(cells, paper, strict=True)]
        for column in (0, 3) if on_test else ():
            if abs(ours[column] - paper[column]) > TOLERANCE:
                cells[column] = f"**{cells[column]}**"
    if on_test:
        cells += [f"{predicted[truth == 0].mean():.1%}", f"{scoring_s:.2f} s"]
    else:
        cells += [f"{run.training_s:.1f} s", f"{scoring_s:.2f} s"]
    return f"| `{name}` | {' | '.join(cells)} |"


def print_speed(ensemble, rows):
    saved, columns = export_classifier(ensemble), np.ascontiguousarray(rows.T)
    theirs, ours = zip(
        *((timed(ensemble.predict, rows), timed(saved.classify, columns)) for _ in range(3)),
        strict=True,
    )
    theirs_s, ours_s = (np.median([seconds for _, seconds in runs]) for runs in (theirs, ours))
    differing = np.sum(theirs[0][0] != ours[0][0][0])
    print(
        f"The saved `ensemble` scores KDDTest+ in {ours_s:.1f} s, and its scikit-learn original in "
        f"{theirs_s:.1f} s:\n{theirs_s / ours_s:.1f} times as fast (medians of three). "
        f"They differ on {differing} of {len(rows):,} rows."
    )


def main(seed):
    warnings.simplefilter("ignore")
    (rows, truth), test = selected_rows(seed)
    runs = fit_all(rows, truth, seed)
    for (*numbers, title), names in TABLES.items():
        for on_test, number in enumerate(numbers):
            where = "KDDTest+" if on_test else "the training sample"
            extra = "False alarms" if on_test else "Training"
            print(f"### Table {number}. {title}, on {where}\n")
            print(f"| Algorithm | Accuracy | Precision | Recall | F1 | {extra} | Scoring |")
            print("|---" * 7 + "|")
            for name in names:
                sample = training_sample(name, runs)
                part = test if on_test else (rows[sample], truth[sample])
                print(table_row(name, runs[name], *part, on_test))
            print()
    print_speed(runs["any-vote-5"].estimator, test[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    main(**vars(parser.parse_args()))
