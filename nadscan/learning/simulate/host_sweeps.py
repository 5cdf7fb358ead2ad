"""Host sweeps: one source tries the same few services on many hosts."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import TCP, join_flows
from nadscan.core.ports import EVERYDAY_PORTS
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Chance
from nadscan.learning.simulate.episode import HOST_SWEEP, Episode, attack
from nadscan.learning.simulate.exchanges import Exchange
from nadscan.learning.simulate.hosts import Hosts


def host_sweep(chance: Chance, hosts: Hosts) -> Episode:
    """Through a range of addresses, in order or shuffled."""
    count = chance.any_of(chance.size(25, 254), 254, chance.size(254, 5000))
    targets = hosts.adjacent(count)
    if chance.happens(0.4):
        targets = chance.numbers.permutation(targets)
    subnets = len(np.unique(targets >> 8))
    is_spread = len(np.unique(targets[:40] >> 8)) > 2
    sure_at = 20 * (min(subnets, 4) if is_spread else 1)

    source, alive = hosts.insider(), chance.any_of(0.02, chance.share(0, 0.6))
    per_s = chance.scale(1 / 70, 2) if chance.happens(0.25) else chance.scale(2, 300_000)
    tries = chance.one_of({1: 3, 2: 1})
    tried = np.arange(count * tries) // tries
    times_s = chance.arrivals(len(tried), max(per_s, sure_at / 1500) * tries)
    probes = [_probe(chance, alive) for _ in range(chance.one_of({1: 6, 2: 1, 4: 2}))]
    batches = [
        ways.build(
            chance, times_s, source, targets[tried], service, mix, chance.tool_ports(len(tried))
        )
        for service, mix in probes
    ]
    return attack(join_flows(batches), HOST_SWEEP, np.tile((tried + 1) / sure_at, len(probes)))


def full_subnet(chance: Chance, hosts: Hosts) -> Episode:
    """Every address answers, as behind a proxy or a tarpit. Only the lack of gaps is telling."""
    count = 254
    service, way = chance.any_of(
        (ways.ECHO, ways.PING_ANSWERED),
        (ways.ECHO, ways.PING_ANSWERED),
        (chance.service_port(), ways.BANNER),
        (chance.service_port(), ways.UDP_ANSWERED),
    )
    times_s = chance.arrivals(count, chance.scale(0.3, 100_000))
    targets = (hosts.one() & ~0xFF) + np.arange(count) + 1
    flows = ways.build(chance, times_s, hosts.insider(), targets, service, {way: 1})
    return attack(flows, HOST_SWEEP, np.arange(count) / 170)


def worm(chance: Chance, hosts: Hosts) -> Episode:
    """Across the internet at random, where few answer."""
    service, mix = _probe(chance, alive=chance.share(0, 0.08))
    # File sharing and a cut uplink also leave many strangers silent, so it takes more to be sure.
    is_telling = next(iter(mix)).protocol == TCP and service not in EVERYDAY_PORTS
    sure_at = 120 if is_telling else 400
    count = chance.size(sure_at * 2, 10_000)
    times_s = chance.arrivals(count, chance.scale(0.3, 5000))
    flows = ways.build(
        chance,
        times_s,
        hosts.insider(),
        hosts.scattered(count),
        service,
        mix,
        chance.tool_ports(count),
    )
    return attack(flows, HOST_SWEEP, np.arange(count) / sure_at)


def _probe(chance: Chance, alive: float) -> tuple[int, dict[Exchange, float]]:
    """A service to ask for, and how the asking goes."""
    kind = chance.one_of({"ping": 3, "syn": 5, "ack": 0.5, "udp": 2.5})
    if kind == "ping":
        question = chance.one_of({ways.ECHO: 4, ways.TIMESTAMP: 1})
        size = chance.any_of((0, 0), (1, 64))
        ignored = replace(ways.PING_IGNORED, src_size=size)
        answered = replace(ways.PING_ANSWERED, src_size=size, dst_size=size)
        return question, {ignored: 1 - alive, answered: alive}
    port = chance.any_of(*EVERYDAY_PORTS) if chance.happens(0.25) else chance.service_port()
    if kind == "udp":
        ignored = chance.any_of(ways.UDP_IGNORED, ways.UDP_RETRIED, ways.UDP_BURST, ways.UDP_EMPTY)
        return port, {ignored: 1 - alive / 3, ways.UDP_ANSWERED: alive / 3}
    if kind == "ack":
        return port, {ways.ACK_IGNORED: 1 - alive, ways.ACK_RESET: alive}
    if alive > 0.3 and chance.happens(0.4):  # On its own segment, ARP spares it the empty ones.
        alive = 1
    listening = alive * chance.share(0, 0.6)
    return port, {
        chance.any_of(ways.SYN_IGNORED, ways.SYN_IGNORED, ways.SYN_RETRIED): 1 - alive,
        ways.SYN_REFUSED: alive - listening,
        chance.any_of(ways.HALF_OPEN, ways.EMPTY_SESSION, ways.BANNER): listening,
    }
