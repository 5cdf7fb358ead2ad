"""Check the floods that only the load on a victim reveals, and the busy moments that are none."""

import numpy as np
import pytest

import nadscan
from nadscan.core.flow import NO_PORT, State
from nadscan.core.protocols import TCP, UDP
from nadscan.inputs.timeline import Timeline
from nadscan.pipeline.batch import find_incidents
from tests.detectors.traffic import (
    ATTACKER,
    DATAGRAMS,
    DESKTOP,
    HOME,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    inbound_only,
    incidents_in,
    log_text,
    logged,
    named,
    scattered,
    spread,
    varied,
    visitors,
)
from tests.helpers import make_flows, saved, small_partitions
from tests.replay import Replay, alert_fields, cut

USUAL = visitors(1500)
FLOOD, REFLECTION = f"flood {VICTIM}", f"reflection {VICTIM}"
PAGE = exchange(300, 5000, 8, 0.05)
REPLY_ALONE = {"protocol": UDP, "state": State.SHR, "src_packets": 0, "dst_bytes": 90}
HELD = exchange(250, 0, 12, 150)


def streams(count, packets=3000, size=120, start_s=600, duration_s=100, **fields):
    """Make one-way UDP flows from many hosts, which all begin within seconds."""
    counts = {"src_packets": packets, "src_bytes": packets * size, "duration_s": duration_s}
    ports = {"dst_port": 20000 + np.arange(count)}
    return spread(
        count, start_s, 3, **{"src": scattered(count)} | DATAGRAMS | counts | ports | fields
    )


def syn_acks(count, reset):
    """The readers make the host that gets a SYN-ACK its flow's source."""
    state = State.RSTO if reset else State.OTH
    return spread(count, 600, 4, VICTIM, scattered(800), state=state, src_packets=int(reset))


def forged(count, copies, duration_s):
    counts = exchange(20 * copies, 900 * copies, copies, duration_s)
    return spread(count, 600, 30, protocol=UDP, dst_port=27015, **counts)


FROM_OUTSIDE = {
    "replies from an unlisted port": (streams(300, src_port=10001), REFLECTION),
    "small replies from a known port": (streams(300, size=60, src_port=3478), REFLECTION),
    "several kinds of reply": (streams(300, src_port=np.resize([3283, 5683], 300)), REFLECTION),
    "later fragments": (streams(300, size=1400, src_port=NO_PORT, dst_port=NO_PORT), REFLECTION),
    "replies at a name server": (streams(300, src_port=10001, dst_port=53), REFLECTION),
    "replies at .255": (
        streams(300, size=440, src_port=123, dst="192.0.2.255"),
        "reflection 192.0.2.255",
    ),
    "SYN-ACKs": (syn_acks(8000, reset=False), REFLECTION),
    "SYN-ACKs that are reset": (syn_acks(8000, reset=True), REFLECTION),
    "at a tunnel port": (streams(300, dst_port=4789), FLOOD),
    "by GRE": (streams(300, protocol=47, src_port=NO_PORT, dst_port=NO_PORT), FLOOD),
    "spread over a network": (streams(3000, 300, dst=hosts("192.0.2.0", 500)), f"flood {HOME}"),
    "spread, and heavy at each host": (
        streams(3000, 10**6, 1400, dst=hosts("192.0.2.0", 250), src_port=53),
        "reflection 192.0.2.0/24",
    ),
    "25 requests a second": (spread(3000, 600, 120, **PAGE), FLOOD),
    "requests from a botnet": (spread(12_000, 600, 60, scattered(300), **PAGE), FLOOD),
}
TWO_WAY = {
    "our reflector, in many flows": (forged(6000, 1, 0), f"reflection {ATTACKER}"),
    "our reflector, in one flow": (forged(1, 60_000, 200), f"reflection {ATTACKER}"),
    "requests for many pages": (
        spread(9000, 600, 45, **exchange(300, varied(9000, 5000), 8, 0.05)),
        FLOOD,
    ),
    "slowloris": (spread(400, 600, 20, **HELD), FLOOD),
}
LOOKALIKES = {
    "a download from a swarm": streams(
        50, varied(50, 5000), 1400, dst=DESKTOP, dst_port=51413, dst_packets=900, state=State.SF
    ),
    "own hosts that all send logs": streams(200, dst_port=514, src=hosts("192.0.3.1", 200)),
    "calls all day, seen one way": streams(300, 75_000, 160, 0, 1500, src_port=3478),
    "a rush of visitors": spread(12_000, 600, 60, scattered(4000), **PAGE),
    "a crawler": spread(
        3000, 600, 60, **exchange(varied(3000, 600), varied(3000, 20_000), 20, 0.2)
    ),
    "a proxy that is always busy": spread(45_000, 0, 1500, DESKTOP, dst_port=8080, **PAGE),
    "a job every two minutes": np.concatenate(
        [spread(600, start_s, 5, DESKTOP, **PAGE) for start_s in range(50, 1500, 120)]
    ),
    "chat clients that reconnect": spread(800, 600, 20, scattered(800), **HELD),
    "a proxy's WebSockets that reconnect": spread(
        300, 600, 20, DESKTOP, **exchange(900, 500, 26, 600)
    ),
    "a class that starts a video": spread(
        200,
        600,
        60,
        hosts("192.0.3.1", 200),
        scattered(200),
        protocol=UDP,
        dst_port=443,
        **exchange(123_457, 4e7, 30_000, 600),
    ),
    "a meeting": spread(
        150,
        600,
        60,
        scattered(150),
        protocol=UDP,
        dst_port=10000,
        **exchange(varied(150, 9e6), 9e6, 30_000, 600),
    ),
    "a resolver's busy moment": spread(
        16_000,
        600,
        20,
        VICTIM,
        scattered(1500),
        protocol=UDP,
        dst_port=53,
        **exchange(50, varied(16_000, 200), 1, 0.02),
    ),
    "a video download": spread(
        1, 600, 1, protocol=UDP, **exchange(40 * 9001, 10**8, 9001, 60) | {"dst_packets": 77_777}
    ),
}


