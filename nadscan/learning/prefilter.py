"""Fit a few shallow trees that clear everyday flows before the vote, at a tenth of its cost."""

import numpy as np
from lightgbm import LGBMClassifier

from nadscan.core.flow import Array, Mask
from nadscan.learning.export import export_scorer
from nadscan.model.classifiers import GreedyVote

# The trees learn to tell real flows from simulated ones, harmless or not, so that any doubtful flow
# goes on to the vote.
_TREES, _DEPTH, _LEARNING_RATE = 12, 6, 0.5
_MIN_THRESHOLD = 0.95


def with_prefilter(
    vote: GreedyVote, columns: Array, is_real: Mask, is_attack: Mask, seed: int
) -> GreedyVote:
    """Prepend a prefilter that clears no training row that is an attack or that the vote flags."""
    must_pass = is_attack | (vote.classify(columns)[0] != 0)
    learner = LGBMClassifier(
        n_estimators=_TREES,
        max_depth=_DEPTH,
        num_leaves=2**_DEPTH,
        learning_rate=_LEARNING_RATE,
        reg_lambda=1,
        deterministic=True,
        force_col_wise=True,
        random_state=seed,
        verbose=-1,
    )
    trees = export_scorer(learner.fit(np.ascontiguousarray(columns.T), is_real & ~must_pass))
    threshold = trees.scores(columns, np.flatnonzero(must_pass)).max(initial=_MIN_THRESHOLD)
    classes = np.append(np.int32(0), vote.classes)
    thresholds = np.append(threshold, vote.thresholds)
    return GreedyVote((trees, *vote.members), classes, thresholds, vote.min_score)
