"""Host sweeps: one source tries the same few services on many hosts."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import TCP, concat_flows
from nadscan.core.ports import EVERYDAY_PORTS
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import HOST_SWEEP, Episode, attack
from nadscan.learning.simulate.exchanges import Exchange
from nadscan.learning.simulate.hosts import Hosts


def host_sweep(rng: Distributions, hosts: Hosts) -> Episode:
    """Through a range of addresses, in order or shuffled."""
    count = rng.any_of(rng.size(25, 254), 254, rng.size(254, 5000))
    targets = hosts.adjacent(count)
    if rng.happens(0.4):
        targets = rng.numbers.permutation(targets)
    subnets = len(np.unique(targets >> 8))
    is_spread = len(np.unique(targets[:40] >> 8)) > 2
    sure_at = 20 * (min(subnets, 4) if is_spread else 1)

    source, alive = hosts.insider(), rng.any_of(0.02, rng.share(0, 0.6))
    per_s = rng.scale(1 / 70, 2) if rng.happens(0.25) else rng.scale(2, 300_000)
    tries = rng.one_of({1: 3, 2: 1})
    tried = np.arange(count * tries) // tries
    times_s = rng.arrivals(len(tried), max(per_s, sure_at / 1500) * tries)
    probes = [_probe(rng, alive) for _ in range(rng.one_of({1: 6, 2: 1, 4: 2}))]
    batches = [
        ways.build(rng, times_s, source, targets[tried], service, mix, rng.tool_ports(len(tried)))
        for service, mix in probes
    ]
    return attack(concat_flows(batches), HOST_SWEEP, np.tile((tried + 1) / sure_at, len(probes)))


def full_subnet(rng: Distributions, hosts: Hosts) -> Episode:
    """Every address answers, as behind a proxy or a tarpit. Only the lack of gaps is telling."""
    count = 254
    service, way = rng.any_of(
        (ways.ECHO, ways.PING_ANSWERED),
        (ways.ECHO, ways.PING_ANSWERED),
        (rng.service_port(), ways.BANNER),
        (rng.service_port(), ways.UDP_ANSWERED),
    )
    times_s = rng.arrivals(count, rng.scale(0.3, 100_000))
    targets = (hosts.one() & ~0xFF) + np.arange(count) + 1
    flows = ways.build(rng, times_s, hosts.insider(), targets, service, {way: 1})
    return attack(flows, HOST_SWEEP, np.arange(count) / 170)


def worm(rng: Distributions, hosts: Hosts) -> Episode:
    """Across the internet at random, where few answer."""
    service, mix = _probe(rng, alive=rng.share(0, 0.08))
    # File sharing and a cut uplink also leave many strangers silent, so it takes more to be sure.
    is_telling = next(iter(mix)).protocol == TCP and service not in EVERYDAY_PORTS
    sure_at = 120 if is_telling else 400
    count = rng.size(sure_at * 2, 10_000)
    times_s = rng.arrivals(count, rng.scale(0.3, 5000))
    flows = ways.build(
        rng,
        times_s,
        hosts.insider(),
        hosts.scattered(count),
        service,
        mix,
        rng.tool_ports(count),
    )
    return attack(flows, HOST_SWEEP, np.arange(count) / sure_at)


def _probe(rng: Distributions, alive: float) -> tuple[int, dict[Exchange, float]]:
    """A service to ask for, and how the asking goes."""
    kind = rng.one_of({"ping": 3, "syn": 5, "ack": 0.5, "udp": 2.5})
    if kind == "ping":
        question = rng.one_of({ways.ECHO: 4, ways.TIMESTAMP: 1})
        size = rng.any_of((0, 0), (1, 64))
        ignored = replace(ways.PING_IGNORED, src_size=size)
        answered = replace(ways.PING_ANSWERED, src_size=size, dst_size=size)
        return question, {ignored: 1 - alive, answered: alive}
    port = rng.any_of(*EVERYDAY_PORTS) if rng.happens(0.25) else rng.service_port()
    if kind == "udp":
        ignored = rng.any_of(ways.UDP_IGNORED, ways.UDP_RETRIED, ways.UDP_BURST, ways.UDP_EMPTY)
        return port, {ignored: 1 - alive / 3, ways.UDP_ANSWERED: alive / 3}
    if kind == "ack":
        return port, {ways.ACK_IGNORED: 1 - alive, ways.ACK_RESET: alive}
    if alive > 0.3 and rng.happens(0.4):  # On its own segment, ARP spares it the empty ones.
        alive = 1
    listening = alive * rng.share(0, 0.6)
    return port, {
        rng.any_of(ways.SYN_IGNORED, ways.SYN_IGNORED, ways.SYN_RETRIED): 1 - alive,
        ways.SYN_REFUSED: alive - listening,
        rng.any_of(ways.HALF_OPEN, ways.EMPTY_SESSION, ways.BANNER): listening,
    }
