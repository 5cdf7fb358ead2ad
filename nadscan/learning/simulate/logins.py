"""Password guessing, and harmless clients that also log in again and again."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, State
from nadscan.core.ports import LOGIN_PORTS
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import PASSWORD_GUESSING, Episode, attack, harmless
from nadscan.learning.simulate.exchanges import Range
from nadscan.learning.simulate.hosts import Hosts

_FULL_PACKET_BYTES = 1400
_MIN_SSH_SESSION_BYTES = 3000


@dataclass(frozen=True)
class _Visit:
    """What the connections of some kind of client come to. Sizes are payload, in all."""

    ports: tuple[int, ...]
    src_bytes: Range
    dst_bytes: Range
    packets: Range  # Each way, besides those that are full.
    duration_s: Range
    per_s: Range


_MAIL, _DATABASES, _SMB = (
    tuple(LOGIN_PORTS[family]) for family in ("mail", "database", "file_sharing")
)

# With how common each is, and after how many an onlooker could be sure. People's mail programs
# and desktops come back every minute or so, so only a faster pace tells on those services.
_GUESSES = {
    _Visit((22,), (700, 4200), (1100, 4000), (9, 30), (1.8, 40), (1 / 130, 15)): (5, 12),
    # A post-quantum key exchange makes even a refused login nearly as large as a script's.
    _Visit((22,), (2800, 4200), (2500, 4000), (13, 22), (1.8, 12), (1 / 130, 15)): (1.5, 12),
    _Visit((22,), (150, 3300), (200, 2600), (6, 16), (0.05, 1.8), (1 / 45, 40)): (2, 15),
    _Visit((21,), (18, 250), (50, 280), (5, 12), (0.005, 20), (1 / 45, 60)): (3, 15),
    _Visit((21,), (18, 800), (50, 1200), (5, 16), (0.005, 10), (1 / 2, 60)): (1, 25),
    _Visit((23,), (15, 300), (50, 1500), (6, 40), (0.3, 60), (1 / 90, 15)): (1.5, 15),
    _Visit((3389,), (400, 3000), (900, 3500), (6, 18), (0.02, 15), (1 / 90, 30)): (2, 15),
    _Visit((3389, 5900), (25, 400), (40, 900), (5, 9), (0.01, 10), (1 / 20, 30)): (1.5, 15),
    _Visit(_SMB, (150, 1700), (150, 2000), (5, 14), (0.003, 4), (1 / 6, 150)): (2, 25),
    _Visit(_MAIL, (25, 250), (70, 700), (5, 14), (0.01, 20), (1 / 7, 60)): (3, 25),
    _Visit(_MAIL, (350, 1300), (1500, 6500), (9, 20), (1, 20), (1 / 7, 30)): (1, 25),
    _Visit(_DATABASES, (80, 500), (100, 420), (5, 9), (0.002, 4), (1 / 5, 200)): (3, 25),
}
_AUTOMATION = (
    _Visit((22,), (2000, 9000), (3000, 14_000), (13, 45), (0.08, 1.1), (1 / 300, 10)),
    _Visit((22,), (2200, 4500), (3000, 5000), (15, 30), (0.08, 1.1), (1 / 300, 10)),
    _Visit((22,), (2500, 30_000), (4800, 200_000), (18, 90), (0.3, 120), (1 / 300, 3)),
    _Visit((22,), (3000, 12_000), (4300, 9000), (18, 50), (0.5, 10), (1 / 60, 5)),
    _Visit((21,), (80, 600), (320, 2500), (12, 40), (0.05, 30), (1 / 300, 1 / 3)),
    _Visit((23,), (60, 600), (2500, 90_000), (25, 200), (1, 60), (1 / 300, 0.2)),
)
_POLLING = (
    _Visit(_MAIL, (30, 3000), (100, 12_000), (6, 35), (0.05, 15), (1 / 600, 1 / 14)),
    _Visit(_SMB, (300, 9000), (300, 9000), (6, 40), (0.003, 30), (1 / 600, 1 / 12)),
    _Visit(_DATABASES, (60, 3000), (80, 9000), (5, 25), (0.002, 3), (1 / 300, 1 / 9)),
)
# Work whose answers, or whose messages, are larger than a refusal, however alike they are.
_ROUTINE_WORK = (
    _Visit(_DATABASES, (150, 6000), (700, 40_000), (7, 40), (0.002, 5), (0.05, 500)),
    _Visit(_DATABASES, (150, 1500), (700, 5000), (7, 16), (0.002, 0.5), (0.2, 200)),
    _Visit((25, 465, 587), (450, 5000), (200, 600), (8, 20), (0.02, 5), (0.02, 30)),
    _Visit((25, 465, 587), (2500, 80_000), (200, 7000), (12, 30), (0.05, 10), (0.02, 60)),
    _Visit(_SMB, (2500, 30_000), (1500, 60_000), (10, 70), (0.01, 30), (0.05, 20)),
)
_VARIED_WORK = (
    *_ROUTINE_WORK,
    _Visit(_DATABASES, (150, 2000), (300, 5000), (6, 25), (0.002, 2), (0.05, 500)),
    _Visit((110, 143, 993, 995), (100, 3000), (700, 50_000), (8, 40), (0.02, 20), (0.05, 40)),
)
_HEALTH_CHECKS = (
    _Visit((22,), (1, 45), (20, 1200), (4, 7), (0.001, 0.5), (1 / 300, 1)),
    _Visit((21,), (1, 7), (20, 150), (4, 6), (0.001, 0.5), (1 / 300, 1)),
    _Visit((3389, 5900), (1, 19), (10, 30), (4, 6), (0.001, 0.5), (1 / 300, 1)),
    _Visit(_MAIL, (1, 16), (20, 300), (4, 7), (0.001, 0.5), (1 / 300, 1)),
    _Visit(_DATABASES, (1, 70), (1, 90), (4, 7), (0.001, 0.3), (1 / 60, 1)),
    _Visit(_DATABASES, (5, 60), (60, 140), (4, 7), (0.001, 0.3), (1 / 20, 1)),
)


def guessing(rng: Distributions, hosts: Hosts) -> Episode:
    visit = rng.one_of({visit: weight for visit, (weight, _) in _GUESSES.items()})
    sure_at = _GUESSES[visit][1]
    count = rng.size(2 * sure_at, 3000)
    spread = rng.any_of(0.0, rng.scale(0.005, 0.1), rng.share(0.05, 0.18))
    flows = _visits(rng, hosts, visit, count, spread)
    # Servers that are pressed turn some connections away, and tools leave some unused.
    wasted = rng.mask(rng.any_of(0.0, rng.share(0, 0.4)), count)
    way = rng.any_of(ways.SYN_REFUSED, ways.SYN_RETRIED, ways.EMPTY_SESSION, ways.BANNER)
    episode = attack(flows, PASSWORD_GUESSING, np.cumsum(~wasted) / sure_at)
    _replace_some(rng, flows, wasted, way)
    return episode.only_learning(~wasted)


def could_be_a_scripts(flows: Flows) -> Array:
    """Only the server's pause after a wrong password tells these apart, and that is not logged."""
    is_large = (flows["dst_port"] == 22) & (flows["dst_bytes"] > _MIN_SSH_SESSION_BYTES)
    return np.asarray(is_large & np.isnan(flows["duration_s"]))


