"""Simulate harmless traffic that is heavy or unanswered, as floods are."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import State
from nadscan.core.ports import STREAMING_SYSTEM_PORTS, TUNNEL_PORTS
from nadscan.core.protocols import ICMP, UDP
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import Episode, harmless


def busy_server(rng: Distributions, hosts: Hosts) -> Episode:
    """A server answers one load balancer, an office, or the public."""
    count, failing = rng.size(1000, 30_000), rng.scale(0.001, 0.25)
    per_s = rng.scale(5, 5000)
    # Real clients come back. Only a small share of a heavy load is from new ones.
    public = rng.size(200, count if per_s < 300 else count // 4)
    crowd = 10 * count  # In a flash crowd, however, every client is new.
    clients = hosts.scattered(rng.any_of(1, rng.size(2, 200), public, crowd))
    session = rng.any_of(ways.SESSION, ways.SHORT_SESSION)
    if rng.happens(0.3):  # An app's check for updates is the same from every client.
        packets, size = rng.size(4, 20), rng.size(30, 600)
        session = replace(ways.SHORT_SESSION, src_packets=(packets, packets), src_size=(size, size))
    wasted = rng.any_of(ways.SYN_IGNORED, ways.EMPTY_SESSION, ways.HALF_OPEN)
    port, mix = rng.any_of(
        (rng.any_of(80, 443), {session: 1, wasted: failing}),
        (rng.service_port(), {session: 1, wasted: failing}),
        (rng.any_of(53, 53, 123), {ways.UDP_ANSWERED: 1, ways.UDP_IGNORED: failing}),
        (rng.any_of(443, rng.service_port()), {ways.UDP_SESSION: 1, ways.UDP_IGNORED: 0.05}),
    )
    times_s = rng.arrivals(count, per_s)
    is_crowd = len(clients) == crowd
    sources = clients[:count] if is_crowd else clients[rng.popular(len(clients), count)]
    return harmless(ways.build(rng, times_s, sources, hosts.insider(), port, mix))


def dead_service(rng: Distributions, hosts: Hosts) -> Episode:
    """Clients or health checks keep retrying a service that is down."""
    count, clients = rng.size(100, 8000), hosts.adjacent(rng.any_of(1, rng.size(2, 200)))
    way = rng.any_of(
        *(ways.SYN_REFUSED, ways.SYN_REFUSED, ways.SYN_RETRIED, ways.SYN_IGNORED),
        *(ways.UDP_RETRIED, ways.EMPTY_SESSION),
    )
    port = rng.any_of(53, 80, 443, rng.service_port(), rng.service_port())
    times_s = rng.arrivals(count, rng.scale(0.05, 100 if way is ways.SYN_REFUSED else 20))
    sources = rng.numpy.choice(clients, count)
    return harmless(ways.build(rng, times_s, sources, hosts.insider(), port, {way: 1}))


def collector(rng: Distributions, hosts: Hosts) -> Episode:
    """A host receives one-way UDP: logs, metrics, asymmetric lookups or stale P2P traffic."""
    count, senders = rng.size(300, 10_000), hosts.scattered(rng.size(1, 3000))
    max_packets, max_size = rng.any_of(1, rng.size(1, 200)), rng.size(60, 1400)
    way = replace(ways.UDP_RETRIED, src_packets=(1, max_packets), src_size=(30, max_size))
    times_s = rng.arrivals(count, rng.scale(2, 200))
    sources = rng.numpy.choice(senders, count)
    port = rng.any_of(514, 53, rng.service_port(), rng.service_port())
    return harmless(ways.build(rng, times_s, sources, hosts.insider(), port, {way: 1}))


def long_flows(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate backups, video, tunnels and pings left running."""
    count = 60
    acknowledgements = replace(ways.ACK_IGNORED, state=rng.any_of(State.OTH, State.SH, State.S0))
    way, max_per_s = rng.any_of(
        (ways.UPLOAD, 1_000_000),
        (ways.DOWNLOAD, 500_000),
        (acknowledgements, 200_000),  # A download, seen in one direction only.
        (ways.UDP_SESSION, 200_000),
        (replace(ways.UDP_IGNORED, src_size=(60, 1400)), 4000),
        (replace(ways.UDP_IGNORED, src_size=(60, 1400)), 4000),
        (replace(ways.PING_ANSWERED, src_size=(1, 1450)), 100),
        (replace(ways.PING_IGNORED, src_size=(1, 1450)), 100),
    )
    is_ping, port = way.protocol == ICMP, rng.any_of(443, rng.service_port())
    if way.protocol == UDP:
        port = rng.any_of(rng.any_of(*STREAMING_SYSTEM_PORTS), rng.size(1025, 65535))
    times_s = rng.arrivals(count, 0.05)
    sources, targets = hosts.recurring(count), hosts.recurring(count)
    flows = ways.build(rng, times_s, sources, targets, ways.ECHO if is_ping else port, {way: 1})
    per_s = rng.scales(max_per_s / 300, max_per_s, count)
    packets = np.ceil(per_s * rng.scales(0.05, 20_000, count))
    ways.stream(rng, flows, packets, per_s)
    if way is acknowledgements and way.state == State.S0:  # The flow includes the request.
        flows["src_bytes"] = np.minimum(np.rint(rng.scales(100, 3000, count)), packets * 1000)
    return harmless(flows)


def overlay(rng: Distributions, hosts: Hosts) -> Episode:
    """A tunnel between a few hosts uses a source port for each of the flows inside it."""
    count, ends = rng.size(300, 20_000), hosts.adjacent(2 * rng.any_of(1, rng.size(1, 20)))
    sources, targets = (rng.numpy.choice(half, count) for half in np.split(ends, 2))
    way = replace(ways.UDP_IGNORED, src_size=(70, 1450))
    times_s = rng.arrivals(count, rng.scale(10, 50_000))
    flows = ways.build(rng, times_s, sources, targets, rng.any_of(*TUNNEL_PORTS), {way: 1})
    packets = np.floor(rng.scales(1, rng.any_of(2, rng.scale(2, 1e8)), count))
    return harmless(ways.stream(rng, flows, packets, rng.scales(10, 500_000, count)))


def error_messages(rng: Distributions, hosts: Hosts) -> Episode:
    """A router, or the victim of an attack, tells many senders that they cannot get through."""
    count = rng.size(30, 10_000)
    one, many = hosts.insider(), rng.any_of(hosts.scattered, hosts.adjacent)(count)
    source, target = (one, many) if rng.happens(0.7) else (many, one)
    way = replace(ways.ICMP_ERROR, src_packets=(1, rng.size(1, 300)))
    times_s = rng.arrivals(count, rng.scale(0.1, 1000))
    kind = rng.any_of(ways.UNREACHABLE, ways.TIME_EXCEEDED)
    return harmless(ways.build(rng, times_s, source, target, kind, {way: 1}))


def replies_as_flows(rng: Distributions, hosts: Hosts) -> Episode:
    """A log records some flows with the server as the source, on a port that is not well known."""
    count, clients = rng.size(50, 5000), hosts.adjacent(rng.size(1, 30))
    way = rng.any_of(
        replace(ways.UDP_IGNORED, src_size=(40, 900)),
        replace(ways.ACK_IGNORED, src_packets=(4, 60), src_size=(40, 1400)),
    )
    times_s = rng.arrivals(count, rng.scale(0.1, 200))
    targets, ports = rng.numpy.choice(clients, count), rng.client_ports(count) | 0x8000
    src_port = rng.size(1025, 30_000)
    return harmless(ways.build(rng, times_s, hosts.one(), targets, ports, {way: 1}, src_port))
