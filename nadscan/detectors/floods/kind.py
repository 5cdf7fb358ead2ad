"""What a kind of flood declares, and the statistics that the kinds judge a surge by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask
from nadscan.detectors.floods.surges import Surge
from nadscan.features.keys import Key, key_hashes
from nadscan.incidents.classes import IncidentClass

UNKNOWN_SPAN_S = 60  # Logs without durations often sum up a minute.
MIN_PACKETS = 2000
MAX_SIZES = 3  # Packets or replies are alike if most have one of this many sizes.
_MAX_SPAN_S = 10**6


class Verdict(NamedTuple):
    kind: IncidentClass
    reason: str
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
    judge: Callable[[Flows, Surge], Verdict | None]  # Gets a sample of the surge's flows.
    # A load that fills a longer input is the usual one, unless nothing harmless looks like it.
    max_without_baseline_s: float = 600
    overrules_model: bool = False  # Otherwise a surge that the model has flagged is left to it.
    reads_samples: bool = False  # It gets only sampled flows, and the other kinds get none.


def packets_of(flows: Flows) -> Array:
    return np.asarray(np.nan_to_num(flows["src_packets"], nan=1))


def spans_of(flows: Flows) -> Array:
    """Return each flow's duration in whole seconds, and at least one."""
    spans_s = flows["duration_s"].round()
    spans_s = np.where(np.isnan(spans_s), np.minimum(packets_of(flows), UNKNOWN_SPAN_S), spans_s)
    return np.asarray(spans_s.clip(1, _MAX_SPAN_S))


def busiest(flows: Flows, key: Key, share: float, weights: Array | None = None) -> Array:
    """Return the fewest key hashes that account for this share of the flows, or of the weights."""
    hashes, groups = np.unique(key_hashes(flows, key), return_inverse=True)
    totals = np.bincount(groups, weights)
    order = np.argsort(-totals, kind="stable")
    return hashes[order[: totals[order].cumsum().searchsorted(share * totals.sum()) + 1]]


def is_mostly(mask: Mask, weights: Array | None = None) -> bool:
    weights = np.ones(len(mask)) if weights is None else weights
    return bool(2 * weights[mask].sum() > weights.sum())


def rate_of(flows: Flows, surge: Surge, amounts: Array) -> float:
    """Scale a sample's amounts up to the surge's, a second. It may last only milliseconds."""
    times_s = flows["start_us"] / SECOND_US
    taken_s = np.max(times_s + np.nan_to_num(flows["duration_s"])) - times_s.min()
    return float(amounts.mean() * surge.flows / (taken_s or UNKNOWN_SPAN_S))


def against_usual(surge: Surge) -> str:
    """Return a clause to append to a reason."""
    if surge.usual is None:
        return ""
    if not surge.usual:
        return ", where there are usually none"
    return f", at {surge.peak / surge.usual:,.0f} times the usual rate"
