import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.flow import LAST_TIME_US
from nadscan.outputs.chart import build_chart
from nadscan.pipeline.totals import TrafficTotals
from tests.helpers import NOON, make_flows


def traffic_of(*batches):
    traffic = TrafficTotals()
    for times_s in batches:
        traffic.merge(TrafficTotals.of(make_flows(times_s)))
    return traffic.starts


@given(st.integers(0, 2**32), st.integers(1, LAST_TIME_US // 10**6 - NOON - 1), st.integers(5, 240))
def test_the_columns_count_the_flows_however_they_are_batched(seed, span_s, max_columns):
    times_s = np.random.default_rng(seed).integers(0, span_s, 6000)
    chart = build_chart(traffic_of(*np.array_split(times_s, 7)), max_columns)
    edges_s = chart.first_us // 10**6 - NOON + chart.step_s * np.arange(len(chart.counts) + 1)
    assert chart.counts.tolist() == np.histogram(times_s, edges_s)[0].tolist()
    assert chart.counts.tolist() == build_chart(traffic_of(times_s), max_columns).counts.tolist()
    assert (chart.counts.sum(), len(chart.counts) <= max_columns) == (6000, True)


def test_one_damaged_time_does_not_squeeze_the_rest():
    chart = build_chart(traffic_of([-NOON], range(600)), 60)
    assert (chart.step, chart.counts.tolist(), chart.left_out) == ("10 s", [10] * 60, 1)
