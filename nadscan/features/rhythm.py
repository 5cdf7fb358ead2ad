"""Measure how regularly a host contacts a server, allowing for jitter and changes of pace."""

from itertools import product

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask
from nadscan.core.protocols import TCP
from nadscan.engine.grouping import group_ids, medians_by_group

# Regularity is the share of gaps that are within a factor of two of the gap before. That is a third
# for random arrivals, and nine tenths for a jitter of half the period. Jitter is the median
# deviation from the median gap, as a share of it.
RHYTHM = np.dtype([(name, "f8") for name in ("contacts", "period_s", "jitter", "regularity")])
STEADY = 0.75

# One contact may take several connections. The shortest of these pauses that shows a rhythm counts.
_PAUSES_S = (0.05, 0.5, 1.5, 10.0, 60.0)
# Several programs at one pace leave a pattern of gaps that repeats after so many contacts.
_LAGS_AND_PAUSES = (*product((1, 2), _PAUSES_S), *product((3, 4, 5, 6), _PAUSES_S[:1]))
_MIN_GAIN = 0.05
_MIN_PERIOD_IN_PAUSES = 3  # Otherwise any busy traffic would seem to have the pause as its period.
# A lower regularity is enough when there are many gaps, each far longer than the pause.
_LOOSE, _MIN_LOOSE_GAPS, _MIN_LOOSE_PERIOD_IN_PAUSES = 0.6, 100, 20
# Even with 100% jitter, no gap is much over twice the median, whereas a fifth of random gaps are.
_CAP, _MAX_OVER_CAP = 2.2, 0.04
_MIN_CAPPED_GAPS, _MIN_CAPPED_REGULARITY, _MIN_CAPPED_PERIOD_IN_PAUSES = 60, 0.4, 10


def rhythms_of(flows: Flows, pairs: Array, min_gaps: int, min_s: float) -> Array:
    """Give each flow its pair's rhythm, or zeros if it has none. Flows must be sorted by time."""
    found = _by_group(flows, pairs, min_gaps, min_s)
    # Each of a server's ports may have a pace of its own. The busiest then stands for the pair.
    any_port = np.zeros(pairs.max() + 1, np.int32)
    any_port[pairs] = flows["dst_port"]
    has_ports = np.bincount(pairs, flows["dst_port"] != any_port[pairs])[pairs] > 0
    if len(rows := np.flatnonzero(has_ports & (found["regularity"] < STEADY))):
        ports = group_ids(pairs[rows], flows["dst_port"][rows])
        by_port = _by_group(flows.take(rows), ports, min_gaps, min_s)
        best, order = np.zeros(pairs.max() + 1, RHYTHM), np.argsort(by_port["contacts"])
        best[pairs[rows[order]]] = by_port[order]
        rows = rows[best["regularity"][pairs[rows]] > found["regularity"][rows]]
        found[rows] = best[pairs[rows]]
    if flows["steady_requests"].any():
        within = _within_connections(flows, pairs, min_gaps, min_s)
        found = np.where(within["contacts"] > found["contacts"], within, found)
    return found


def is_on_the_clock(rhythm: Array) -> Mask:
    """Timers and scheduled jobs keep to whole minutes, without jitter."""
    period_s = rhythm["period_s"]
    error_s = np.abs(period_s - 60 * np.round(period_s / 60).clip(1))
    return np.asarray((error_s <= (period_s / 100).clip(max=6)) & ~(rhythm["jitter"] >= 0.02))


def _within_connections(flows: Flows, pairs: Array, min_gaps: int, min_s: float) -> Array:
    """A connection that is kept open may carry many contacts. Their jitter is not known."""
    counted = flows["requests"], flows["steady_requests"], flows["duration_s"]
    requests, steady, span_s = (np.bincount(pairs, column)[pairs] for column in counted)
    is_found = (steady >= np.maximum(STEADY * requests, min_gaps)) & (span_s >= min_s)
    found, requests = np.zeros(len(flows), RHYTHM), requests[is_found]
    columns = requests, span_s[is_found] / requests, requests * np.nan, steady[is_found] / requests
    found[is_found] = np.rec.fromarrays(columns, RHYTHM)
    return found