def automation(rng: Distributions, hosts: Hosts) -> Episode:
    """Scripts that log in with a key and run a command, or send a file."""
    spread = rng.any_of(0.0, rng.scale(0.01, 0.4))
    return harmless(_visits(rng, hosts, rng.any_of(*_AUTOMATION), rng.size(20, 1500), spread))


def polling(rng: Distributions, hosts: Hosts) -> Episode:
    """A mail program, a desktop or a collector of metrics finds that nothing has changed."""
    spread = rng.any_of(0.0, rng.scale(0.005, 0.5))
    return harmless(_visits(rng, hosts, rng.any_of(*_POLLING), rng.size(20, 500), spread))


def application(rng: Distributions, hosts: Hosts) -> Episode:
    """A web site, a webmail server or a relay opens a connection for each piece of work."""
    work, spread = rng.any_of(
        (_ROUTINE_WORK, rng.scale(0.002, 0.4)), (_VARIED_WORK, rng.scale(0.4, 1.5))
    )
    return harmless(_visits(rng, hosts, rng.any_of(*work), rng.size(50, 10_000), spread))


def health_checks(rng: Distributions, hosts: Hosts) -> Episode:
    """A load balancer or a monitor reads the greeting and leaves."""
    return harmless(_visits(rng, hosts, rng.any_of(*_HEALTH_CHECKS), rng.size(30, 2000), 0))


def _visits(rng: Distributions, hosts: Hosts, visit: _Visit, count: int, spread: float) -> Flows:
    """One client's. `spread` is the standard deviation of the logarithm of their sizes."""

    def around(bounds: Range, deviation: float) -> Array:
        return np.asarray(rng.scale(*bounds) * rng.numbers.lognormal(0, deviation, count))

    times_s = rng.arrivals(count, rng.scale(*visit.per_s))
    port = rng.any_of(*visit.ports)
    flows = ways.build(rng, times_s, hosts.insider(), hosts.one(), port, {ways.SESSION: 1})
    packets = around(visit.packets, rng.share(0, 0.15)).clip(4)
    for side, bounds in (("src", visit.src_bytes), ("dst", visit.dst_bytes)):
        size = flows[f"{side}_bytes"] = np.ceil(around(bounds, spread))
        flows[f"{side}_packets"] = np.rint(
            packets * rng.share(0.8, 1.2) + size // _FULL_PACKET_BYTES
        )
    flows["duration_s"] = around(visit.duration_s, rng.share(0.02, 0.4) + spread / 2)
    flows["state"] = rng.one_of({State.SF: 6, State.RSTO: 2, State.RSTR: 1, State.S1: 0.5})
    return flows


def _replace_some(rng: Distributions, flows: Flows, which: Array, way: ways.Exchange) -> None:
    others = ways.build(rng, np.zeros(which.sum()), 0, 0, 0, {way: 1})
    for column in ("state", "duration_s", *COUNT_COLUMNS):
        flows[column][which] = others[column]
