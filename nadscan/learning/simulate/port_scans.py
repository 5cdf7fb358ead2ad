"""Port scans: one source tries many ports of a host, or of a block of hosts at once."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import UDP, Array
from nadscan.core.ports import FIRST_CLIENT_PORT
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import SERVICE_PORTS, Distributions
from nadscan.learning.simulate.episode import PORT_SCAN, Episode, attack
from nadscan.learning.simulate.hosts import Hosts

# What each technique meets at a closed, a filtered and an open port, and how common it is.
_TECHNIQUES = {
    (ways.SYN_REFUSED, ways.SYN_IGNORED, ways.HALF_OPEN): 8,
    (ways.SYN_REFUSED, ways.SYN_RETRIED, ways.EMPTY_SESSION): 3,
    (ways.SYN_REFUSED, replace(ways.SYN_IGNORED, src_packets=(1, 2)), ways.BANNER): 2,
    (ways.FIN_RESET, ways.FIN_IGNORED, ways.FIN_IGNORED): 2,
    (ways.ACK_RESET, ways.ACK_IGNORED, ways.ACK_RESET): 2,
    (ways.UDP_EMPTY, ways.UDP_IGNORED, ways.UDP_ANSWERED): 4,
}
_MAX_FLOWS, _SURE_AT_PORTS = 30_000, 22


def port_scan(rng: Distributions, hosts: Hosts) -> Episode:
    closed, filtered, listening = rng.one_of(_TECHNIQUES)
    count = rng.size(25, 300) if rng.happens(0.4) else rng.size(300, _MAX_FLOWS)
    ports, favours_services = _ports(rng, count)
    # Calls, games and traceroute also try dozens of high UDP ports in vain.
    sure_at = 18 if favours_services else 200 if closed.protocol == UDP else _SURE_AT_PORTS

    targets = hosts.adjacent(1 if rng.happens(0.7) else rng.size(2, 254))
    ports = ports[: _MAX_FLOWS // len(targets)]
    filtered_share = rng.any_of(0.0, 1.0, rng.share(0, 1))
    tries = rng.one_of({1: 3, 2: 2, 3: 0.5}) if filtered_share > 0.5 else 1
    tried, target = np.divmod(np.arange(len(ports) * tries * len(targets)), len(targets))
    tried //= tries
    per_s = rng.scale(1 / 70, 2) if rng.happens(0.3) else rng.scale(2, 300_000)

    mix = {closed: 1 - filtered_share, filtered: filtered_share}
    mix[listening] = mix.get(listening, 0) + min(rng.scale(1, 25) / len(ports), 0.25)
    flows = ways.build(
        rng,
        rng.arrivals(len(tried), max(per_s, tries / 70) * len(targets)),
        hosts.insider(),
        targets[target],
        ports[tried],
        mix,
        rng.tool_ports(len(tried)),
    )
    # Across many hosts, the first ports are a sweep, and so not harmless either.
    progress = (tried + 1) / sure_at
    # But they put something in their packets, or else keep to the clients' range.
    is_telling = (flows["src_bytes"] == 0) & (flows["dst_port"] < FIRST_CLIENT_PORT)
    if is_telling.any():
        progress = np.maximum(progress, np.minimum((tried + 1) / _SURE_AT_PORTS, 0.5 + is_telling))
    return attack(flows, PORT_SCAN, progress.clip(0.5) if len(targets) > 8 else progress)


def _ports(rng: Distributions, count: int) -> tuple[Array, bool]:
    """The ports in the order tried, and whether many of them are well-known ones."""
    numbers = rng.numbers
    plan = rng.one_of({"likeliest": 5, "system": 2, "from the first": 2, "all": 2, "range": 3})
    if plan == "likeliest":
        known = numbers.permutation(SERVICE_PORTS)[: int(count * rng.share(0.15, 0.8))]
        others = rng.scales(1024, 65536, count - len(known)).astype(np.int64)
        return numbers.permutation(np.union1d(known, others)), True
    if plan == "system":
        return numbers.permutation(min(count, 1023)) + 1, True
    if plan == "all":
        return numbers.permutation(65535)[:count] + 1, False
    first = 1 if plan == "from the first" else int(numbers.integers(1024, 65536 - count))
    ports = first + np.arange(count)
    return (ports if rng.happens(0.5) else numbers.permutation(ports)), first == 1 and count < 5000
