"""Simulate harmless clients that reach many hosts or many ports, as scanners do."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import IPV4_PREFIX, concat_flows
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import Episode, harmless

_TRACEROUTE_PORT = 33434  # Assigned by IANA.


def browsing(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate web browsing, from one busy desktop up to a whole office behind a proxy or NAT."""
    count = rng.size(200, 20_000)
    servers = hosts.clustered(max(count // rng.size(2, 30), 20), max_per_subnet=30)
    failing = rng.scale(0.002, 0.25)
    mix = rng.any_of(
        {ways.SESSION: 1, ways.EMPTY_SESSION: rng.share(0, 0.2), ways.SYN_RETRIED: failing},
        {ways.SESSION: 1, ways.KEEPALIVE: rng.share(0, 0.5), ways.SYN_REFUSED: failing},
        {ways.UDP_SESSION: 1, ways.UDP_RETRIED: failing},
    )
    times_s = rng.arrivals(count, rng.scale(0.2, 500))
    targets = servers[rng.popular(len(servers), count)]
    port = rng.weighted({443: 4, 80: 1})
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, port, mix))


def gateway(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate several kinds of client at once behind one NAT address."""
    behind = replace(hosts, gateway=hosts.insider())
    others = (relay, file_sharing, choosing_a_server, traceroute, call_setup, file_transfer)
    parts = [browsing, *(make for make in others if rng.happens(0.6))]
    return harmless(concat_flows([make(rng, behind).flows for make in parts]))


def cut_off(rng: Distributions, hosts: Hosts) -> Episode:
    """A client's uplink is down or filtered, or its old connections have been forgotten."""
    servers = hosts.clustered(rng.size(10, 160), max_per_subnet=8)
    count = int(len(servers) * rng.scale(1, 30))
    failure = rng.any_of(
        *(ways.SYN_RETRIED, ways.SYN_IGNORED, ways.SYN_REFUSED, ways.UDP_RETRIED),
        *(ways.ACK_IGNORED, ways.ACK_RESET, ways.FIN_IGNORED, ways.KEEPALIVE),
    )
    port = rng.any_of(53, 123, 443) if failure is ways.UDP_RETRIED else rng.any_of(80, 443)
    times_s = rng.arrivals(count, rng.scale(0.05, 20))
    targets = servers[rng.popular(len(servers), count)]
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, port, {failure: 1}))


def relay(rng: Distributions, hosts: Hosts) -> Episode:
    """A resolver, a mail server or the like contacts thousands of others on one port."""
    count = rng.size(300, 15_000)
    servers = hosts.clustered(count // rng.size(1, 10), max_per_subnet=4)
    failing = rng.scale(0.01, 0.5)
    port, mix = rng.any_of(
        (53, {ways.UDP_ANSWERED: 1, ways.UDP_IGNORED: failing}),
        (rng.any_of(53, 123), {ways.UDP_ANSWERED: 1, ways.UDP_IGNORED: failing}),
        (rng.service_port(), {ways.SESSION: 1, ways.SYN_RETRIED: failing}),
    )
    times_s = rng.arrivals(count, rng.scale(0.3, 1000))
    targets = servers[rng.popular(len(servers), count)]
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, port, mix))


def file_sharing(rng: Distributions, hosts: Hosts) -> Episode:
    """A client tries many peers, most of them offline. Some use the program's default port."""
    peers = hosts.scattered(rng.size(50, 6000))
    ports = rng.numpy.integers(1025, 65536, len(peers))
    ports[rng.mask(rng.share(0.05, 0.7), len(peers))] = rng.size(1025, 65535)
    down, source = rng.share(0.3, 0.97), hosts.insider()
    batches = []
    for mix, src_ports in (
        ({ways.SYN_RETRIED: down, ways.SYN_REFUSED: down / 5, ways.SESSION: 1 - down}, None),
        ({ways.UDP_RETRIED: down, ways.UDP_ANSWERED: 1 - down}, rng.size(1025, 65535)),
    ):
        picks = rng.numpy.integers(0, len(peers), int(len(peers) * rng.scale(0.5, 3)))
        times_s = rng.arrivals(len(picks), rng.scale(0.3, 100))
        batches.append(ways.build(rng, times_s, source, peers[picks], ports[picks], mix, src_ports))
    return harmless(concat_flows(batches))


