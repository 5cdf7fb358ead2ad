"""What a kind of flood declares, and the statistics that the kinds judge a surge by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import cached
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, if_unknown, packets_sent
from nadscan.detectors.floods.surges import Surge
from nadscan.detectors.signs import Sign
from nadscan.features.keys import Key, key_hashes
from nadscan.incidents.classes import IncidentClass

UNKNOWN_SPAN_S = 60  # Logs without durations often sum up a minute.
_MAX_SPAN_S = 10**6


class Verdict(NamedTuple):
    kind: IncidentClass
    scorer: str
    signs: Sequence[Sign]
    key: Key = ()  # If given, only the flows with one of these key hashes belong to the attack.
    hashes: Array | None = None


@dataclass(frozen=True, kw_only=True)
class FloodKind:
    """`load` and `judge` get the selected flows with the victim as their destination."""

    select: Callable[[Flows], Mask]
    victim_is_source: Callable[[Flows], Mask] | None = None
    victim: Key
    load: Callable[[Flows], tuple[Array, Array]]  # For each flow: how much, and how many seconds.
    min_load: float
    judge: Callable[[Flows, Surge], Verdict]  # Gets a sample of the surge's flows.
    # A load that fills a longer input is the usual one, unless nothing harmless looks like it.
    max_without_baseline_s: float = 600
    reads_samples: bool = False  # It gets only sampled flows, and the other kinds get none.


@cached
def spans_of(flows: Flows) -> Array:
    """Return each flow's duration in whole seconds, and at least one."""
    spans_s = flows["duration_s"].round()
    spans_s = np.where(np.isnan(spans_s), np.minimum(packets_sent(flows), UNKNOWN_SPAN_S), spans_s)
    return np.asarray(spans_s.clip(1, _MAX_SPAN_S))


def busiest(flows: Flows, key: Key, share: float, weights: Array | None = None) -> Array:
    """Return the fewest key hashes that account for this share of the flows, or of the weights."""
    hashes, groups = np.unique(key_hashes(flows, key), return_inverse=True)
    totals = np.bincount(groups, weights)
    order = np.argsort(-totals, kind="stable")
    return hashes[order[: totals[order].cumsum().searchsorted(share * totals.sum()) + 1]]


def share_of(mask: Mask, weights: Array | None = None) -> float:
    weights = np.ones(len(mask)) if weights is None else weights
    return float(weights[mask].sum() / (weights.sum() or 1))


def rate_of(flows: Flows, surge: Surge, amounts: Array, min_s: float = 0) -> float:
    """Scale a sample's amounts up to the surge's, a second. It may last only milliseconds."""
    times_s = flows["start_us"] / SECOND_US
    taken_s = np.max(times_s + if_unknown(flows["duration_s"])) - times_s.min()
    return float(amounts.mean() * surge.flows / max(taken_s or UNKNOWN_SPAN_S, min_s))


def rise_of(surge: Surge) -> Sign:
    """It is unknown if the input holds nothing but the surge."""
    if surge.usual == 0:
        return Sign("rise", surge.peak, "there is usually no such traffic")
    rise = surge.peak / (surge.usual or np.nan)
    return Sign("rise", rise, "the load is {:,.0f} times the usual")
