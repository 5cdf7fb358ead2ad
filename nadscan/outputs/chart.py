"""Count flows over time, in as many columns as the terminal or the HTML report has room for."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import SECOND_US, Array
from nadscan.pipeline.totals import Histogram

ROUND_STEPS_S = (
    *(count * unit_s for unit_s in (1, 60) for count in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(86_400 << doublings for doublings in range(23)),
)
_OUTLIER_SHARE = 0.01


@dataclass(frozen=True)
class Chart:
    first_us: int
    step_s: int
    counts: Array  # The number of flows that began in each column.
    left_out: int  # The number of outlying flows, which would squeeze the rest into one column.

    @property
    def end_us(self) -> int:
        return self.first_us + len(self.counts) * self.step_s * SECOND_US

    def position(self, time_us: int) -> float:
        """Return the distance from the left edge in columns, clipped to the chart."""
        column = (time_us - self.first_us) / SECOND_US / self.step_s
        return float(np.clip(column, 0, len(self.counts)))

    @property
    def step(self) -> str:
        units = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))
        return next(f"{self.step_s // s:,} {unit}" for unit, s in units if self.step_s >= s)


def build_chart(starts: Histogram, max_columns: int) -> Chart:
    """The histogram must not be empty."""
    min_step_s, times_s, counts = starts
    total = int(counts.sum())
    shares = [_OUTLIER_SHARE * total, (1 - _OUTLIER_SHARE) * total]
    early_s, late_s = times_s[np.cumsum(counts).searchsorted(shares)]
    margin_s = max(10 * (late_s - early_s), 86_400)
    is_near = (early_s - margin_s <= times_s) & (times_s <= late_s + margin_s)
    times_s, counts = times_s[is_near], counts[is_near]
    steps_s = (step_s for step_s in ROUND_STEPS_S if step_s % min_step_s == 0)
    step_s = next(s for s in steps_s if times_s[-1] // s - times_s[0] // s < max_columns)
    first = int(times_s[0] // step_s)
    columns = np.bincount(times_s // step_s - first, counts).astype(np.int64)
    return Chart(first * step_s * SECOND_US, step_s, columns, total - int(counts.sum()))
