import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.flow import FLOW
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.pipeline.totals import TrafficTotals
from tests.helpers import NOON, field_bytes, make_flows, small_partitions

few = st.integers(0, 2)
rows = st.lists(st.tuples(few, st.sampled_from([0, 1, np.nan]), few, few), min_size=1, max_size=40)


def flows_of(rows):
    times, durations, ports, fragments = zip(*rows, strict=True)
    return make_flows(times, duration_s=durations, dst_port=ports, wrong_fragments=fragments)


@given(rows)
def test_sort_flows_matches_a_lexsort_of_every_column(rows):
    flows = flows_of(rows)
    order = np.lexsort([flows[name] for name in reversed(FLOW.names)])
    assert field_bytes(sort_flows(flows)) == field_bytes(flows.take(order))


@given(rows, st.integers(1, 9), few)
def test_chunks_keep_equal_starts_together_and_match_the_array(rows, size, second):
    flows, time_us = sort_flows(flows_of(rows)), (NOON + second) * 10**6
    with small_partitions(size):
        timeline = Timeline.of(flows)
    assert len({chunk.first_us for chunk in timeline.chunks}) == len(timeline.chunks)
    assert field_bytes(timeline.take(np.arange(0, len(flows), 2))) == field_bytes(flows[::2])
    assert field_bytes(timeline.since(time_us).read()) == field_bytes(
        flows[flows["start_us"] >= time_us]
    )


def test_the_traffic_of_chunks_adds_up_to_that_of_the_whole():
    flows, summed = make_flows(np.arange(20_000) ** 1.5), TrafficTotals()
    for part in np.split(flows, [10, 19_990]):
        summed.merge(TrafficTotals.of(part))
    np.testing.assert_equal(vars(summed), vars(TrafficTotals.of(flows)))
