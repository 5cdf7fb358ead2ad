"""Check slow and shared attacks, and the routine traffic that looks like them."""

import numpy as np
import pytest

import nadscan
from nadscan.core.flow import State, concat_flows
from nadscan.core.protocols import ICMP, UDP
from nadscan.detectors import summaries
from nadscan.inputs.timeline import sort_flows
from nadscan.pipeline.live import window
from tests.detectors.traffic import (
    ATTACKER,
    DATAGRAMS,
    DESKTOP,
    HOME,
    IGNORED,
    VICTIM,
    blocked_only,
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
from tests.helpers import saved, small_partitions
from tests.replay import Replay, alert_fields, cut

HOUR, DAY = 3600, 86_400
USUAL = visitors(HOUR)
SERVERS = hosts("192.0.2.1", 240)
PORTS = np.random.default_rng(0).permutation(1000) + 1
SCAN, SWEEP = f"port-scan {ATTACKER}", f"host-sweep {ATTACKER}"
GUESSING = f"password-guessing {ATTACKER}"
REFUSED_SSH = exchange(1300, 1900, 14, 3.1)
EMPTY = exchange(0, 0, 3, 0.01)
TIMESTAMP = {"protocol": ICMP, "state": State.OTH, "src_port": 13, "dst_port": 14, "dst_packets": 0}


def polls(targets, period_s, rounds, src=DESKTOP, start_s=0, **fields):
    count = len(targets) * rounds
    return spread(count, start_s, period_s * rounds, src, targets, jitter=False, **fields)


SCANS = {
    "16 ports from one port, inside": (
        spread(16, 0, 60, DESKTOP, src_port=59576, dst_port=PORTS[:16]),
        f"port-scan {DESKTOP}",
    ),
    "a port every ten minutes": (spread(150, 0, DAY, dst_port=PORTS[:150]), SCAN),
    "18 ports in a day": (spread(18, 0, DAY, dst_port=PORTS[:18]), SCAN),
    "a new host and port each time": (spread(60, 0, DAY, dst=SERVERS, dst_port=PORTS[:60]), SCAN),
    "a host every ten minutes": (spread(150, 0, DAY, dst=SERVERS, dst_port=23, **IGNORED), SWEEP),
    "a sweep that pauses overnight": (
        concat_flows(
            [spread(80, n * 17 * HOUR, 600, dst=SERVERS[80 * n :], **IGNORED) for n in range(3)]
        ),
        SWEEP,
    ),
    "a scan that many hosts share": (
        spread(600, 0, HOUR, scattered(120), dst_port=PORTS[:600]),
        "port-scan many",
    ),
    "a scan that a few hosts share": (
        spread(1000, 0, 600, scattered(20), dst_port=PORTS),
        "port-scan many",
    ),
    "a scan that one subnet shares": (
        spread(1000, 0, 600, hosts("203.0.113.1", 12), dst_port=PORTS + 2000),
        "port-scan 203.0.113.0/28",
    ),
    "a scan from port 53": (
        spread(200, 0, 20, src_port=53, dst_port=7 * PORTS[:200], **IGNORED),
        SCAN,
    ),
    "a sweep that one subnet shares": (
        spread(240, 0, 5 * HOUR, hosts("203.0.113.1", 60), SERVERS, dst_port=445, **IGNORED),
        "host-sweep 203.0.113.0/26",
    ),
}
OTHER_ATTACKS = {
    "timestamp requests": (spread(100, 0, DAY, dst=SERVERS, **TIMESTAMP), SWEEP),
    "a try every 30 s": (spread(400, 0, 12_000, dst_port=22, **REFUSED_SSH), GUESSING),
    "a try every five minutes": (spread(40, 0, 12_000, dst_port=22, **REFUSED_SSH), GUESSING),
    "a try every 87 s exactly": (
        spread(20, 0, 20 * 87, jitter=False, dst_port=22, **REFUSED_SSH),
        GUESSING,
    ),
    "SSH on another port": (spread(100, 0, HOUR, dst_port=50022, **REFUSED_SSH), GUESSING),
    "SSH without a pause": (
        spread(300, 0, HOUR, dst_port=22, **exchange(3500, 3100, 15, 0)),
        GUESSING,
    ),
    "SIP": (
        spread(300, 0, 5 * HOUR, protocol=UDP, dst_port=5060, **exchange(1200, 1000, 2, 0.2)),
        GUESSING,
    ),
    "SIP from one port": (
        spread(
            1,
            0,
            1,
            protocol=UDP,
            src_port=5060,
            dst_port=5060,
            **exchange(450 * 9000, 500 * 9000, 9000, 200),
        ),
        GUESSING,
    ),
    "IMAP every 30 s": (
        spread(400, 0, 12_000, dst_port=993, **exchange(700, 5200, 12, 2.4)),
        GUESSING,
    ),
    "hundreds of guessers": (
        spread(600, 0, 5 * HOUR, scattered(300), dst_port=22, **REFUSED_SSH),
        "password-guessing many",
    ),
    **{
        f"spraying at port {port}": (
            spread(60, 0, DAY, dst=SERVERS[:40], dst_port=port, **login),
            GUESSING,
        )
        for port, login in {
            22: REFUSED_SSH,
            445: exchange(600, 500, 7, 0.1),
            3389: exchange(1200, 1600, 9, 1),
            5900: exchange(29, 60, 7, 1),
        }.items()
    },
    "regular rounds of spraying from inside": (
        polls(SERVERS[:40], 1800, 5, dst_port=445, **exchange(600, 500, 7, 0.1)),
        f"password-guessing {DESKTOP}",
    ),
}
ROUTINE = {
    "a server's strays to old connections": [
        spread(60, 0, 7 * DAY, src_port=9999, dst_port=1100 + 97 * np.arange(60), state=State.RSTR)
    ],
    "checks of ports, some closed": [
        polls(
            SERVERS[:8], 15, 20, start_s=n / 20, dst_port=30_000 + 7 * n, **EMPTY if n % 4 else {}
        )
        for n in range(24)
    ],
    "polls of hosts, half of them off": [
        polls(SERVERS[:100:2], 60, 30, protocol=UDP, dst_port=161, **exchange(80, 300, 1, 0.01)),
        polls(SERVERS[1:100:2], 60, 30, dst_port=161, **DATAGRAMS | {"src_bytes": 80}),
    ],
    "several checks by SSH": [
        polls(SERVERS[:12], 300, 12, start_s=start_s, dst_port=22, **exchange(1850, size, 15, 0.3))
        for start_s, size in ((0, 2400), (17, 2408), (70, 2400), (190, 2300))
    ],
    "a job from outside": [polls([VICTIM], 300, 40, ATTACKER, dst_port=22, **REFUSED_SSH)],
    "a list of relays": [spread(250, 0, 10, DESKTOP, scattered(250), dst_port=22067, **EMPTY)],
    "peers of a file sharer": [
        spread(300, 0, HOUR, DESKTOP, scattered(300), dst_port=4001, **IGNORED),
        spread(200, 0, HOUR, DESKTOP, scattered(200), dst_port=4001, **exchange(900, 5000, 20, 9)),
    ],
    "a pool whose database restarts": [
        *(
            spread(20, at, 1, DESKTOP, dst_port=5432, **exchange(10**6, 10**7, 9000, 590))
            for at in (0, 630)
        ),
        spread(300, 600, 25, DESKTOP, dst_port=5432, **exchange(90, 110, 5, 0.01)),
    ],
    "a phone": [
        polls(
            [VICTIM],
            120,
            300,
            ATTACKER,
            protocol=UDP,
            src_port=5060,
            dst_port=5060,
            **exchange(1200, 1000, 2, 0.2),
        )
    ],
    "mail from many servers": [
        spread(
            600,
            0,
            5 * HOUR,
            scattered(300),
            dst_port=25,
            **exchange(varied(600, 20_000), 600, 20, 2),
        )
    ],
    "a script that logs in every minute": [
        polls([VICTIM], 60, 300, ATTACKER, dst_port=22, **exchange(3700, 3600, 21, 0.6))
    ],
    "a partner that polls by SFTP": [
        polls([VICTIM], 300, 100, ATTACKER, dst_port=22, **REFUSED_SSH)
    ],
    "mail that is rejected": [
        spread(600, 0, 5 * HOUR, scattered(300), dst_port=25, **exchange(600, 4000, 12, 2))
    ],
    "a pool's idle connections": [
        spread(70, 0, 2, DESKTOP, dst_port=3306, **exchange(300, 400, 12, 1740))
    ],
    "keep-alives to dead clients": [
        spread(
            2500,
            0,
            2 * HOUR,
            VICTIM,
            DESKTOP,
            src_port=102,
            dst_port=1100 + np.arange(2500),
            state=State.RSTOS0,
            src_packets=4,
            dst_packets=0,
        )
    ],
    "backscatter": [spread(500, 0, DAY, SERVERS, ATTACKER, state=State.OTH, src_packets=0)],
    "the Internet's background": [
        spread(3000, 0, DAY, scattered(1500), dst_port=np.resize(PORTS[:30], 3000))
    ],
}


@pytest.mark.parametrize("view", [None, inbound_only, blocked_only])
@pytest.mark.parametrize("case", SCANS)
def test_each_slow_or_shared_scan_is_one_incident_in_any_log(model, case, view):
    attack, expected = SCANS[case]
    incidents = incidents_in(logged([USUAL, attack], view), model)
    assert named(incidents) == [expected]
    assert incidents[0].flows >= 0.95 * len(attack)


@pytest.mark.parametrize("case", OTHER_ATTACKS)
def test_each_slow_or_shared_attack_is_one_incident(model, case):
    attack, expected = OTHER_ATTACKS[case]
    incidents = incidents_in(logged([USUAL, attack]), model)
    assert named(incidents) == [expected]
    assert incidents[0].flows >= 0.95 * len(attack)
    assert incidents[0].reasons


@pytest.mark.parametrize("case", ROUTINE)
def test_routine_traffic_is_left_alone(model, case):
    assert named(incidents_in(logged([USUAL, *ROUTINE[case]]), model)) == []


@pytest.mark.parametrize("span_s", [1.5, HOUR])
def test_a_scan_from_port_80_is_whole_and_no_flood(model, span_s):
    """As in a capture, the probes to high ports are read as replies from a web server."""
    low = spread(150, 0, span_s, src_port=80, dst_port=PORTS[:150], state=State.RSTRH)
    high = spread(850, 0, span_s, VICTIM, ATTACKER, state=State.OTH)
    (incident,) = incidents_in(sort_flows(concat_flows([USUAL, low, high])), model)
    assert named([incident]) == [SCAN]
    assert incident.evidence.startswith("1,000 TCP ports in ")
    assert incident.evidence.endswith("all refused")


def test_two_scanners_of_one_host_do_not_share_a_scan(model):
    other = "198.51.100.7"
    scans = (
        spread(500, 0, 60, dst_port=PORTS[:500]),
        spread(500, 90, 60, other, dst_port=PORTS[500:]),
    )
    background = spread(30, 0, HOUR, scattered(30), dst_port=PORTS[:30])
    assert named(incidents_in(logged([*scans, background]), model)) == [SCAN, f"port-scan {other}"]


def test_partitions_and_live_rounds_give_the_same_incidents(tmp_path):
    cases = SCANS["a port every ten minutes"], OTHER_ATTACKS["hundreds of guessers"]
    content = log_text(logged([USUAL, *(attack for attack, _ in cases), *ROUTINE["a phone"]]))
    path = saved(tmp_path, content)
    report = nadscan.scan(path, home_net=HOME)
    with small_partitions(100):
        assert nadscan.scan(path, home_net=HOME).render("json") == report.render("json")
    replay = Replay(home_net=HOME).write_all(cut(content, 40))
    assert replay.final_alerts == alert_fields(report.incidents)
    assert len(report.incidents) == 2


def test_a_live_scan_that_is_short_of_memory_still_finds_a_slow_scan(monkeypatch):
    monkeypatch.setattr(window, "MAX_HISTORY", 100)
    monkeypatch.setattr(summaries, "MAX_KEPT", 1000)
    noise = spread(10_000, 0, 5 * HOUR, scattered(10_000), SERVERS, dst_port=23, **IGNORED)
    flows = logged([noise, spread(40, 0, 5 * HOUR, dst_port=PORTS[:40])])
    replay = Replay(home_net=HOME).write_all(cut(log_text(flows), 60))
    assert [alert[2][:26] for alert in replay.final_alerts] == [f"port-scan from {ATTACKER}"]
