"""Sweep simulated attacks and lookalikes across their plausible ranges, not just at one point."""

import numpy as np
import pytest

from benchmarks.simulated_monitors import classes_found
from nadscan.core.flow import NO_PORT, State, concat_flows
from nadscan.core.protocols import UDP
from tests.detectors.traffic import (
    ATTACKER,
    DATAGRAMS,
    DESKTOP,
    IGNORED,
    VICTIM,
    blocked_only,
    exchange,
    hosts,
    inbound_only,
    incidents_in,
    logged,
    named,
    scattered,
    spread,
    varied,
    visitors,
)

HOUR = 3600
USUAL = visitors(HOUR)
GUESSING, REMOTE = f"password-guessing {ATTACKER}", "198.51.100.80"
REFUSALS = {
    22: exchange(1300, 1900, 14, 3.1),
    445: exchange(600, 500, 7, 0.1),
    3389: exchange(1200, 1600, 9, 1),
}
PAGE = exchange(300, 5000, 8, 0.05)


def found(model, *batches, view=None, usual=USUAL):
    return named(incidents_in(logged([usual, *batches], view), model))


def far_apart(count):
    """Return addresses all over the Internet, in no order."""
    numbers = np.random.default_rng(count).integers(11 << 24, 100 << 24, count)
    return [hosts(int(number), 1)[0] for number in numbers]


@pytest.mark.slow
def test_hardly_any_simulated_monitor_gives_an_incident(model):
    assert sum(bool(classes_found(seed, model)) for seed in range(5000, 5200)) <= 1


@pytest.mark.parametrize("port", REFUSALS)
@pytest.mark.parametrize("count", [8, 12, 20])
@pytest.mark.parametrize("bursts", [2, 6])
def test_spraying_in_short_bursts(model, port, count, bursts):
    servers, login = hosts("192.0.2.20", count, 3), REFUSALS[port]
    rounds = [
        spread(count, 1100 * n, 5, dst=servers, dst_port=port, **login) for n in range(bursts)
    ]
    assert found(model, *rounds) == [GUESSING]


@pytest.mark.parametrize("count", [10, 40])
@pytest.mark.parametrize("requests", [8, 60])
def test_spraying_by_sip(model, count, requests):
    tries = exchange(450 * requests, 500 * requests, requests, 20)
    ports = {"protocol": UDP, "src_port": 5070, "dst_port": 5060}
    spray = spread(count, 0, HOUR, dst=hosts("192.0.2.20", count, 5), **ports, **tries)
    assert found(model, spray) == [GUESSING]


@pytest.mark.parametrize("span_s", [1, 100])
def test_one_sip_request_to_each_host_is_a_sweep(model, span_s):
    options = exchange(400, 450, 1, 0.01) | {"protocol": UDP, "dst_port": 5060}
    sweep = spread(250, 0, span_s, dst=hosts("192.0.2.1", 250), **options)
    assert found(model, sweep) == [f"host-sweep {ATTACKER}"]


@pytest.mark.parametrize("port", [25, 587])
@pytest.mark.parametrize("gap_s", [3, 10, 45])
def test_steady_guessing_at_smtp_in_a_one_way_log(model, port, gap_s):
    sent = 70 + np.arange(200) % 9 * 4
    tries = spread(200, 0, 200 * gap_s, dst_port=port, **exchange(sent, 320, 8, 2.5))
    assert found(model, tries, view=inbound_only) == [GUESSING]


@pytest.mark.parametrize(
    ("port", "login"),
    [(143, exchange(45, 220, 7, 2.2)), (993, exchange(700, 5200, 12, 2.4))]
    + [(port, REFUSALS[22]) for port in (122, 222, 922)],
)
@pytest.mark.parametrize(("count", "gap_s"), [(60, 5), (60, 40), (200, 150)])
def test_guessing_at_imap_and_at_ssh_on_a_low_port(model, port, login, count, gap_s):
    assert found(model, spread(count, 0, count * gap_s, dst_port=port, **login)) == [GUESSING]


@pytest.mark.parametrize("count", [10, 12, 14, 19])
@pytest.mark.parametrize("span_s", [1, HOUR])
def test_a_sweep_of_a_small_network_in_a_firewalls_log(model, count, span_s):
    sweep = spread(count, 0, span_s, dst=hosts("192.0.2.33", count), dst_port=23, **IGNORED)
    assert found(model, sweep, view=blocked_only) == [f"host-sweep {ATTACKER}"]


