"""Count a scan's flows, by kind and over time. The totals of parts add up to those of the whole."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nadscan.core import facts
from nadscan.core.columns import by_column
from nadscan.core.flow import LAST_TIME_US, NO_TIME, SECOND_US, Array, Flows, State, ends_us
from nadscan.features.predicates import is_tunnel

_MAX_BINS = 4096
# Each divides the next, so that bins merge exactly. The last holds 10,000 years in 4,096 bins.
_STEPS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 21_600, *(86_400 << n for n in range(11)))


class Histogram(NamedTuple):
    """Of start times. It has only the bins that are not empty."""

    step_s: int
    times_s: Array
    counts: Array

    @classmethod
    def of(cls, times_us: Array) -> "Histogram":
        return cls._binned(_STEPS_S[0], *np.unique(times_us // SECOND_US, return_counts=True))

    def plus(self, other: "Histogram") -> "Histogram":
        both = np.append(self.times_s, other.times_s), np.append(self.counts, other.counts)
        return self._binned(max(self.step_s, other.step_s), *both)

    @classmethod
    def _binned(cls, min_step_s: int, times_s: Array, counts: Array) -> "Histogram":
        for step_s in _STEPS_S[_STEPS_S.index(min_step_s) :]:
            bins, indices = np.unique(times_s // step_s, return_inverse=True)
            if len(bins) <= _MAX_BINS:
                break
        return cls(step_s, bins * step_s, np.bincount(indices, counts).astype(np.int64))


@dataclass
class TrafficTotals:
    first_us: int = LAST_TIME_US
    last_start_us: int = NO_TIME
    end_us: int = NO_TIME
    facts: int = 0  # Those of any flow.
    counts: Counter[str] = field(default_factory=Counter)  # By the names in `of`.
    starts: Histogram = field(default_factory=lambda: Histogram.of(np.empty(0, np.int64)))

    @classmethod
    def of(cls, flows: Flows) -> "TrafficTotals":
        end_us = int(ends_us(flows).max(initial=NO_TIME))
        flows = by_column(flows).compress(~flows["is_continuation"])
        starts_us, is_logged = flows["start_us"], facts.is_from_name_log(flows)
        has_no_reply_size = np.isnan(flows["dst_bytes"]) & ~is_logged
        has_no_state = np.isnan(flows["dst_packets"]) & (flows["state"] == State.UNKNOWN)
        masks = {
            "tunnel_flows": is_tunnel(flows),
            "logged_names": is_logged,
            "flows_with_unknown_reply": has_no_reply_size & has_no_state,
            "flows_with_unknown_size": has_no_reply_size & np.isnan(flows["src_bytes"]),
        }
        counts = Counter(
            {"flows": len(flows)} | {name: int(own.sum()) for name, own in masks.items()}
        )
        span_us = int(starts_us.min(initial=LAST_TIME_US)), int(starts_us.max(initial=NO_TIME))
        shown = int(np.bitwise_or.reduce(flows["facts"]))
        return cls(*span_us, end_us, shown, +counts, Histogram.of(starts_us))

    def merge(self, other: "TrafficTotals") -> None:
        self.first_us = min(self.first_us, other.first_us)
        self.last_start_us = max(self.last_start_us, other.last_start_us)
        self.end_us = max(self.end_us, other.end_us)
        self.facts |= other.facts
        self.counts = self.counts + other.counts
        self.starts = self.starts.plus(other.starts)

    @property
    def flows(self) -> int:
        return self.counts["flows"]

    def mostly_lacks(self, what: str) -> bool:
        """Whether most flows show no "reply", or no "size"."""
        return 2 * self.counts[f"flows_with_unknown_{what}"] > self.flows
