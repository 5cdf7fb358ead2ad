"""Draw the terminal's timeline: a sparkline of traffic, above a line of incidents."""

import math

from nadscan.core.formatting import pluralise, to_datetime
from nadscan.outputs.chart import build_chart
from nadscan.pipeline.result import ScanResult

_HEIGHTS = " ▁▂▃▄▅▆▇█"
_MIN_COLUMNS, _MAX_COLUMNS = 5, 80


def sparkline_lines(result: ScanResult, width: int) -> list[str]:
    """Return the timeline's lines and then its legend, or nothing if the traffic is too brief."""
    if not result.traffic.flows:
        return []
    chart = build_chart(result.traffic.starts, min(max(width, _MIN_COLUMNS), _MAX_COLUMNS))
    if len(chart.counts) < _MIN_COLUMNS:
        return []
    peak, tallest = int(chart.counts.max()), len(_HEIGHTS) - 1
    lines = ["".join(_HEIGHTS[math.ceil(tallest * count / peak)] for count in chart.counts)]
    time_format = "%H:%M:%S" if chart.step_s < 300 else "%b %d %H:%M"
    began = to_datetime(chart.first_us).strftime(time_format)
    legend = f"flows per {chart.step} from {began}, at most {peak:,}"
    if result.incidents:
        letters = ["·"] * len(chart.counts)
        for incident in reversed(result.incidents):
            times_us = incident.activity.first_us, incident.activity.last_us
            first, last = (min(int(chart.position(t)), len(letters) - 1) for t in times_us)
            letters[first : last + 1] = incident.severity.name[0] * (last + 1 - first)
        lines.append("".join(letters))
        legend += "; worst severity by letter"
    if chart.left_out:
        legend += f"; not drawn: {pluralise(chart.left_out, 'flow')} far from the rest"
    return [*lines, legend]
