import numpy as np
import pytest

from nadscan.core.flow import COUNT_COLUMNS, State
from nadscan.core.protocols import ICMP, TCP, UDP
from nadscan.core.table import concat_tables
from nadscan.features import behaviour
from nadscan.features.descriptions import describe_feature
from nadscan.features.predicates import unanswered
from nadscan.features.schemas import SCHEMAS
from nadscan.features.window import NO, UNKNOWN, YES
from nadscan.inputs.timeline import Timeline
from tests.helpers import EXAMPLE_CSV, cells, make_flows, read, small_partitions

_ = np.nan


def last_features(flows):
    return {name: column[-1].item() for name, column in behaviour.compute(flows).columns.items()}


def test_a_slow_port_scan_shows_in_the_long_windows():
    features = last_features(make_flows(np.arange(100) * 60, dst_port=np.arange(100) + 1))
    spans = [features[f"ports_{span}s_distinct"] for span in (2, 60, 900, 3600)]
    assert spans == [1, 1, 15, 60]
    assert (features["ports_3600s_share"], features["hosts_3600s_distinct"]) == (1, 1)


def test_a_sweep_is_counted_by_host_and_by_subnet():
    targets = [f"{subnet}.{host}" for subnet in ("192.0.2", "203.0.113") for host in range(1, 21)]
    features = last_features(make_flows(np.arange(40), dst=targets))
    assert (features["hosts_60s_distinct"], features["neighbours_60s_distinct"]) == (40, 20)


def test_repeats_and_unsolicited_replies_are_counted():
    again = last_features(make_flows(np.arange(30), src_port=40000 + np.arange(30), dst_port=22))
    assert (again["repeats_60s_flows"], again["ports_60s_distinct"]) == (30, 1)
    reflectors = [f"203.0.113.{host}" for host in range(1, 31)]
    replies = last_features(make_flows(np.arange(30), dst=reflectors, src_packets=0, protocol=UDP))
    assert (replies["unasked_60s_marked"], replies["unasked_60s_share"]) == (30, 1)


def test_short_logins_are_counted_and_compared():
    sizes = {"src_packets": 14, "dst_packets": 14, "src_bytes": 1300, "state": State.SF}
    replies = [1900] * 6 + [90_000] * 2 + [5000, 1900]
    features = last_features(make_flows(np.arange(10), dst_port=22, dst_bytes=replies, **sizes))
    assert (features["logins_60s_count"], features["alike_900s_flows"]) == (8, 7)
    assert last_features(make_flows(np.arange(10), dst_port=22))["logins_60s_count"] == 0


@pytest.mark.parametrize(
    ("ports", "counts", "forward", "reflectors"),
    [
        pytest.param((40000, 53), (0, 1, 0, 1400), False, 30, id="only the replies"),
        pytest.param((40000, 53), (1, 1, 40, 1400), False, 30, id="with the forged requests"),
        pytest.param((123, 80), (1, 0, 468, 0), True, 30, id="replies to a server's port"),
        pytest.param((40000, 53), (1, 1, 40, 120), False, 0, id="ordinary answers"),
        pytest.param((40000, 443), (1, 9, 40, 9000), False, 0, id="a download"),
    ],
)
def test_reflectors_are_counted_whichever_side_the_flow_begins_at(
    ports, counts, forward, reflectors
):
    fields = dict(zip(("src_port", "dst_port", *COUNT_COLUMNS), ports + counts, strict=True))
    fields["src" if forward else "dst"] = [f"203.0.113.{host}" for host in range(1, 31)]
    features = last_features(make_flows(np.arange(30), protocol=UDP, **fields))
    assert features["echoes_60s_marked"] == reflectors


def test_every_feature_has_a_description():
    assert [
        name
        for name in (*behaviour.NAMES, behaviour.PORT)
        if "=" in describe_feature(name, {name: 1})
    ] == []


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"ports_900s_distinct": 1200}, "tried 1,200 ports of this host in 15 minutes"),
        ({"logins_60s_count": 1}, "1 short login in a minute"),
        (
            {"ports_60s_share": 1, "ports_60s_flows": 52},
            "all 52 flows to this host in a minute failed or carried no data",
        ),
        (
            {"alike_900s_per_flow": 0.999, "repeats_900s_flows": 1000},
            "99% of 1,000 flows in 15 minutes had the same size",
        ),
        (
            {"peers_60s_share": 0.5},
            "50% of the flows from this source in a minute failed or carried no data",
        ),
    ],
)
def test_a_counter_is_described_with_its_window_and_its_total(row, text):
    assert describe_feature(next(iter(row)), row) == text


