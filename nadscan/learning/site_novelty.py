"""Fit the novelty detector of a site's model, and choose the distance at which it flags a flow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.features import behaviour
from nadscan.learning.estimators.guard import NoveltyGuard, limit_for
from nadscan.learning.export import export_scorer
from nadscan.model.classifiers import NoveltyFeatures
from nadscan.model.scorer import Scorer

# Distances are measured after a logarithm, so a factor sets the size below which differences fade,
# or the weight of a boolean. The window counters are left out: they differ from day to day in
# bursts of flows, which would exceed any false alarm budget.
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


@dataclass(frozen=True)
class SiteNoveltyDetector:
    outline: NoveltyFeatures
    scorer: Scorer
    held_out_share: float  # The share of rows flagged when their time range was held out.


def fit_novelty_detector(
    harmless: Table, features: Sequence[str], budget: float, seed: int
) -> SiteNoveltyDetector:
    """The rows of `harmless` must be in order of time."""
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
    return SiteNoveltyDetector(outline, export_scorer(detector), float(np.mean(found > limit)))


def baseline_values(columns: Array) -> Array:
    """Return each feature's middle value, or NaN if most of its values are unknown."""
    return np.asarray(np.sort(columns, axis=1)[:, columns.shape[1] // 2])
