"""Simulate password guessing, and harmless clients that also log in again and again."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, State
from nadscan.core.ports import LOGIN_PORTS
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import (
    NOT_LEARNT,
    PASSWORD_GUESSING,
    Episode,
    attack,
    harmless,
)
from nadscan.learning.simulate.exchanges import Range

_FULL_PACKET_BYTES = 1400
_MIN_SSH_SESSION_BYTES = 3000


@dataclass(frozen=True)
class _Login:
    """The ranges for one kind of client's connections. Sizes are a connection's total payload."""

    ports: tuple[int, ...]
    src_bytes: Range
    dst_bytes: Range
    packets: Range  # In each direction, not counting full-sized packets.
    duration_s: Range
    per_s: Range


_MAIL, _DATABASES, _SMB = (
    tuple(LOGIN_PORTS[family]) for family in ("mail", "database", "file_sharing")
)

# Each has a weight, and the number of connections after which an observer could be sure. Mail
# programs and desktops reconnect every minute or so, so on their services only a faster pace
# counts.
_GUESSES = {
    _Login((22,), (700, 4200), (1100, 4000), (9, 30), (1.8, 40), (1 / 130, 15)): (5, 12),
    # A post-quantum key exchange makes even a refused login nearly as large as a script's.
    _Login((22,), (2800, 4200), (2500, 4000), (13, 22), (1.8, 12), (1 / 130, 15)): (1.5, 12),
    _Login((22,), (150, 3300), (200, 2600), (6, 16), (0.05, 1.8), (1 / 45, 40)): (2, 15),
    _Login((21,), (18, 250), (50, 280), (5, 12), (0.005, 20), (1 / 45, 60)): (3, 15),
    _Login((21,), (18, 800), (50, 1200), (5, 16), (0.005, 10), (1 / 2, 60)): (1, 25),
    _Login((23,), (15, 300), (50, 1500), (6, 40), (0.3, 60), (1 / 90, 15)): (1.5, 15),
    _Login((3389,), (400, 3000), (900, 3500), (6, 18), (0.02, 15), (1 / 90, 30)): (2, 15),
    _Login((3389, 5900), (25, 400), (40, 900), (5, 9), (0.01, 10), (1 / 20, 30)): (1.5, 15),
    _Login(_SMB, (150, 1700), (150, 2000), (5, 14), (0.003, 4), (1 / 6, 150)): (2, 25),
    _Login(_MAIL, (25, 250), (70, 700), (5, 14), (0.01, 20), (1 / 7, 60)): (3, 25),
    _Login(_MAIL, (350, 1300), (1500, 6500), (9, 20), (1, 20), (1 / 7, 30)): (1, 25),
    _Login(_DATABASES, (80, 500), (100, 420), (5, 9), (0.002, 4), (1 / 5, 200)): (3, 25),
}
_AUTOMATION = (
    _Login((22,), (2000, 9000), (3000, 14_000), (13, 45), (0.08, 1.1), (1 / 300, 10)),
    _Login((22,), (2200, 4500), (3000, 5000), (15, 30), (0.08, 1.1), (1 / 300, 10)),
    _Login((22,), (2500, 30_000), (4800, 200_000), (18, 90), (0.3, 120), (1 / 300, 3)),
    _Login((22,), (3000, 12_000), (4300, 9000), (18, 50), (0.5, 10), (1 / 60, 5)),
    _Login((21,), (80, 600), (320, 2500), (12, 40), (0.05, 30), (1 / 300, 1 / 3)),
    _Login((23,), (60, 600), (2500, 90_000), (25, 200), (1, 60), (1 / 300, 0.2)),
)
_POLLING = (
    _Login(_MAIL, (30, 3000), (100, 12_000), (6, 35), (0.05, 15), (1 / 600, 1 / 14)),
    _Login(_SMB, (300, 9000), (300, 9000), (6, 40), (0.003, 30), (1 / 600, 1 / 12)),
    _Login(_DATABASES, (60, 3000), (80, 9000), (5, 25), (0.002, 3), (1 / 300, 1 / 9)),
)
# These connections may be all alike, but their requests or answers are larger than a refusal.
_ROUTINE_WORK = (
    _Login(_DATABASES, (150, 6000), (700, 40_000), (7, 40), (0.002, 5), (0.05, 500)),
    _Login(_DATABASES, (150, 1500), (700, 5000), (7, 16), (0.002, 0.5), (0.2, 200)),
    _Login((25, 465, 587), (450, 5000), (200, 600), (8, 20), (0.02, 5), (0.02, 30)),
    _Login((25, 465, 587), (2500, 80_000), (200, 7000), (12, 30), (0.05, 10), (0.02, 60)),
    _Login(_SMB, (2500, 30_000), (1500, 60_000), (10, 70), (0.01, 30), (0.05, 20)),
)
_VARIED_WORK = (
    *_ROUTINE_WORK,
    _Login(_DATABASES, (150, 2000), (300, 5000), (6, 25), (0.002, 2), (0.05, 500)),
    _Login((110, 143, 993, 995), (100, 3000), (700, 50_000), (8, 40), (0.02, 20), (0.05, 40)),
)
_HEALTH_CHECKS = (
    _Login((22,), (1, 45), (20, 1200), (4, 7), (0.001, 0.5), (1 / 300, 1)),
    _Login((21,), (1, 7), (20, 150), (4, 6), (0.001, 0.5), (1 / 300, 1)),
    _Login((3389, 5900), (1, 19), (10, 30), (4, 6), (0.001, 0.5), (1 / 300, 1)),
    _Login(_MAIL, (1, 16), (20, 300), (4, 7), (0.001, 0.5), (1 / 300, 1)),
    _Login(_DATABASES, (1, 70), (1, 90), (4, 7), (0.001, 0.3), (1 / 60, 1)),
    _Login(_DATABASES, (5, 60), (60, 140), (4, 7), (0.001, 0.3), (1 / 20, 1)),
)


def guessing(rng: Distributions, hosts: Hosts) -> Episode:
    login = rng.weighted({login: weight for login, (weight, _) in _GUESSES.items()})
    sure_at = _GUESSES[login][1]
    count = rng.size(2 * sure_at, 3000)
    spread = rng.any_of(0.0, rng.scale(0.005, 0.1), rng.share(0.05, 0.18))
    flows = _logins(rng, hosts, login, count, spread)
    # Overloaded servers refuse some connections, and tools leave some unused.
    wasted = rng.mask(rng.any_of(0.0, rng.share(0, 0.4)), count)
    way = rng.any_of(ways.SYN_REFUSED, ways.SYN_RETRIED, ways.EMPTY_SESSION, ways.BANNER)
    episode = attack(flows, PASSWORD_GUESSING, np.cumsum(~wasted) / sure_at)
    _replace_some(rng, flows, wasted, way)
    episode.targets[wasted] = NOT_LEARNT
    return episode


def could_be_scripted(flows: Flows) -> Array:
    """Mark the large SSH logins of unknown duration, which a script could equally have made."""
    is_large = (flows["dst_port"] == 22) & (flows["dst_bytes"] > _MIN_SSH_SESSION_BYTES)
    return np.asarray(is_large & np.isnan(flows["duration_s"]))


def automation(rng: Distributions, hosts: Hosts) -> Episode:
    """Scripts log in with a key and run a command, or send a file."""
    spread = rng.any_of(0.0, rng.scale(0.01, 0.4))
    return harmless(_logins(rng, hosts, rng.any_of(*_AUTOMATION), rng.size(20, 1500), spread))


def polling(rng: Distributions, hosts: Hosts) -> Episode:
    """A mail program, a desktop or a collector of metrics finds that nothing has changed."""
    spread = rng.any_of(0.0, rng.scale(0.005, 0.5))
    return harmless(_logins(rng, hosts, rng.any_of(*_POLLING), rng.size(20, 500), spread))


def application(rng: Distributions, hosts: Hosts) -> Episode:
    """A web site, a webmail server or a relay opens a connection for each piece of work."""
    work, spread = rng.any_of(
        (_ROUTINE_WORK, rng.scale(0.002, 0.4)), (_VARIED_WORK, rng.scale(0.4, 1.5))
    )
    return harmless(_logins(rng, hosts, rng.any_of(*work), rng.size(50, 10_000), spread))


def health_checks(rng: Distributions, hosts: Hosts) -> Episode:
    """A load balancer or a monitor reads the greeting and leaves."""
    return harmless(_logins(rng, hosts, rng.any_of(*_HEALTH_CHECKS), rng.size(30, 2000), 0))


def _logins(rng: Distributions, hosts: Hosts, login: _Login, count: int, spread: float) -> Flows:
    """Build one client's flows. `spread` is the standard deviation of their log sizes."""

    def around(bounds: Range, deviation: float) -> Array:
        return np.asarray(rng.scale(*bounds) * rng.numpy.lognormal(0, deviation, count))

    times_s = rng.arrivals(count, rng.scale(*login.per_s))
    port = rng.any_of(*login.ports)
    flows = ways.build(rng, times_s, hosts.insider(), hosts.one(), port, {ways.SESSION: 1})
    packets = around(login.packets, rng.share(0, 0.15)).clip(4)
    for side, bounds in (("src", login.src_bytes), ("dst", login.dst_bytes)):
        size = flows[f"{side}_bytes"] = np.ceil(around(bounds, spread))
        full_packets = size // _FULL_PACKET_BYTES
        flows[f"{side}_packets"] = np.rint(packets * rng.share(0.8, 1.2) + full_packets)
    flows["duration_s"] = around(login.duration_s, rng.share(0.02, 0.4) + spread / 2)
    flows["state"] = rng.weighted({State.SF: 6, State.RSTO: 2, State.RSTR: 1, State.S1: 0.5})
    return flows


def _replace_some(rng: Distributions, flows: Flows, which: Array, way: ways.Exchange) -> None:
    others = ways.build(rng, np.zeros(which.sum()), 0, 0, 0, {way: 1})
    for column in ("state", "duration_s", *COUNT_COLUMNS):
        flows[column][which] = others[column]
