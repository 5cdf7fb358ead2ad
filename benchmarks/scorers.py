"""Compare the hand-set points with scorers that are fitted to the same signs.

Each entity of the recordings that models may learn from, and of some simulated cases, is a row. It
is an attack if the truth file lists it. Fitted scorers are tested on whole networks, malware
families and simulated kinds that they did not see. The hand-set points were set with all these rows
in view, which flatters them.
"""

import argparse
import re
import warnings
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from recordings import matches, recordings
from sklearn.model_selection import GroupKFold, cross_val_predict

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import Zone
from nadscan.detectors import decision
from nadscan.detectors.signs import scorers
from nadscan.learning.datasets.download import data_folder
from nadscan.learning.estimators.greedy import GreedyClassifier
from nadscan.learning.estimators.stack import HoldOutStack, light_tree_stack
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

TRUTHS = ("wild/train", "networks/train", "compromise/train", "intrusions/harmless")
SCORERS = ("scan", "guessing", "beacon")  # The others have too few attacks to fit.
FOLDS = 5


def rows_of(recording, model):
    """Yield the scorer and the row of each entity that a scan of the recording assesses."""
    seen, weigh = [], decision.weigh

    def spy(assessment):
        seen.append((assessment, *weigh(assessment)))
        return seen[-1][1:]

    with mock.patch.object(decision, "weigh", spy):
        find_incidents(recording.loaded.timeline, model, recording.site)
    for assessment, firsts, weighed in (one for one in seen if one[0].scorer in SCORERS):
        flows = assessment.entities.sample.flows.take(firsts)
        ends = (
            [[address_text(a)] for a in packed_addresses(flows, s).tolist()] for s in ("src", "dst")
        )
        names = [sign.name for sign in weighed.signs]
        columns = flows["dst_zone"], weighed.values, weighed.points, *ends
        for zone, values, points, *sides in zip(*columns, strict=True):
            if assessment.scorer == "beacon" and zone == Zone.INSIDE:
                continue  # A second step decides those, from the host's other servers.
            kinds = [(kind.name, *sides) for kind in assessment.kinds]
            attack = next((c for c in recording.expected for k in kinds if matches(c, *k)), "")
            if attack or not any(recording.allows(*kind) for kind in kinds):
                group = recording.row.get("group") or re.sub(r"-[01]$", "", recording.name)
                row = {"group": group, "file": recording.path, "attack": attack, "points": points}
                yield assessment.scorer, row | dict(zip(names, values, strict=True))


def direction(scorer, sign):
    curve = scorers()[scorer][sign]
    return int(np.sign(curve[-1][1] - curve[0][1] if isinstance(curve, list) else curve))


def estimators(scorer, signs):
    settings = {"monotone_constraints": [direction(scorer, sign) for sign in signs], "verbose": -1}
    settings |= {"n_estimators": 400, "min_child_samples": 2, "class_weight": "balanced"}
    stack = HoldOutStack(light_tree_stack(0).estimators)
    return {
        "Additive": LGBMClassifier(num_leaves=2, **settings),
        "Monotone trees": LGBMClassifier(num_leaves=8, **settings),
        "Greedy": GreedyClassifier(stack, validation_folds=2, random_state=0),
    }


def left_out(estimator, rows, signs):
    is_attack = (rows["attack"] != "").to_numpy()
    x, folds = rows[signs].to_numpy(np.float32), GroupKFold(FOLDS)
    return cross_val_predict(estimator, x, is_attack, groups=rows["group"], cv=folds) > 0


def figures(rows, is_flagged):
    """An attack is found if any of its entities is."""
    attacks = rows.assign(is_flagged=is_flagged).query("attack != ''").groupby(["file", "attack"])
    false = np.sum(is_flagged & (rows["attack"] == ""))
    return f"{attacks['is_flagged'].any().sum()} found, {false} false"


def main(cases, export):
    warnings.simplefilter("ignore")
    model, tables = load_model("traffic").model, defaultdict(list)
    truths = [data_folder() / f"{name}-truth.tsv" for name in TRUTHS]
    for recording in recordings(*truths, *(folder / "truth.tsv" for folder in cases)):
        for scorer, row in rows_of(recording, model):
            tables[scorer].append(row)
    for scorer in SCORERS:
        rows = pd.DataFrame(tables[scorer])
        if export:
            rows.to_csv(export / f"{scorer}.csv", index=False)
        attacks = len(rows.query("attack != ''").groupby(["file", "attack"]))
        print(
            f"\n{scorer}: {attacks} attacks, and {(rows['attack'] == '').sum():,} harmless entities"
        )
        signs = [name for name in rows if name in scorers()[scorer]]
        print("  By hand:", figures(rows, rows["points"] >= 0))
        for name, estimator in estimators(scorer, signs).items():
            print(f"  {name}:", figures(rows, left_out(estimator, rows, signs)), flush=True)
        if "model" in signs:
            others = [sign for sign in signs if sign != "model"]
            points = np.interp(np.log1p(rows["model"]), *curve_of(scorer, "model"))
            print("  By hand, without the flow model:", figures(rows, rows["points"] >= points))
            fitted = left_out(estimators(scorer, others)["Additive"], rows, others)
            print("  Additive, without the flow model:", figures(rows, fitted))


def curve_of(scorer, sign):
    values, points = np.transpose(scorers()[scorer][sign])
    return np.log1p(values), points


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", help="folders that make-cases wrote")
    parser.add_argument("--export", type=Path, help="a folder for each scorer's rows, as CSV")
    main(**vars(parser.parse_args()))
