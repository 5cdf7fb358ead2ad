"""Fit the novelty detector of a site's model, and choose the distance at which it flags a flow."""

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.features import behaviour
from nadscan.learning.estimators.hybrid import NoveltyGuard, limit_for
from nadscan.learning.export import export_scorer
from nadscan.model.classifiers import GreedyVote, NoveltyFeatures, VoteWithNovelty
from nadscan.model.model import Fit

# Each feature is multiplied by its factor before its logarithm is taken, so differences in sizes
# below 1 / factor hardly count. For a boolean, the factor is its weight. The window counters are
# left out, as their bursts from day to day would exceed any false alarm budget.
_FACTORS = {
    "is_tcp": 2,
    "is_udp": 2,
    "to_group": 2,
    "unanswered": 1,
    "src_bytes": 1 / 2000,
    "dst_bytes": 1 / 20_000,
    "src_packets": 1 / 20,
    "dst_packets": 1 / 20,
    behaviour.PORT: 20,
}
_MIN_PORT_FLOWS = 5  # A port with fewer answered flows counts as rare.
_CENTRES = 256
_TIME_RANGES = 5
# Later traffic differs more from the training data than one of its time ranges does from the rest.
_SHARE_OF_BUDGET = 0.5
_MIN_LIMIT = 1.5  # A flow that is only a few times larger than any other is not an anomaly.


def fit_with_novelty(
    vote: GreedyVote, anomaly_class: int, harmless: Table, budget: float, seed: int
) -> tuple[Fit, float]:
    """Also return the share of held-out rows that are flagged. They must be in order of time."""
    features = (*behaviour.NAMES, behaviour.PORT)
    columns, rows = harmless.matrix(features), np.arange(len(harmless))
    indices = np.array([features.index(name) for name in _FACTORS], np.int32)
    is_answered = harmless.matrix(["unanswered"])[0] != 1

    def fitted(learnt: Array) -> tuple[NoveltyFeatures, NoveltyGuard]:
        answered = learnt[is_answered[learnt]]
        ports, counts = np.unique(columns[indices[-1], answered], return_counts=True)
        imputed = np.nan_to_num(baseline_values(columns[indices].take(learnt, axis=1)))
        factors = np.array(list(_FACTORS.values()), np.float32)
        outline = NoveltyFeatures(indices, imputed, factors, ports[counts >= _MIN_PORT_FLOWS])
        # Shuffle the rows, because the detector holds out the last of them.
        points = outline.of(columns, np.random.default_rng(seed).permutation(learnt)).T
        return outline, NoveltyGuard(_CENTRES, random_state=seed).fit(points)

    def distances(held_out: Array) -> Array:
        outline, detector = fitted(np.setdiff1d(rows, held_out))
        return -detector.score_samples(outline.of(columns, held_out).T)

    found = np.concatenate([distances(part) for part in np.array_split(rows, _TIME_RANGES)])
    limit = max(limit_for(found, budget * _SHARE_OF_BUDGET), _MIN_LIMIT)
    outline, detector = fitted(rows)
    detector.offset_ = -limit
    usual = baseline_values(columns)
    usual[-1] = next(iter(outline.usual_ports), usual[-1])
    classifier = VoteWithNovelty(vote, outline, export_scorer(detector), anomaly_class)
    return Fit(features, classifier, usual=usual), float(np.mean(found > limit))


def baseline_values(columns: Array) -> Array:
    """Return each feature's middle value, or NaN if most of its values are unknown."""
    return np.asarray(np.sort(columns, axis=1)[:, columns.shape[1] // 2])