@pytest.mark.parametrize("case", FROM_OUTSIDE | TWO_WAY)
def test_each_flood_is_one_incident_that_names_no_visitor(model, case):
    attack, expected = (FROM_OUTSIDE | TWO_WAY)[case]
    incidents = incidents_in(logged([USUAL, attack]), model)
    assert named(incidents) == [expected]
    assert 0.95 * len(attack) <= incidents[0].flows <= len(attack)
    assert incidents[0].reasons


@pytest.mark.parametrize("case", FROM_OUTSIDE)
def test_a_log_of_inbound_packets_is_enough(model, case):
    attack, expected = FROM_OUTSIDE[case]
    assert named(incidents_in(logged([USUAL, attack], inbound_only), model)) == [expected]


@pytest.mark.parametrize("view", [None, inbound_only])
@pytest.mark.parametrize("case", LOOKALIKES)
def test_busy_moments_are_no_flood(model, case, view):
    assert named(incidents_in(logged([USUAL, LOOKALIKES[case]], view), model)) == []


@pytest.mark.parametrize(
    ("attack", "expected"),
    [
        (
            [spread(3000, 0, 0.025, VICTIM, scattered(3000), dst_port=161, **REPLY_ALONE)],
            REFLECTION,
        ),
        ([spread(600, 0, 3, **PAGE)], FLOOD),
        ([spread(3000, 0, 1800, **HELD), spread(2000, 0, 1800, **IGNORED)], FLOOD),
    ],
    ids=["25 ms of reflection", "requests", "slowloris that keeps others out"],
)
def test_an_input_may_hold_nothing_but_the_attack(model, attack, expected):
    assert named(incidents_in(logged(attack), model)) == [expected]


def test_a_flood_stands_out_from_a_server_that_is_always_busy(model):
    busy = spread(45_000, 0, 1500, scattered(15_000), **PAGE)
    (incident,) = incidents_in(logged([busy, spread(20_000, 900, 60, **PAGE)]), model)
    assert (incident.flows, incident.activity.count("sources")) == (20_000, 1)
    assert any("times the usual" in reason.text for reason in incident.reasons)


def test_a_busy_server_is_no_surge_after_an_outage_or_stray_old_flows(model):
    busy = [spread(45_000, start_s, 1500, DESKTOP, **PAGE) for start_s in (0, 9000)]
    strays = spread(200, -300, 300, scattered(200), **exchange(700, varied(200, 9000), 20, 1))
    assert incidents_in(logged([strays, *busy]), model) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["several kinds of reply", "spread over a network", "25 requests a second", "slowloris"]
)
def test_chunks_and_live_rounds_give_the_same_flood(tmp_path, case):
    content = log_text(logged([USUAL, (FROM_OUTSIDE | TWO_WAY)[case][0]]))
    path = saved(tmp_path, content)
    report = nadscan.scan(path, home_net=HOME)
    with small_partitions(200):
        assert nadscan.scan(path, home_net=HOME).render("json") == report.render("json")
    replay = Replay(home_net=HOME).write_all(cut(content, 25))
    assert replay.final_alerts == alert_fields(report.incidents) != []


def test_a_load_that_builds_up_over_many_brief_chunks_is_found(tmp_path):
    path = saved(tmp_path, log_text(logged([USUAL, spread(400, 600, 100, **HELD)])))
    whole = nadscan.scan(path, home_net=HOME)
    with small_partitions(16):
        assert nadscan.scan(path, home_net=HOME).render("json") == whole.render("json")
    assert [one.class_name for one in whole.incidents] == ["flood"]


@pytest.mark.parametrize(
    ("port", "size", "expected"),
    [
        (123, 440, [REFLECTION]),
        (1900, 320, [REFLECTION]),
        (123, 48, []),
        (53, 440, []),
        (161, 440, []),
    ],
)
def test_a_few_dozen_reflectors_are_told_by_replies_that_are_large_for_their_service(
    model, port, size, expected
):
    replies = streams(45, packets=150, size=size, duration_s=3, src_port=port)
    assert named(incidents_in(logged([USUAL, replies], inbound_only), model)) == expected


@pytest.mark.parametrize("port", [0, 1234, 40000])
@pytest.mark.parametrize(("protocol", "size"), [(TCP, 0), (UDP, 20)])
def test_a_forged_flood_that_keeps_one_source_port_is_no_reflection(model, protocol, size, port):
    sources = [
        ".".join(map(str, one)) for one in np.random.default_rng(0).integers(11, 99, (3000, 4))
    ]
    sent = {"protocol": protocol, "src_port": port, "src_bytes": size}
    flows = make_flows(np.arange(3000) / 2000, sources, state=State.S0, dst_packets=0, **sent)
    (incident,) = find_incidents(Timeline.of(flows), model).incidents
    assert (incident.class_name, incident.flows) == ("flood", 3000)