def test_neither_addresses_nor_the_date_are_features():
    flows = read(EXAMPLE_CSV).flows
    moved = flows.copy()
    moved["start_us"] += 987_654_321_000_001
    for side in ("src", "dst"):
        moved[f"{side}_low"] ^= 0x05A50000
    assert cells(behaviour.compute(moved)) == cells(behaviour.compute(flows))


@pytest.mark.parametrize("time_scale", [1, 40, 4000])
def test_chunked_features_equal_unchunked_ones_at_any_flow_rate(time_scale):
    flows = read(EXAMPLE_CSV).flows
    flows["start_us"] = flows["start_us"] // 10**5 * time_scale * 10**5  # With many ties.
    with small_partitions(100):
        tables = [table for _, table in SCHEMAS["behaviour"].tables(Timeline.of(flows))]
    assert len(tables) > 10
    assert cells(concat_tables(tables)) == cells(behaviour.compute(flows))


def test_what_a_log_lacks_is_missing_and_not_zero():
    features = last_features(make_flows([0], state=0, **dict.fromkeys(COUNT_COLUMNS, np.nan)))
    names = ["unanswered", "is_failed_attempt", "dst_packets", "ports_2s_share", "hosts_2s_marked"]
    assert np.isnan([features[name] for name in names]).all()


@pytest.mark.parametrize(
    ("protocol", "state", "counts", "expected"),
    [
        pytest.param(TCP, State.REJ, (1, 1, 0, 0), YES, id="refused"),
        pytest.param(TCP, State.RSTO, (2, 1, 0, 0), YES, id="half-open"),
        pytest.param(TCP, State.S0, (6, 0, 360, 0), YES, id="retries, with headers counted"),
        pytest.param(TCP, State.UNKNOWN, (1, 1, 60, 54), YES, id="refused, with headers counted"),
        pytest.param(TCP, State.UNKNOWN, (6, 0, 360, 0), YES, id="retries, with no state"),
        pytest.param(TCP, State.UNKNOWN, (1, 6, 60, 360), YES, id="SYN-ACKs to a made-up source"),
        pytest.param(TCP, State.UNKNOWN, (_, _, 60, _), YES, id="nothing but a size"),
        pytest.param(TCP, State.SF, (6, 5, 80, 120), NO, id="a short exchange"),
        pytest.param(TCP, State.SF, (50, 30, 60000, 0), NO, id="an upload"),
        pytest.param(TCP, State.S0, (12, 0, 2000, 0), NO, id="a one-way tap"),
        pytest.param(TCP, State.SF, (_, _, _, _), NO, id="nothing but a state"),
        pytest.param(UDP, State.S0, (1, 0, 40, 0), YES, id="silence"),
        pytest.param(UDP, State.UNKNOWN, (1, _, 40, _), UNKNOWN, id="replies not logged"),
        pytest.param(UDP, State.SHR, (0, 1, 0, 90), UNKNOWN, id="only the reply seen"),
        pytest.param(ICMP, State.OTH, (1, 1, 0, 0), NO, id="an empty ping, answered"),
    ],
)
def test_unanswered_is_judged_from_the_state_and_counts(protocol, state, counts, expected):
    sizes = dict(zip(COUNT_COLUMNS, counts, strict=True))
    assert unanswered(make_flows([0], protocol=protocol, state=state, **sizes)) == [expected]


@pytest.mark.parametrize("group", ["224.0.0.251", "192.0.2.255", "ff02::1:ff00:1"])
def test_a_group_is_never_expected_to_answer(group):
    assert unanswered(make_flows([0], dst=group, protocol=UDP, dst_packets=0)) == [UNKNOWN]


def test_a_host_may_have_an_address_that_ends_in_255():
    assert unanswered(make_flows([0], dst="192.0.2.255", state=State.S0, dst_packets=0)) == [YES]
