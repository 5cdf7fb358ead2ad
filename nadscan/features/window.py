"""The sliding window behind every counter of every schema.

A flow's window holds the flows of its group whose clock is later than its own minus the span, and
not later than its own. It includes the flow itself and all that share its clock, so the order
among those does not matter. With row numbers as the clock, it is "the last N flows".
"""

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel

# The columns that `slide` fills.
FLOWS = 0  # Flows in the window.
DISTINCT = 1  # Distinct values among them.
MARKED_SHARE = 2  # Marked flows, as a share of those whose mark is known. NaN if there are none.
MARKED_DISTINCT = 3  # Distinct values among the marked flows. NaN if no mark is known.
MARKED_FLOWS = 4

# The marks.
YES, NO, UNKNOWN = 1, 0, -1

_GROUP = np.dtype(
    [(name, "i4") for name in ("flows", "distinct", "known", "marked", "marked_distinct")]
)
_ZERO, _ONE = np.uint64(0), np.uint64(1)  # An unsigned index needs no test for being negative.
_VALUE = np.dtype([("flows", "i4"), ("marked", "i4")])


def slide(
    clock: Array, span: int, groups: Array, values: Array, marks: Array, *, first: int = 0
) -> Array:
    """The five statistics of each flow's window, from the `first` on, as a (5, flows) array.

    `clock` must be sorted. `groups` and `values` come from `group_ids`, and no value's
    number may occur in two groups.
    """
    statistics = np.empty((5, len(clock) - first), np.float32)
    if 0 < first < len(clock):
        oldest = clock.searchsorted(clock[first] - span, "right")
        clock, groups, values, marks = (one[oldest:] for one in (clock, groups, values, marks))
    group_counts = np.zeros(groups.max(initial=0) + 1, _GROUP)
    value_counts = np.zeros(values.max(initial=0) + 1, _VALUE)
    groups, values = (one.astype(np.int32, copy=False).view(np.uint32) for one in (groups, values))
    _slide(clock, span, groups, values, marks, group_counts, value_counts, statistics)
    return statistics


@inlined
def _count(group: Array, value: Array, mark: int, step: int) -> None:
    """Add a flow (a step of 1) or take it away (-1)."""
    # There is no branch, as the processor could not foresee the marks.
    marked_step = step * (mark == YES)
    flows, marked = value["flows"], value["marked"]
    value["flows"], value["marked"] = flows + step, marked + marked_step
    group["flows"] += step
    group["distinct"] += np.int32(flows + step > 0) - np.int32(flows > 0)
    group["known"] += step * (mark != UNKNOWN)
    group["marked"] += marked_step
    group["marked_distinct"] += np.int32(marked + marked_step > 0) - np.int32(marked > 0)


@kernel
def _slide(
    clock: Array,
    span: int,
    groups: Array,
    values: Array,
    marks: Array,
    group_counts: Array,
    value_counts: Array,
    statistics: Array,
) -> None:
    oldest = upcoming = _ZERO
    flows, distinct, shares = statistics[FLOWS], statistics[DISTINCT], statistics[MARKED_SHARE]
    marked_distinct, marked = statistics[MARKED_DISTINCT], statistics[MARKED_FLOWS]
    first = len(clock) - len(flows)
    own_groups = groups[first:]
    for row, now in enumerate(clock[first:]):
        while upcoming < len(clock) and clock[upcoming] <= now:
            group, value = group_counts[groups[upcoming]], value_counts[values[upcoming]]
            _count(group, value, marks[upcoming], 1)
            upcoming += _ONE
        while clock[oldest] <= now - span:
            _count(group_counts[groups[oldest]], value_counts[values[oldest]], marks[oldest], -1)
            oldest += _ONE
        group, at = group_counts[own_groups[np.uint64(row)]], np.uint64(row)
        flows[at], distinct[at], marked[at] = group.flows, group.distinct, group.marked
        shares[at] = group.marked / group.known if group.known else np.nan
        marked_distinct[at] = group.marked_distinct if group.known else np.nan