def choosing_a_server(rng: Distributions, hosts: Hosts) -> Episode:
    """A game, a VPN or a name service measures its distance to each of its servers."""
    servers = hosts.clustered(rng.size(15, 400), max_per_subnet=5)
    down = rng.share(0, 0.4)
    service, mix = rng.any_of(
        (ways.ECHO, {ways.PING_ANSWERED: 1 - down, ways.PING_IGNORED: down}),
        (rng.service_port(), {ways.UDP_ANSWERED: 1 - down, ways.UDP_RETRIED: down}),
        (443, {ways.UDP_ANSWERED: 1 - down, ways.UDP_RETRIED: down}),
        (443, {ways.EMPTY_SESSION: 1 - down, ways.SYN_RETRIED: down}),
    )
    targets = np.tile(servers, rng.size(1, 3))
    times_s = rng.arrivals(len(targets), rng.scale(0.5, 500))
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, service, mix))


def monitoring(rng: Distributions, hosts: Hosts) -> Episode:
    """A poller checks the same hosts in every round, and nearly all of them are up."""
    count, down = rng.size(10, 400), rng.share(0, 0.12)
    spread = rng.scale(1 if count < 130 else 2, 4)  # Hosts seldom fill most of a subnet.
    watched = rng.numpy.permutation(hosts.adjacent(int(count * spread)))[:count]
    handshake = rng.any_of(ways.HALF_OPEN, ways.EMPTY_SESSION)  # A load balancer's check.
    service, mix = rng.any_of(
        (ways.ECHO, {ways.PING_ANSWERED: 1 - down, ways.PING_IGNORED: down}),
        (rng.any_of(161, 137), {ways.UDP_ANSWERED: 1 - down, ways.UDP_RETRIED: down}),
        (rng.service_port(), {ways.SESSION: 1 - down, ways.SYN_RETRIED: down}),
        (rng.any_of(80, rng.service_port()), {handshake: 1 - down, ways.SYN_REFUSED: down}),
    )
    period_s = rng.any_of(15, 60, 300, rng.scale(0.7, 10))
    rounds = np.arange(rng.size(3, 30 if period_s > 10 else 15_000 // count)) * period_s
    round_s = rng.scale(0.1, min(period_s, 15))
    times_s = np.add.outer(rounds, rng.arrivals(count, count / round_s)).ravel()
    targets = np.tile(watched, len(rounds))
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, service, mix))


def deployment(rng: Distributions, hosts: Hosts) -> Episode:
    """Backups, inventories and updates reach every host of a subnet, and exchange real data."""
    count, down = rng.size(20, 500), rng.share(0, 0.1)
    work = replace(ways.SESSION, src_packets=(10, 500), dst_packets=(10, 500), src_size=(100, 1400))
    targets = np.tile(hosts.adjacent(count), rng.size(1, 4))
    times_s = rng.arrivals(len(targets), rng.scale(0.05, 50))
    port, mix = rng.any_of(22, 445, rng.service_port()), {work: 1, ways.SYN_RETRIED: down}
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, port, mix))


