"""Compare `greedy`, its members and `hybrid` on KDDTest+, as Markdown for docs/papers.md.

Each figure is the mean of three seeds. This takes about six minutes on two cores.
"""

import argparse
import sys
import warnings
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from nadscan.core.table import Table
from nadscan.learning.algorithms import Settings
from nadscan.learning.cost import DEFAULT_COSTS, cost_figures
from nadscan.learning.datasets import nslkdd
from nadscan.learning.datasets.examples import Request
from nadscan.learning.estimators.stack import tree_stack
from nadscan.learning.evaluate import evaluate_model
from nadscan.learning.metrics import measure
from nadscan.learning.names import Algorithm, Dataset
from nadscan.learning.train import features_of, train_model

SEEDS = (0, 1, 2)


def members_alone(training, test, seed):
    """Score each member as a plain five-class model, fitted on the rows that `greedy` learns."""
    learnt = training[: training.first_held_out]
    features = features_of(learnt.table, learnt.column_sets[0])
    for name, member in tree_stack(seed).estimators:
        fitted = clone(member).fit(learnt.table.matrix(features).T, learnt.targets)
        predicted = fitted.predict(test.table.matrix(features).T)
        results = measure(test.targets, test.classes, predicted, learnt.classes)
        yield f"{name} alone", results | cost_figures(results, DEFAULT_COSTS[Dataset.NSLKDD])


def runs(test, seed, with_published):
    training = nslkdd.load(Request([], True, seed))
    yield from members_alone(training, test, seed)
    greedy = train_model(training, Algorithm.GREEDY, Settings(seed))
    yield "`greedy`", evaluate_model(greedy, test, None)
    if with_published:
        published = train_model(training, Algorithm.GREEDY_PUBLISHED, Settings(seed))
        yield "`greedy-published`", evaluate_model(published, test, None)
    hybrid = train_model(training, Algorithm.HYBRID, Settings(seed))
    yield "`hybrid`", evaluate_model(hybrid, test, None)
    headers = Table({name: test.table.columns[name] for name in test.column_sets[1]})
    yield "`hybrid`, 28 features", evaluate_model(hybrid, replace(test, table=headers), None)


def print_table(by_name, columns):
    print(f"| Model | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for name, by_seed in by_name.items():
        cells = []
        for key, form in columns.values():
            values = [results[key] for results in by_seed]
            cells.append(f"{np.mean(values):{form}} ({min(values):{form}}-{max(values):{form}})")
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def main(published):
    warnings.simplefilter("ignore")
    test, by_name = nslkdd.load(Request([], False)), {}
    for seed in SEEDS:
        for name, results in runs(test, seed, published):
            print(f"seed {seed}: {name}: {results['accuracy']:.3f}", file=sys.stderr)
            by_name.setdefault(name, []).append(results | {"macro_f1": results["macro"]["f1"]})
    print_table(by_name, {"Macro F1": ("macro_f1", ".3f"), "Cost score": ("cost_score", ".3f")})
    binary = {
        "Accuracy": ("accuracy", ".3f"),
        "F1": ("f1", ".3f"),
        "False alarms": ("false_alarm_rate", ".1%"),
        "Recall, types never seen": ("unseen_recall", ".2f"),
    }
    print_table({name: by_seed for name, by_seed in by_name.items() if "alone" not in name}, binary)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--published", action="store_true", help="add the slower greedy-published")
    main(**vars(parser.parse_args()))
