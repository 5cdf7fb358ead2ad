"""The timeline for a terminal: a line of traffic, and under it a line of incidents."""

import math

from nadscan.core.formatting import pluralise, to_datetime
from nadscan.outputs.chart import build_chart
from nadscan.pipeline.result import ScanResult

_HEIGHTS = " ▁▂▃▄▅▆▇█"
_MIN_COLUMNS, _MAX_COLUMNS = 5, 80


def sparkline_lines(result: ScanResult, width: int) -> list[str]:
    """The last one is the legend. There are none where the traffic is too brief to draw."""
    if not result.traffic.flows:
        return []
    chart = build_chart(result.traffic, min(max(width, _MIN_COLUMNS), _MAX_COLUMNS))
    if len(chart.counts) < _MIN_COLUMNS:
        return []
    peak, tallest = int(chart.counts.max()), len(_HEIGHTS) - 1
    lines = ["".join(_HEIGHTS[math.ceil(tallest * count / peak)] for count in chart.counts)]
    began = to_datetime(chart.first_us).strftime(
        "%H:%M:%S" if chart.step_s < 300 else "%b %d %H:%M"
    )
    legend = f"flows per {chart.step} from {began}, at most {peak:,}"
    if result.incidents:
        marks = ["·"] * len(chart.counts)
        for one in reversed(result.incidents):
            times_us = one.activity.first_us, one.activity.last_us
            first, last = (min(int(chart.position(t)), len(marks) - 1) for t in times_us)
            marks[first : last + 1] = one.severity.name[0] * (last + 1 - first)
        lines.append("".join(marks))
        legend += "; worst severity by letter"
    if chart.left_out:
        legend += f"; not drawn: {pluralise(chart.left_out, 'flow')} far from the rest"
    return [*lines, legend]
