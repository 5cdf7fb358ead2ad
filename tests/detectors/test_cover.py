"""Check that a little ordinary traffic hides no attack, and that its lookalikes stay silent."""

import numpy as np
import pytest

from nadscan.core.flow import NO_PORT
from nadscan.core.protocols import ICMP, UDP
from tests.detectors.test_ranges import GUESSING, HOUR, REFUSALS, REMOTE, found
from tests.detectors.traffic import ATTACKER, DESKTOP, IGNORED, exchange, hosts, spread

LAN, OWN_GUESSING = hosts("192.0.2.1", 250), f"password-guessing {DESKTOP}"
SESSION = exchange(30_000, 90_000, 200, 100)
ECHO = {"protocol": ICMP, "src_port": 8, "dst_port": 0}


def guesses(count, span_s, port, src=ATTACKER, start_s=0, **fields):
    return spread(count, start_s, span_s, src, dst_port=port, **REFUSALS[port] | fields)


@pytest.mark.parametrize("port", REFUSALS)
@pytest.mark.parametrize("at_s", [60, 100, 200])
def test_a_guesser_that_gets_in_and_goes_on(model, port, at_s):
    session = spread(1, at_s, 1, dst_port=port, **SESSION)
    assert found(model, guesses(90, 300, port), session) == [GUESSING]


def test_a_desktop_that_guesses_between_its_days_sessions(model):
    sessions = spread(6, 0, 8 * HOUR, DESKTOP, dst_port=445, **SESSION)
    tickets = spread(250, 0, 8 * HOUR, DESKTOP, dst_port=88, **exchange(1500, 1600, 6, 0.01))
    tries = guesses(500, 300, 445, DESKTOP, start_s=5 * HOUR)
    assert found(model, sessions, tickets, tries) == [OWN_GUESSING]


@pytest.mark.parametrize("port", REFUSALS)
@pytest.mark.parametrize(("count", "span_s"), [(400, 600), (20_000, 3000)])
@pytest.mark.parametrize("src", [ATTACKER, DESKTOP])
def test_a_guesser_that_leaves_ping_running(model, port, count, span_s, src):
    pings = spread(1, 0, 1, src, **ECHO, **exchange(3000 * 56, 3000 * 56, 3000, 3000))
    assert found(model, guesses(count, span_s, port, src), pings) == [f"password-guessing {src}"]


@pytest.mark.parametrize("port", REFUSALS)
@pytest.mark.parametrize("count", [2, 4, 8])
def test_an_own_host_that_guesses_at_a_few_servers(model, port, count):
    tries = guesses(300 * count, 900, port, DESKTOP, dst=LAN[20 : 20 + count])
    assert found(model, tries) == [OWN_GUESSING]


@pytest.mark.parametrize(
    ("down", "tries", "is_guesser"),
    [(1, 100, False), (8, 100, False), (8, 3, True), (40, 100, True)],
)
def test_only_a_monitor_keeps_trying_a_few_hosts_that_are_down(model, down, tries, is_guesser):
    logins = guesses(600, 500, 22, DESKTOP, dst=LAN[20:26])
    failures = spread(down * tries, 0, 500, DESKTOP, LAN[30 : 30 + down], dst_port=22, **IGNORED)
    assert (OWN_GUESSING in found(model, logins, failures)) == is_guesser


@pytest.mark.parametrize("count", [20, 40, 250])
def test_one_quick_command_on_each_server_is_no_spraying(model, count):
    commands = exchange(3000, 3500, 16, 0.6) | {"dst_port": 22}
    assert found(model, spread(count, 0, count, DESKTOP, LAN[:count], **commands)) == []


def test_idle_connections_to_file_servers_are_no_spraying(model):
    idle = exchange(1400, 1200, 9, 12) | {"dst_port": 445}
    assert found(model, spread(400, 0, 8 * HOUR, DESKTOP, LAN[20:35], **idle)) == []


@pytest.mark.parametrize("answering", [60, 150, 250])
@pytest.mark.parametrize("src", [ATTACKER, DESKTOP])
def test_a_ping_sweep_in_a_log_without_icmp_types(model, answering, src):
    pings = {"protocol": ICMP, "src_port": NO_PORT, "dst_port": NO_PORT} | exchange(56, 56, 1, 0)
    sweep = spread(250, 0, 200, src, LAN, **pings)
    sweep["dst_packets"][answering:] = sweep["dst_bytes"][answering:] = 0
    assert found(model, sweep) == [f"host-sweep {src}"]


@pytest.mark.parametrize("rounds", [4, 6, 10])
@pytest.mark.parametrize("period_s", [900, 20 * HOUR])
def test_an_own_host_that_sweeps_again_and_again_in_vain(model, rounds, period_s):
    sweeps = [
        spread(250, period_s * n, 20, DESKTOP, LAN, dst_port=445, **IGNORED) for n in range(rounds)
    ]
    assert found(model, *sweeps) == [f"host-sweep {DESKTOP}"]


@pytest.mark.parametrize("answering", [30, 60, 100])
@pytest.mark.parametrize(("src", "port"), [(DESKTOP, 445), (ATTACKER, 443)])
def test_a_sweep_that_talks_to_every_host_that_it_finds(model, answering, src, port):
    targets, talk = np.random.default_rng(0).permutation(LAN), exchange(2500, 2400, 12, 0.3)
    parts = [
        spread(len(own), 0, 60, src, list(own), dst_port=port, **way)
        for own, way in ((targets[:answering], talk), (targets[answering:], IGNORED))
    ]
    assert found(model, *parts) == [f"host-sweep {src}"]


@pytest.mark.parametrize("later_s", [HOUR, 20 * HOUR])
@pytest.mark.parametrize(
    ("expected", "src", "dst", "fields", "count", "size"),
    [
        ("icmp-tunnel", DESKTOP, REMOTE, ECHO, 200, 500.5),
        ("password-guessing", ATTACKER, LAN[9], {"protocol": UDP, "dst_port": 5060}, 3000, 450),
    ],
)
def test_one_more_packet_long_after_a_burst(
    model, later_s, expected, src, dst, fields, count, size
):
    burst = spread(1, 0, 1, src, dst, **fields, **exchange(count * size, count * size, count, 90))
    last = spread(1, later_s, 1, src, dst, **fields, **exchange(300, 300, 1, 0.01))
    assert found(model, burst, last) == [f"{expected} {src}"]


def test_an_own_host_that_holds_a_strangers_web_server(model):
    held = spread(500, 1500, 10, DESKTOP, REMOTE, **exchange(300, 200, 12, 200))
    assert found(model, held) == [f"flood {REMOTE}"]