def traceroute(rng: Distributions, hosts: Hosts) -> Episode:
    source, targets = hosts.insider(), hosts.scattered(rng.size(1, 4))
    probes, runs = rng.size(15, 96), rng.size(1, 12)
    run, probe = np.divmod(np.arange(probes * runs), probes)
    times_s = rng.arrivals(len(run), rng.scale(0.2, 500)) + run * rng.scale(1, 300)
    mix = {rng.any_of(ways.UDP_EMPTY, ways.UDP_IGNORED): 1.0}
    ports, src_ports = _TRACEROUTE_PORT + probe, rng.tool_ports(len(run))
    flows = ways.build(rng, times_s, source, targets[run % len(targets)], ports, mix, src_ports)
    routers = hosts.scattered(probes // 3)
    times_s = times_s[: len(routers)]
    errors = ways.build(rng, times_s, routers, source, ways.TIME_EXCEEDED, {ways.ICMP_ERROR: 1})
    return harmless(concat_flows([flows, errors]))


def call_setup(rng: Distributions, hosts: Hosts) -> Episode:
    """A call tries one high port after another to get through the other side's NAT."""
    count = rng.size(8, 120)
    ports = rng.any_of(rng.client_ports(count), rng.size(2000, 60_000) + np.arange(count) % 40)
    mix = {ways.UDP_RETRIED: 1, ways.UDP_SESSION: rng.scale(0.01, 2)}
    times_s = rng.arrivals(count, rng.scale(0.02, 200))
    src_ports = rng.tool_ports(count)
    return harmless(ways.build(rng, times_s, hosts.insider(), hosts.one(), ports, mix, src_ports))


def file_transfer(rng: Distributions, hosts: Hosts) -> Episode:
    """Passive FTP, RPC and media servers agree on a new port for every transfer."""
    count = rng.size(20, 3000)
    way = rng.any_of(ways.DOWNLOAD, ways.UPLOAD, ways.SESSION, ways.UDP_SESSION)
    failure = ways.UDP_RETRIED if way is ways.UDP_SESSION else ways.EMPTY_SESSION
    mix = {way: 1, failure: rng.share(0, 0.15)}
    times_s = rng.arrivals(count, rng.scale(0.05, 100))
    ports = rng.client_ports(count)
    return harmless(ways.build(rng, times_s, hosts.insider(), hosts.one(), ports, mix))


def many_services(rng: Distributions, hosts: Hosts) -> Episode:
    """A client uses many services of one host, as a poller or a domain member does."""
    ports = np.array([rng.service_port() for _ in range(rng.size(4, 14))])
    count = rng.size(30, 3000)
    way = rng.any_of(ways.SESSION, ways.EMPTY_SESSION, ways.SYN_RETRIED, ways.SYN_REFUSED)
    times_s = rng.arrivals(count, rng.scale(0.02, 8))
    picks = ports[rng.popular(len(ports), count)]
    return harmless(ways.build(rng, times_s, hosts.insider(), hosts.one(), picks, {way: 1}))


def announcements(rng: Distributions, hosts: Hosts) -> Episode:
    """Hosts send discovery messages by multicast and broadcast, which no single host answers."""
    count = rng.size(50, 5000)
    groups = IPV4_PREFIX | 239 << 24 | rng.numpy.integers(0, 255, rng.size(1, 200))
    senders = hosts.adjacent(rng.size(1, 400))
    ports = np.array([rng.service_port() for _ in range(rng.size(1, 60))])
    service, way = rng.any_of(
        (rng.numpy.choice(ports, count), ways.UDP_RETRIED),
        (np.full(count, ways.UNREACHABLE), replace(ways.ICMP_ERROR, src_packets=(1, 5))),
    )
    times_s = rng.arrivals(count, rng.scale(0.1, 200))
    sources, targets = (rng.numpy.choice(pool, count) for pool in (senders, groups))
    return harmless(ways.build(rng, times_s, sources, targets, service, {way: 1}))


def neighbour_discovery(rng: Distributions, hosts: Hosts) -> Episode:
    """A router looks for each host of its segment. Many logs record the answers separately."""
    # Hosts that choose their own IPv6 addresses do not look like neighbours.
    known = rng.any_of(hosts.adjacent, hosts.scattered)(rng.size(20, 5000))
    rounds = rng.any_of(1.0, rng.scale(1, 5))  # After a restart it asks for each just once.
    targets = rng.numpy.permutation(np.resize(known, int(len(known) * rounds)))
    size, answered = rng.any_of((0, 0), (16, 32)), rng.any_of(0.0, rng.share(0, 1))
    asked = replace(ways.PING_IGNORED, src_packets=(1, rng.size(1, 30)), src_size=size)
    mix = {asked: 1 - answered, replace(asked, dst_packets=(1, 1), dst_size=size): answered}
    times_s = rng.arrivals(len(targets), rng.scale(0.05, 200))
    return harmless(ways.build(rng, times_s, hosts.insider(), targets, ways.SOLICITATION, mix))
