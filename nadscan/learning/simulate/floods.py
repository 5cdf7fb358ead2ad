"""Floods: far more packets at one victim than any use of it would explain."""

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
    """Each packet has a new source port, or a new and made-up source."""
    count = rng.size(1500, 40_000)
    senders = rng.one_of({1: 4, rng.size(2, 300): 2, count: 4})
    sources = hosts.scattered(senders)[rng.numbers.permutation(count) % senders]
    service, mix = _packets(rng, is_spoofed=senders == count)
    first = next(iter(mix))
    # A single source's packets to random ports are a port scan, unless they carry a load.
    may_spray = senders > 20 or first.src_size[0] >= 400
    sprays = may_spray and service != ways.ECHO and rng.happens(0.3)
    # A client in a tight loop can be refused a hundred times a second.
    may_be_retries = senders < count and ways.SYN_REFUSED in mix
    slowest_per_s = 300 if first.protocol == UDP else 200 if may_be_retries else 50
    flows = ways.build(
        rng,
        rng.arrivals(count, rng.scale(slowest_per_s, 100_000)),
        hosts.insider() if senders == 1 else sources,
        hosts.insider(),
        rng.numbers.integers(1, 65536, count) if sprays else service,
        mix,
    )
    # The start of one source's spray is no more harmless than a port scan is.
    looks_like_scan = sprays and senders <= 20
    progress = np.arange(count) / _SURE_AT_FLOWS
    return attack(flows, FLOOD, progress.clip(0.5) if looks_like_scan else progress)


def enormous_flows(rng: Distributions, hosts: Hosts) -> Episode:
    """Floods that keep their addresses and ports, so that each is a single flow."""
    count, size = 40, rng.size(1, 1450)
    ping, answered_ping, datagram = (
        replace(exchange, src_packets=(1, 1), src_size=(size, size))
        for exchange in (ways.PING_IGNORED, ways.PING_ANSWERED, ways.UDP_IGNORED)
    )
    port = rng.any_of(80, rng.service_port())
    exchange, service, slowest_per_s = rng.any_of(
        (ping, ways.ECHO, 400),
        (answered_ping, ways.ECHO, 400),
        (ways.SYN_IGNORED, port, 400),
        (ways.UDP_EMPTY, port, 400),
        (datagram, rng.any_of(53, 80, 123, rng.size(1, 400)), 600),
        # Video and tunnels reach thousands of UDP packets a second in one direction.
        (datagram, rng.any_of(443, rng.size(1025, 65535)), 8000),
    )
    flows = ways.build(
        rng,
        rng.arrivals(count, 0.05),
        hosts.scattered(count)[rng.popular(count, count)],
        hosts.scattered(count)[rng.popular(count, count)],
        service,
        {exchange: 1},
    )
    per_s = rng.scales(slowest_per_s, rng.any_of(20 * slowest_per_s, 1_000_000), count)
    # For longer than any harmless stream, or its length alone would clear a flood.
    lengths_s = rng.scales(0.2, 40_000, count)
    packets = np.maximum(per_s * lengths_s, 2 * slowest_per_s + 1000)
    return attack(ways.stream(rng, flows, packets, per_s), FLOOD, np.ones(count))


def _packets(rng: Distributions, is_spoofed: bool) -> tuple[int, dict[Exchange, float]]:
    """The service under attack, and how its flows go."""
    port = rng.any_of(*EVERYDAY_PORTS) if rng.happens(0.6) else rng.service_port()
    kind = rng.one_of({"syn": 5, "udp": 3, "ack": 1, "ping": 3 * is_spoofed})
    coping = rng.any_of(0.0, 1.0, rng.share(0, 1))
    # A tool that runs out of source ports comes round to the same flows again.
    repeats = (1, 1) if is_spoofed or rng.happens(0.7) else (1, rng.size(2, 60))
    size = rng.one_of({0: 2 if kind == "udp" else 8, rng.size(1, 399): 1, 1000: 1.5})
    load = (400, 1450) if size == 1000 else (size, size)
    if kind != "udp" and size:  # Several packets of data are a connection, seen from one side.
        repeats = (1, 1)
    ignored, met = {
        "syn": (
            ways.SYN_IGNORED,
            rng.any_of(ways.SYN_REFUSED, ways.SYN_ABANDONED, ways.HALF_OPEN),
        ),
        "ack": (ways.ACK_IGNORED, ways.ACK_RESET),
        "udp": (ways.UDP_IGNORED, ways.UDP_EMPTY),
        "ping": (ways.PING_IGNORED, ways.PING_ANSWERED),
    }[kind]
    mix = {replace(ignored, src_packets=repeats, src_size=load): 1 - coping}
    met = replace(met, src_size=load) if met.src_packets == (1, 1) else met
    mix[met] = mix.get(met, 0) + coping
    return (ways.ECHO if kind == "ping" else port), mix
