"""The one-class half of a site's model: what its flows are like, and how far is too far."""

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

# Distances are taken after a logarithm, so a factor sets the size below which differences fade,
# or how much a yes or no counts. The counters are left out: they differ from one day to the next
# in bursts of flows, which no budget would survive.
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
_USUAL_PORT_FLOWS = 5
_CENTRES = 256
_STRETCHES = 5
# Later traffic differs more from all of the training than one stretch of it does from the rest.
_SHARE_OF_BUDGET = 0.5
_MIN_LIMIT = 1.5  # A flow that is a few times larger than any other is not yet strange.


@dataclass(frozen=True)
class SiteNoveltyDetector:
    outline: NoveltyFeatures
    scorer: Scorer
    held_out_share: float  # Of rows that it flagged when their stretch of time was left out.


def fit_novelty_detector(
    harmless: Table, features: Sequence[str], budget: float, seed: int
) -> SiteNoveltyDetector:
    """From rows in order of time."""
    columns, rows = harmless.matrix(features), np.arange(len(harmless))
    places = np.array([features.index(name) for name in _FACTORS], np.int32)
    is_answered = harmless.matrix(["unanswered"])[0] != 1

    def fitted(learnt: Array) -> tuple[NoveltyFeatures, NoveltyGuard]:
        ports, counts = np.unique(
            columns[places[-1], learnt[is_answered[learnt]]], return_counts=True
        )
        usual = baseline_values(columns[places].take(learnt, axis=1))
        factors = np.array(list(_FACTORS.values()), np.float32)
        outline = NoveltyFeatures(
            places, np.nan_to_num(usual), factors, ports[counts >= _USUAL_PORT_FLOWS]
        )
        # Shuffled, because the guard does not learn from the last of its rows.
        points = outline.of(columns, np.random.default_rng(seed).permutation(learnt)).T
        return outline, NoveltyGuard(_CENTRES, random_state=seed).fit(points)

    def distances(held_out: Array) -> Array:
        outline, guard = fitted(np.setdiff1d(rows, held_out))
        return -guard.score_samples(outline.of(columns, held_out).T)

    found = np.concatenate([distances(stretch) for stretch in np.array_split(rows, _STRETCHES)])
    limit = max(limit_for(found, budget * _SHARE_OF_BUDGET), _MIN_LIMIT)
    outline, guard = fitted(rows)
    guard.offset_ = -limit
    return SiteNoveltyDetector(outline, export_scorer(guard), float(np.mean(found > limit)))


def baseline_values(columns: Array) -> Array:
    """Each line's middle value, or NaN if most of it is unknown."""
    return np.asarray(np.sort(columns, axis=1)[:, columns.shape[1] // 2])
