"""Compare `greedy` with LightGBM on UNSW-NB15, as Markdown for docs/papers.md.

Each figure is the mean of three random 70/30 splits. The times are those of fitting, on all cores.
With --inner, each split's test rows are set aside and its training rows are split again, which is
how settings are chosen.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

import nadscan
from nadscan.learning.datasets.download import data_folder

LABEL = "attack_cat"


def lightgbm(**parameters):
    def fit(rows):
        columns = rows.columns.drop([LABEL, "label", "id"])
        model = LGBMClassifier(verbose=-1, **parameters).fit(rows[columns], rows[LABEL])
        return lambda test: model.predict(test[columns])

    return fit


def ours(algorithm):
    return lambda rows: nadscan.train(rows, label=LABEL, algorithm=algorithm).predict


MODELS = {
    "LightGBM": lightgbm(),
    "LightGBM with class weights": lightgbm(class_weight="balanced"),
    "`greedy`": ours("greedy"),
    "`greedy-published`": ours("greedy-published"),
}


def figures(fit, training, test):
    began = time.perf_counter()
    predict = fit(training)
    seconds, truth, predicted = time.perf_counter() - began, test[LABEL], np.asarray(predict(test))
    binary = f1_score(truth != "normal", predicted != "normal")
    return f1_score(truth, predicted, average="macro"), binary, seconds


def main(inner, count):
    warnings.simplefilter("ignore")
    table = pd.read_csv(data_folder() / "tables/UNSW_NB15_training-set.zip")
    table[LABEL] = table[LABEL].str.lower()
    table = table.astype(dict.fromkeys(("proto", "service", "state"), "category"))
    splits = [train_test_split(table, test_size=0.3, random_state=seed) for seed in range(3)]
    if inner:
        splits = [train_test_split(rows, test_size=0.3, random_state=0) for rows, _ in splits]
    print("| Model | Macro F1 | F1, attack against normal | Fitting |\n|---|---|---|---|")
    for name, fit in list(MODELS.items())[:count]:
        macro, binary, seconds = np.array([figures(fit, *split) for split in splits]).T
        spread = f"{macro.mean():.3f} ({macro.min():.3f}-{macro.max():.3f})"
        print(f"| {name} | {spread} | {binary.mean():.3f} | {seconds.mean():.1f} s |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inner", action="store_true", help="use training rows only")
    parser.add_argument("--count", type=int, help="measure only the first so many models")
    main(**vars(parser.parse_args()))
