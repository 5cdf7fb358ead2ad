"""Simulate floods: far more packets at one victim than any real use would explain."""

from dataclasses import replace

import numpy as np

from nadscan.core.ports import EVERYDAY_PORTS
from nadscan.core.protocols import UDP
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import FLOOD, Episode, attack
from nadscan.learning.simulate.exchanges import Exchange
from nadscan.learning.simulate.hosts import Hosts

_SURE_AT_FLOWS = 500


def flood_of_flows(rng: Distributions, hosts: Hosts) -> Episode:
    """Each packet has a new source port, or a new spoofed source."""
    count = rng.size(1500, 40_000)
    senders = rng.weighted({1: 4, rng.size(2, 300): 2, count: 4})
    sources = hosts.scattered(senders)[rng.numpy.permutation(count) % senders]
    service, mix = _packets(rng, is_spoofed=senders == count)
    first = next(iter(mix))
    # A single source's packets to random ports are a port scan, unless they carry a payload.
    may_spray = senders > 20 or first.src_size[0] >= 400
    sprays = may_spray and service != ways.ECHO and rng.happens(0.3)
    # A client in a tight loop can be refused a hundred times a second.
    may_be_retries = senders < count and ways.SYN_REFUSED in mix
    min_per_s = 300 if first.protocol == UDP else 200 if may_be_retries else 50
    times_s = rng.arrivals(count, rng.scale(min_per_s, 100_000))
    source, victim = hosts.insider() if senders == 1 else sources, hosts.insider()
    ports = rng.numpy.integers(1, 65536, count) if sprays else service
    flows = ways.build(rng, times_s, source, victim, ports, mix)
    # The start of a spray from few sources looks like a port scan, so it is not labelled harmless.
    looks_like_scan = sprays and senders <= 20
    progress = np.arange(count) / _SURE_AT_FLOWS
    return attack(flows, FLOOD, progress.clip(0.5) if looks_like_scan else progress)


def enormous_flows(rng: Distributions, hosts: Hosts) -> Episode:
    """These floods keep their addresses and ports, so that each is a single flow."""
    count, size = 40, rng.size(1, 1450)
    ping, answered_ping, datagram = (
        replace(exchange, src_packets=(1, 1), src_size=(size, size))
        for exchange in (ways.PING_IGNORED, ways.PING_ANSWERED, ways.UDP_IGNORED)
    )
    port = rng.any_of(80, rng.service_port())
    exchange, service, min_per_s = rng.any_of(
        (ping, ways.ECHO, 400),
        (answered_ping, ways.ECHO, 400),
        (ways.SYN_IGNORED, port, 400),
        (ways.UDP_EMPTY, port, 400),
        (datagram, rng.any_of(53, 80, 123, rng.size(1, 400)), 600),
        # Video and tunnels reach thousands of UDP packets a second in one direction.
        (datagram, rng.any_of(443, rng.size(1025, 65535)), 8000),
    )
    times_s = rng.arrivals(count, 0.05)
    sources, targets = hosts.recurring(count), hosts.recurring(count)
    flows = ways.build(rng, times_s, sources, targets, service, {exchange: 1})
    per_s = rng.scales(min_per_s, rng.any_of(20 * min_per_s, 1_000_000), count)
    # Some must outlast any harmless stream, or the model would clear a flood by its length alone.
    lengths_s = rng.scales(0.2, 40_000, count)
    packets = np.maximum(per_s * lengths_s, 2 * min_per_s + 1000)
    return attack(ways.stream(rng, flows, packets, per_s), FLOOD, np.ones(count))


def _packets(rng: Distributions, is_spoofed: bool) -> tuple[int, dict[Exchange, float]]:
    """Choose the service under attack and the mix of exchanges."""
    port = rng.any_of(*EVERYDAY_PORTS) if rng.happens(0.6) else rng.service_port()
    kind = rng.weighted({"syn": 5, "udp": 3, "ack": 1, "ping": 3 * is_spoofed})
    handled_share = rng.any_of(0.0, 1.0, rng.share(0, 1))
    # A tool that runs out of source ports reuses them, which adds packets to earlier flows.
    repeats = (1, 1) if is_spoofed or rng.happens(0.7) else (1, rng.size(2, 60))
    size = rng.weighted({0: 2 if kind == "udp" else 8, rng.size(1, 399): 1, 1000: 1.5})
    payload = (400, 1450) if size == 1000 else (size, size)
    if kind != "udp" and size:  # Several packets of data are a connection, seen from one side.
        repeats = (1, 1)
    answered_syn = rng.any_of(ways.SYN_REFUSED, ways.SYN_ABANDONED, ways.HALF_OPEN)
    ignored, handled = {
        "syn": (ways.SYN_IGNORED, answered_syn),
        "ack": (ways.ACK_IGNORED, ways.ACK_RESET),
        "udp": (ways.UDP_IGNORED, ways.UDP_EMPTY),
        "ping": (ways.PING_IGNORED, ways.PING_ANSWERED),
    }[kind]
    mix = {replace(ignored, src_packets=repeats, src_size=payload): 1 - handled_share}
    handled = replace(handled, src_size=payload) if handled.src_packets == (1, 1) else handled
    mix[handled] = mix.get(handled, 0) + handled_share
    return (ways.ECHO if kind == "ping" else port), mix
