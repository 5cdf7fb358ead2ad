"""Find the flows that come on a fixed period, as those of monitors and scheduled jobs do."""

from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows
from nadscan.detectors.entities.groups import Groups

_SAME_ROUND_S = 1.5  # A check may take several connections.
_MAX_CHECKS = 10  # Of one service, which take turns within the period.
_MAX_JITTER, _MIN_REGULAR_SHARE = 0.15, 0.8


class Schedule(NamedTuple):
    """Both columns are zero for the flows of an entity that keeps no period."""

    period_s: Array
    rounds: Array


def schedule_of(entity: Groups, flows: Flows) -> Schedule:
    """Find the fewest checks such that each flow comes a fixed time after that many before it."""
    times_s, found = flows["start_us"] / SECOND_US, Schedule(*np.zeros((2, len(flows))))
    for checks in range(_MAX_CHECKS, 0, -1):
        gaps_s = entity.diff(times_s, checks)
        later = entity.where(gaps_s > _SAME_ROUND_S)
        count = later.count()
        period_s = later.sum(gaps_s) / count.clip(1)
        is_on_time = np.abs(gaps_s - period_s) <= _MAX_JITTER * period_s / checks + 0.5
        fits = (later.share(is_on_time) >= _MIN_REGULAR_SHARE) & (count >= 3 * checks)
        found.period_s[fits], found.rounds[fits] = period_s[fits], count[fits] / checks + 1
    return found
