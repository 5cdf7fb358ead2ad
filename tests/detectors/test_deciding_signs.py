"""Show what the rarer signs are for: each case comes out wrong if its sign gives no points."""

import numpy as np
import pytest

from nadscan.core.flow import State
from nadscan.core.protocols import UDP
from nadscan.detectors.signs import scorers
from tests.detectors.test_compromise import ids
from tests.detectors.test_ranges import HOUR, PAGE, REFUSALS, REMOTE, far_apart, found
from tests.detectors.test_sampled import CROWD, SYN, found_in, samples
from tests.detectors.test_sampled import USUAL as USUAL_SAMPLES
from tests.detectors.traffic import (
    ATTACKER,
    DATAGRAMS,
    DESKTOP,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    named,
    scattered,
    spread,
    varied,
)

LAN, OWN, FLOOD = hosts("192.0.2.1", 250), hosts("192.0.3.1", 40), f"flood {VICTIM}"
NO_DATA = IGNORED | {"src_bytes": 0, "dst_bytes": 0}
KEPT = exchange(3000 * 300, 3000 * 900, 3000, 60)


def questions(count, span_s, src, dst, copies=1, start_s=1500):
    """Ask a game server again and again for its status, which is larger than the question."""
    counts = exchange(25 * copies, 600 * copies, copies, span_s * (copies > 1))
    return spread(count, start_s, span_s, src, dst, protocol=UDP, dst_port=27015, **counts)


# For each sign: the case, the incidents that it should give, and its flows.
CASES = {
    "scan.named": (
        "a link checker while the line is down",
        [],
        spread(
            *(150, 0, 300, DESKTOP, far_apart(150)),
            name=ids(*(f"www.site{n}.org" for n in range(150))),
            dst_port=8443,
            **NO_DATA,
        ),
    ),
    "scan.strays": (
        "a server's late data for the clients behind a NAT gateway",
        [],
        spread(
            *(900, 0, HOUR, ATTACKER, VICTIM),
            src_port=9987,
            dst_port=np.arange(40_000, 40_900),
            src_bytes=300,
            state=State.OTH,
            dst_packets=0,
        ),
    ),
    "shared_scan.flood": (
        "a spoofed flood at random system ports",
        [FLOOD],
        spread(
            *(6000, 1500, 10, scattered(6000)),
            dst_port=np.random.default_rng(0).integers(1, 1024, 6000),
            **IGNORED,
        ),
    ),
    "guessing.other_shapes": (
        "an application of which some exchanges have the size of SSH logins",
        [],
        spread(60, 0, 200, dst_port=7443, **REFUSALS[22]),
        spread(200, 0, 200, dst_port=7443, **exchange(900, varied(200, 60_000), 40, 0.4)),
    ),
    "sip_guessing.slow": (
        "a phone behind a NAT that gives each registration a new port",
        [],
        spread(280, 0, 24 * HOUR, protocol=UDP, dst_port=5060, **exchange(550, 500, 1, 0.1)),
    ),
    "spam.dense": (
        "a sweep of port 25",
        [f"host-sweep {DESKTOP}"],
        spread(
            *(600, 0, 60, DESKTOP, [one for at in far_apart(30) for one in hosts(at, 20)]),
            dst_port=25,
            **NO_DATA,
        ),
    ),
    "crowd.packets_each": (
        "a fast sweep that many hosts share",
        [],
        spread(3000, 1500, 2, scattered(3000), LAN, dst_port=50_000, src_bytes=40, **DATAGRAMS),
    ),
    "own_reflector.rise": (
        "a short abuse of a game server",
        [f"reflection {ATTACKER}"],
        questions(1, 20, ATTACKER, VICTIM, copies=1500),
    ),
    "own_reflector.own": (
        "an own host that polls a game server fast",
        [],
        questions(1, 100, DESKTOP, REMOTE, copies=6000),
    ),
    "requests.overload": (
        "a botnet's requests that fill the log, many of them unserved",
        [FLOOD],
        spread(6000, 5000, 120, scattered(100), **PAGE),
        spread(2000, 5000, 120, scattered(100), **NO_DATA),
    ),
    "kept_requests.overload": (
        "requests on open connections that fill the log, while new ones go unserved",
        [FLOOD],
        spread(300, 5000, 300, scattered(60), **KEPT),
        spread(150, 5000, 300, scattered(30), **NO_DATA),
    ),
    "kept_requests.own": (
        "own agents that all begin to report",
        [],
        spread(40, 1500, 5, OWN, **KEPT),
    ),
    "slowloris.no_response": (
        "slowloris from an own host",
        [FLOOD],
        spread(400, 1500, 20, DESKTOP, **exchange(250, 0, 12, 150)),
    ),
}
SAMPLED_CASES = {
    "sampled_crowd.ports": (
        "a fast port scan",
        [],
        samples(200, 700, 8, ATTACKER, VICTIM, "TCP", 60, SYN),
    ),
    "sampled_crowd.varied": (
        "a game that begins",
        [],
        samples(200, 700, 60, CROWD[:60], VICTIM, "UDP", 0),
    ),
}


def check_that_it_decides(sign, outcome, expected, monkeypatch):
    assert outcome() == expected
    scorer, name = sign.split(".")
    monkeypatch.setitem(scorers()[scorer], name, 0)
    assert outcome() != expected


@pytest.mark.parametrize("sign", CASES)
def test_a_sign_decides_its_case(model, monkeypatch, sign):
    _, expected, *batches = CASES[sign]
    check_that_it_decides(sign, lambda: found(model, *batches), expected, monkeypatch)


@pytest.mark.parametrize("sign", SAMPLED_CASES)
def test_a_sign_decides_its_sampled_case(model, monkeypatch, tmp_path, sign):
    _, expected, lines = SAMPLED_CASES[sign]

    def outcome():
        return named(found_in(tmp_path, USUAL_SAMPLES + lines, model))

    check_that_it_decides(sign, outcome, expected, monkeypatch)
