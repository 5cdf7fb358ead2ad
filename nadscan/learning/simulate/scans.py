"""Simulate port scans (many ports of a host) and host sweeps (a few ports of many hosts)."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import Array, concat_flows
from nadscan.core.ports import EVERYDAY_PORTS, FIRST_CLIENT_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import SERVICE_PORTS, Distributions, Hosts
from nadscan.learning.simulate.episode import HOST_SWEEP, PORT_SCAN, Episode, attack
from nadscan.learning.simulate.exchanges import Exchange

# Each technique's exchange at a closed, a filtered and an open port, and its weight.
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
    closed, filtered, listening = rng.weighted(_TECHNIQUES)
    count = rng.size(25, 300) if rng.happens(0.4) else rng.size(300, _MAX_FLOWS)
    ports, favours_services = _ports(rng, count)
    # Calls, games and traceroute also send unanswered probes to dozens of high UDP ports.
    sure_at = 18 if favours_services else 200 if closed.protocol == UDP else _SURE_AT_PORTS

    targets = hosts.adjacent(1 if rng.happens(0.7) else rng.size(2, 254))
    ports = ports[: _MAX_FLOWS // len(targets)]
    filtered_share = rng.any_of(0.0, 1.0, rng.share(0, 1))
    tries = rng.weighted({1: 3, 2: 2, 3: 0.5}) if filtered_share > 0.5 else 1
    tried, target = np.divmod(np.arange(len(ports) * tries * len(targets)), len(targets))
    tried //= tries
    per_s = rng.scale(1 / 70, 2) if rng.happens(0.3) else rng.scale(2, 300_000)

    mix = {closed: 1 - filtered_share, filtered: filtered_share}
    mix[listening] = mix.get(listening, 0) + min(rng.scale(1, 25) / len(ports), 0.25)
    times_s = rng.arrivals(len(tried), max(per_s, tries / 70) * len(targets))
    source, src_ports = hosts.insider(), rng.tool_ports(len(tried))
    flows = ways.build(rng, times_s, source, targets[target], ports[tried], mix, src_ports)
    progress = (tried + 1) / sure_at
    # Harmless UDP probes carry a payload, or else stay within the client port range.
    is_suspect = (flows["src_bytes"] == 0) & (flows["dst_port"] < FIRST_CLIENT_PORT)
    if is_suspect.any():
        progress = np.maximum(progress, np.minimum((tried + 1) / _SURE_AT_PORTS, 0.5 + is_suspect))
    # Across many hosts, the first ports are a sweep, so they are not labelled harmless.
    return attack(flows, PORT_SCAN, progress.clip(0.5) if len(targets) > 8 else progress)


def _ports(rng: Distributions, count: int) -> tuple[Array, bool]:
    """Return the ports in the order tried, and whether many of them are well known."""
    random = rng.numpy
    plan = rng.weighted({"likeliest": 5, "system": 2, "from the first": 2, "all": 2, "range": 3})
    if plan == "likeliest":
        known = random.permutation(SERVICE_PORTS)[: int(count * rng.share(0.15, 0.8))]
        others = rng.scales(1024, 65536, count - len(known)).astype(np.int64)
        return random.permutation(np.union1d(known, others)), True
    if plan == "system":
        return random.permutation(min(count, 1023)) + 1, True
    if plan == "all":
        return random.permutation(65535)[:count] + 1, False
    first = 1 if plan == "from the first" else int(random.integers(1024, 65536 - count))
    ports = first + np.arange(count)
    return (ports if rng.happens(0.5) else random.permutation(ports)), first == 1 and count < 5000


def host_sweep(rng: Distributions, hosts: Hosts) -> Episode:
    """A scanner goes through a range of addresses, in order or shuffled."""
    count = rng.any_of(rng.size(25, 254), 254, rng.size(254, 5000))
    targets = hosts.adjacent(count)
    if rng.happens(0.4):
        targets = rng.numpy.permutation(targets)
    subnets = len(np.unique(targets >> 8))
    is_spread = len(np.unique(targets[:40] >> 8)) > 2
    sure_at = 20 * (min(subnets, 4) if is_spread else 1)

    source, alive = hosts.insider(), rng.any_of(0.02, rng.share(0, 0.6))
    per_s = rng.scale(1 / 70, 2) if rng.happens(0.25) else rng.scale(2, 300_000)
    tries = rng.weighted({1: 3, 2: 1})
    tried = np.arange(count * tries) // tries
    times_s = rng.arrivals(len(tried), max(per_s, sure_at / 1500) * tries)
    probes = [_probe(rng, alive) for _ in range(rng.weighted({1: 6, 2: 1, 4: 2}))]
    batches = [
        ways.build(rng, times_s, source, targets[tried], service, mix, rng.tool_ports(len(tried)))
        for service, mix in probes
    ]
    return attack(concat_flows(batches), HOST_SWEEP, np.tile((tried + 1) / sure_at, len(probes)))


def full_subnet(rng: Distributions, hosts: Hosts) -> Episode:
    """Every address answers, as behind a proxy or a tarpit. Only the lack of gaps shows a sweep."""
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
    """A host probes random addresses across the internet, and few of them answer."""
    service, mix = _probe(rng, alive=rng.share(0, 0.08))
    # File sharing and a dead uplink also leave many flows unanswered, so being sure takes longer.
    is_suspect = next(iter(mix)).protocol == TCP and service not in EVERYDAY_PORTS
    sure_at = 120 if is_suspect else 400
    count = rng.size(sure_at * 2, 10_000)
    times_s = rng.arrivals(count, rng.scale(0.3, 5000))
    source, targets = hosts.insider(), hosts.scattered(count)
    flows = ways.build(rng, times_s, source, targets, service, mix, rng.tool_ports(count))
    return attack(flows, HOST_SWEEP, np.arange(count) / sure_at)


def _probe(rng: Distributions, alive: float) -> tuple[int, dict[Exchange, float]]:
    """Choose a service to probe and the mix of exchanges."""
    kind = rng.weighted({"ping": 3, "syn": 5, "ack": 0.5, "udp": 2.5})
    if kind == "ping":
        icmp_type = rng.weighted({ways.ECHO: 4, ways.TIMESTAMP: 1})
        size = rng.any_of((0, 0), (1, 64))
        ignored = replace(ways.PING_IGNORED, src_size=size)
        answered = replace(ways.PING_ANSWERED, src_size=size, dst_size=size)
        return icmp_type, {ignored: 1 - alive, answered: alive}
    port = rng.any_of(*EVERYDAY_PORTS) if rng.happens(0.25) else rng.service_port()
    if kind == "udp":
        ignored = rng.any_of(ways.UDP_IGNORED, ways.UDP_RETRIED, ways.UDP_BURST, ways.UDP_EMPTY)
        return port, {ignored: 1 - alive / 3, ways.UDP_ANSWERED: alive / 3}
    if kind == "ack":
        return port, {ways.ACK_IGNORED: 1 - alive, ways.ACK_RESET: alive}
    if alive > 0.3 and rng.happens(0.4):  # On a LAN, ARP stops probes to absent hosts.
        alive = 1
    listening = alive * rng.share(0, 0.6)
    return port, {
        rng.any_of(ways.SYN_IGNORED, ways.SYN_IGNORED, ways.SYN_RETRIED): 1 - alive,
        ways.SYN_REFUSED: alive - listening,
        rng.any_of(ways.HALF_OPEN, ways.EMPTY_SESSION, ways.BANNER): listening,
    }