def _by_group(flows: Flows, groups: Array, min_gaps: int, min_s: float) -> Array:
    """A TCP flow from the same port as the one before is a retry, or a keep-alive of that one."""
    order = np.argsort(groups, kind="stable")
    ports, is_first = flows["src_port"][order], np.diff(groups[order], prepend=-1) > 0
    is_same = (np.diff(ports, prepend=0) == 0) & (ports > 0) & (flows["protocol"][order] == TCP)
    kept = order[is_first | ~is_same]
    times_s, owners = flows["start_us"][kept] / SECOND_US, groups[kept]

    best, contacts = np.zeros(groups.max() + 1, RHYTHM), {}
    is_first, pauses_s = np.diff(owners, prepend=-1) != 0, np.diff(times_s, prepend=0)
    for pause_s in _PAUSES_S:
        rows = np.flatnonzero(is_first | (pauses_s > pause_s))
        contacts[pause_s] = times_s[rows], owners[rows]
    for lag, pause_s in _LAGS_AND_PAUSES:
        is_open = (lag == 1) | (best["regularity"] < STEADY)
        to_beat = np.where(is_open, best["regularity"] + _MIN_GAIN, np.inf)
        if (to_beat <= 1).any():
            found = _measure(*contacts[pause_s], to_beat, lag, pause_s, min_gaps, min_s)
            better = np.flatnonzero(found["regularity"] >= to_beat)
            best[better] = found[better]
    return best.take(groups)


def _measure(
    times_s: Array,
    groups: Array,
    to_beat: Array,
    lag: int,
    pause_s: float,
    min_gaps: int,
    min_s: float,
) -> Array:
    """Compare each gap with the one `lag` contacts earlier. A group below `to_beat` gets zeros."""
    gaps_s, is_same = np.diff(times_s), groups[lag + 1 :] == groups[: -lag - 1]
    is_steady = is_same & (gaps_s[lag:] < 2 * gaps_s[:-lag]) & (2 * gaps_s[lag:] > gaps_s[:-lag])
    owners, count = groups[lag + 1 :], len(to_beat)
    sizes = np.bincount(owners, is_same, count)
    regularity = np.bincount(owners, is_steady, count) / sizes.clip(1)
    may_be_loose = (sizes >= _MIN_LOOSE_GAPS) & (lag == 1)
    is_regular = regularity >= np.where(may_be_loose, _LOOSE, STEADY)
    may_be_capped = (sizes >= _MIN_CAPPED_GAPS) & (lag == 1)
    may_be_capped &= regularity >= _MIN_CAPPED_REGULARITY
    is_found = (sizes >= min_gaps * lag) & (is_regular | may_be_capped) & (regularity >= to_beat)
    is_found &= np.bincount(owners, gaps_s[lag:] * is_steady, count) >= min_s

    rows = np.flatnonzero(is_same & is_found[owners])
    cycles_s, owners = times_s[rows + lag + 1] - times_s[rows + 1], owners[rows]
    period_s = medians_by_group(cycles_s, owners, count)
    jitter = medians_by_group(np.abs(cycles_s / period_s[owners] - 1), owners, count)
    pauses = np.where(regularity < STEADY, _MIN_LOOSE_PERIOD_IN_PAUSES, _MIN_PERIOD_IN_PAUSES)
    over_cap = np.bincount(owners, cycles_s > _CAP * period_s[owners], count)
    is_capped = may_be_capped & (over_cap <= _MAX_OVER_CAP * sizes)
    is_capped &= period_s >= _MIN_CAPPED_PERIOD_IN_PAUSES * pause_s
    is_found &= is_regular & (period_s >= pauses * pause_s * lag) | is_capped
    columns = ((sizes + lag + 1) // lag, period_s, jitter, regularity)
    return np.rec.fromarrays([np.where(is_found, column, 0) for column in columns], RHYTHM)
