"""Compute the sliding-window statistics that every schema's counters use.

A flow's window holds the flows of its group whose clock is later than its own minus the span, and
not later than its own. It includes the flow itself and all that share its clock, so the order
among those does not matter. With row numbers as the clock, it is "the last N flows".
"""

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel

# The rows of the array that `slide` returns.
FLOWS = 0  # Flows in the window.
DISTINCT = 1  # Distinct values among them.
FLAGGED_SHARE = 2  # Flagged flows, as a share of those with a known flag. NaN if there are none.
FLAGGED_DISTINCT = 3  # Distinct values among the flagged flows. NaN if no flag is known.
FLAGGED_FLOWS = 4

YES, NO, UNKNOWN = 1, 0, -1  # The values of a flag.

_GROUP = np.dtype(
    [(name, "i4") for name in ("flows", "distinct", "known", "flagged", "flagged_distinct")]
)
_VALUE = np.dtype([("flows", "i4"), ("flagged", "i4")])
_ZERO, _ONE = np.uint64(0), np.uint64(1)  # An unsigned index needs no test for being negative.


def slide(
    clock: Array, span: int, groups: Array, values: Array, flags: Array, *, first: int = 0
) -> Array:
    """Return the statistics of each flow's window, from row `first` on, as a (5, flows) array.

    `clock` must be sorted. `groups` and `values` come from `group_ids`, and no value's id may
    occur in two groups.
    """
    statistics = np.empty((5, len(clock) - first), np.float32)
    if 0 < first < len(clock):
        oldest = clock.searchsorted(clock[first] - span, "right")
        clock, groups, values, flags = (array[oldest:] for array in (clock, groups, values, flags))
    group_counts = np.zeros(groups.max(initial=0) + 1, _GROUP)
    value_counts = np.zeros(values.max(initial=0) + 1, _VALUE)
    groups, values = (ids.astype(np.int32, copy=False).view(np.uint32) for ids in (groups, values))
    _slide(clock, span, groups, values, flags, group_counts, value_counts, statistics)
    return statistics


@inlined
def _count(group: Array, value: Array, flag: int, step: int) -> None:
    """Add a flow (a step of 1) or remove it (-1)."""
    # This avoids branches, as the processor could not predict the flags.
    flagged_step = step * (flag == YES)
    flows, flagged = value["flows"], value["flagged"]
    value["flows"], value["flagged"] = flows + step, flagged + flagged_step
    group["flows"] += step
    group["distinct"] += np.int32(flows + step > 0) - np.int32(flows > 0)
    group["known"] += step * (flag != UNKNOWN)
    group["flagged"] += flagged_step
    group["flagged_distinct"] += np.int32(flagged + flagged_step > 0) - np.int32(flagged > 0)


@kernel
def _slide(
    clock: Array,
    span: int,
    groups: Array,
    values: Array,
    flags: Array,
    group_counts: Array,
    value_counts: Array,
    statistics: Array,
) -> None:
    oldest = upcoming = _ZERO
    flows, distinct, shares = statistics[FLOWS], statistics[DISTINCT], statistics[FLAGGED_SHARE]
    flagged_distinct, flagged = statistics[FLAGGED_DISTINCT], statistics[FLAGGED_FLOWS]
    first = len(clock) - len(flows)
    own_groups = groups[first:]
    for row, now in enumerate(clock[first:]):
        while upcoming < len(clock) and clock[upcoming] <= now:
            group, value = group_counts[groups[upcoming]], value_counts[values[upcoming]]
            _count(group, value, flags[upcoming], 1)
            upcoming += _ONE
        while clock[oldest] <= now - span:
            _count(group_counts[groups[oldest]], value_counts[values[oldest]], flags[oldest], -1)
            oldest += _ONE
        group, at = group_counts[own_groups[np.uint64(row)]], np.uint64(row)
        flows[at], distinct[at], flagged[at] = group.flows, group.distinct, group.flagged
        shares[at] = group.flagged / group.known if group.known else np.nan
        flagged_distinct[at] = group.flagged_distinct if group.known else np.nan