@pytest.mark.parametrize(("rate", "span_s"), [(30, 200), (150, 60), (150, 400)])
@pytest.mark.parametrize("has_baseline", [False, True])
def test_an_own_devices_flood_of_web_requests(model, rate, span_s, has_baseline):
    flood = spread(rate * span_s, 1500, span_s, DESKTOP, REMOTE, **PAGE)
    assert found(model, flood, usual=USUAL[: len(USUAL) * has_baseline]) == [f"flood {REMOTE}"]


@pytest.mark.parametrize("span_s", [2.5, 4, 10])
@pytest.mark.parametrize("client", [DESKTOP, ATTACKER])
def test_a_clients_burst_of_requests_is_no_flood(model, span_s, client):
    assert found(model, spread(400, 1500, span_s, client, **PAGE)) == []


@pytest.mark.parametrize("view", [None, inbound_only])
@pytest.mark.parametrize("reflectors", [40, 300])
def test_reflection_in_fragments_amid_a_resolvers_traffic(model, view, reflectors):
    answers = exchange(50, varied(9000, 200), 1, 0.02) | {"protocol": UDP, "dst_port": 53}
    look_ups = spread(9000, 0, HOUR, VICTIM, scattered(900), **answers)
    stream = DATAGRAMS | {"src_packets": 2000, "src_bytes": 2000 * 1400, "duration_s": 60}
    firsts, rest = (
        spread(reflectors, 1500, 3, far_apart(reflectors), **stream, **ports)
        for ports in (
            {"src_port": 53, "dst_port": 40_000},
            {"src_port": NO_PORT, "dst_port": NO_PORT},
        )
    )
    assert found(model, look_ups, firsts, rest, view=view) == [f"reflection {VICTIM}"]


@pytest.mark.parametrize("span_s", [60, HOUR, 24 * HOUR])
@pytest.mark.parametrize(
    "fields",
    [
        {"dst_port": 23},
        {"dst_port": 443},
        {"dst_port": 37215},
        {"dst_port": 16464, "protocol": UDP},
    ],
)
def test_a_bot_that_tries_a_thousand_scattered_addresses(model, span_s, fields):
    bot = spread(1000, 0, span_s, DESKTOP, far_apart(1000), **IGNORED | fields)
    assert found(model, bot) == [f"host-sweep {DESKTOP}"]


@pytest.mark.parametrize("count", [40, 300, 700])
@pytest.mark.parametrize("outcome", [IGNORED, {"state": State.REJ}, exchange(30, 120, 5, 1)])
def test_a_host_that_tries_many_mail_servers_is_spam_within_minutes(model, count, outcome):
    tries = spread(count, 0, 180, DESKTOP, far_apart(count), dst_port=25, **outcome)
    assert found(model, tries) == [f"spam {DESKTOP}"]


@pytest.mark.parametrize("count", [50, 300])
def test_a_mail_clients_burst_at_its_provider_is_no_guessing(model, count):
    logins = spread(count, 0, 20, DESKTOP, REMOTE, dst_port=993, **exchange(550, 700, 12, 0.15))
    assert found(model, logins) == []


@pytest.mark.parametrize("rounds", [3, 8])
def test_an_own_host_that_scans_again_and_again_is_no_monitor(model, rounds):
    starts_s = np.random.default_rng(rounds).exponential(900, rounds).cumsum()
    scans = [spread(1000, at_s, 2, DESKTOP, dst_port=np.arange(1000) + 1) for at_s in starts_s]
    assert found(model, concat_flows(scans)) == [f"port-scan {DESKTOP}"]


@pytest.mark.parametrize("period_s", [60, 600])
def test_nor_is_one_that_scans_on_a_timer(model, period_s):
    scans = [spread(1000, period_s * n, 2, DESKTOP, dst_port=np.arange(1000) + 1) for n in range(6)]
    assert found(model, *scans) == [f"port-scan {DESKTOP}"]


@pytest.mark.parametrize(
    ("ports", "is_scan"), [(12, False), (16, False), (100, True), (1000, True)]
)
def test_only_a_real_scan_over_loopback_is_reported(model, ports, is_scan):
    tries = spread(ports, 0, 1, "127.0.0.1", "127.0.0.53", dst_port=np.arange(ports) + 53)
    assert found(model, tries) == ["port-scan 127.0.0.1"] * is_scan
