"""Simulate floods and reflection, and harmless replies that resemble reflection."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, concat_flows
from nadscan.core.ports import AMPLIFIER_PORTS, DNS_PORT, EVERYDAY_PORTS, NTP_PORT
from nadscan.core.protocols import UDP
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import FLOOD, REFLECTION, Episode, attack, harmless
from nadscan.learning.simulate.exchanges import Exchange, Range

_SURE_AT_FLOWS = 500
_NETBIOS, _SNMP, _SSDP, _MDNS = 137, 161, 1900, 5353
# Payload bytes per packet, and packets per request. Other amplifiers use `_ANY_REPLY`.
_REPLIES: dict[int, tuple[Range, Range]] = {
    DNS_PORT: ((500, 1470), (1, 3)),
    NTP_PORT: ((430, 490), (1, 100)),
    _SSDP: ((250, 450), (1, 15)),
}
_ANY_REPLY = ((300, 1470), (1, 30))
_SURE_AT_REPLIES, _SURE_AT_PACKETS = 200, 5000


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


def amplification(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate reflection as the victim's network sees it, with only the replies."""
    port, size, burst = _amplifier(rng)
    reflectors = hosts.scattered(rng.size(3, 5000))
    # With one forged port, all that a reflector sends is one flow.
    one_port = rng.any_of(80, rng.any_of(*EVERYDAY_PORTS), rng.size(1025, 65535), None, None)
    count = len(reflectors) if one_port else rng.size(600, 30_000)
    times_s = rng.arrivals(count, rng.scale(30, 50_000))
    sources, victim = reflectors[rng.numpy.permutation(count) % len(reflectors)], hosts.insider()
    dst_ports = one_port or rng.numpy.integers(1025, 65536, count)
    way = replace(ways.UDP_IGNORED, src_packets=(1, 1) if one_port else burst, src_size=size)
    flows = ways.build(rng, times_s, sources, victim, dst_ports, {way: 1}, port)
    return _reflection(_sustained(rng, flows) if one_port else flows, "src")


def abused_servers(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate reflection as the reflectors' network sees it, with the forged requests too."""
    port, size, burst = _amplifier(rng)
    servers = rng.any_of(hosts.adjacent, hosts.scattered)(rng.size(1, 300))
    keeps_port = rng.happens(0.4)
    count = len(servers) if keeps_port else rng.size(600, 20_000)
    way = replace(ways.UDP_ANSWERED, src_size=(8, 50), dst_size=size, dst_packets=burst)
    times_s = rng.arrivals(count, rng.scale(40, 20_000))
    flows = ways.build(rng, times_s, hosts.one(), np.resize(servers, count), port, {way: 1})
    return _reflection(_sustained(rng, flows) if keeps_port else flows, "dst")


def smurf(rng: Distributions, hosts: Hosts) -> Episode:
    """Whole subnets answer pings that were sent to their broadcast addresses."""
    count, size = rng.size(5, 3000), rng.any_of(56, rng.size(8, 1450))
    senders = rng.any_of(hosts.adjacent(count), np.unique(hosts.clustered(count, 200)))
    way = replace(ways.PING_IGNORED, src_packets=(1, 1), src_size=(size, size))
    times_s = rng.arrivals(len(senders), rng.scale(50, 100_000))
    flows = ways.build(rng, times_s, senders, hosts.insider(), ways.ECHO_REPLY, {way: 1})
    return _reflection(_sustained(rng, flows), "src")


def large_answers(rng: Distributions, hosts: Hosts) -> Episode:
    """Resolvers fetch signatures and pollers walk tables, seen from the client or the server."""
    count, one = rng.size(100, 15_000), hosts.insider()
    answer_size = rng.size(50, 700), rng.any_of(900, 1232, 1400)
    lookup = replace(ways.UDP_ANSWERED, src_size=(30, 70), dst_size=answer_size)
    walk = replace(ways.UDP_SESSION, src_size=(40, 70), dst_size=(200, 1400))
    dns, snmp = (DNS_PORT, lookup, 5000), (_SNMP, walk, 20)
    port, way, max_per_s = rng.any_of(dns, dns, snmp)
    many = hosts.clustered(rng.size(1, count // 3), max_per_subnet=4)
    many = many[rng.popular(len(many), count)]
    source, target = (one, many) if rng.happens(0.7) else (many, one)
    times_s = rng.arrivals(count, rng.scale(max_per_s / 500, max_per_s))
    flows = ways.build(rng, times_s, source, target, port, {way: 1})
    flows["dst_bytes"] = np.rint(flows["dst_bytes"] / flows["dst_packets"] * flows["src_packets"])
    flows["dst_packets"] = flows["src_packets"]
    return harmless(flows)


def chatter(rng: Distributions, hosts: Hosts) -> Episode:
    """Name services and devices use fixed ports, so that hours of traffic are one flow."""
    count, port = rng.size(20, 60), rng.any_of(DNS_PORT, NTP_PORT, _NETBIOS, _SNMP, _SSDP, _MDNS)
    senders, targets = hosts.adjacent(count), hosts.recurring(count)
    way = replace(ways.UDP_IGNORED, src_size=(40, 1400))
    times_s = rng.arrivals(count, 0.05)
    targets |= 0xFF * rng.happens(0.4)  # The subnets' broadcast addresses.
    dst_port = rng.any_of(port, rng.size(32768, 65535))
    flows = ways.build(rng, times_s, senders, targets, dst_port, {way: 1}, port)
    per_s = rng.scale(0.05, 30)
    return harmless(_repeated(flows, np.ceil(per_s * rng.scales(10, 20_000, count)), per_s))


def discovery(rng: Distributions, hosts: Hosts) -> Episode:
    """Each member of a group answers a multicast query, from an address that was never queried."""
    members, asker = hosts.adjacent(rng.size(3, 120)), hosts.insider()
    if rng.happens(0.3):
        way = replace(ways.PING_IGNORED, src_packets=(1, 1), src_size=(32, 56))
        times_s = rng.arrivals(len(members), rng.scale(100, 50_000))
        flows = ways.build(rng, times_s, members, asker, ways.ECHO_REPLY, {way: 1})
        return harmless(_repeated(flows, rng.size(1, 300), per_s=1))
    port = rng.any_of(_SSDP, _SSDP, _NETBIOS, _MDNS, 3702)
    way = replace(ways.UDP_RETRIED, src_packets=(1, rng.size(1, 20)), src_size=(60, 1200))
    rounds = []
    for start_s in np.arange(rng.size(1, 20)) * rng.scale(30, 300):
        times_s = start_s + rng.arrivals(len(members), len(members) / rng.scale(0.05, 5))
        dst_port = port if port in (_NETBIOS, _MDNS) else rng.size(32768, 65535)
        rounds.append(ways.build(rng, times_s, members, asker, dst_port, {way: 1}, port))
    return harmless(concat_flows(rounds))


def _amplifier(rng: Distributions) -> tuple[int, Range, Range]:
    """Choose an amplifier's port, its packet size, which hardly varies, and packets per request."""
    port = rng.any_of(DNS_PORT, DNS_PORT, NTP_PORT, _SSDP, rng.any_of(*AMPLIFIER_PORTS))
    sizes, (min_packets, max_packets) = _REPLIES.get(port, _ANY_REPLY)
    size = rng.scale(*sizes)
    burst = rng.any_of(1, rng.size(int(min_packets), int(max_packets)))
    return port, (size * rng.any_of(1, 1, 0.75 if size > 1200 else 0.9), size), (burst, burst)


def _sustained(rng: Distributions, flows: Flows) -> Flows:
    """Make each flow last the whole attack. The fewer the reflectors, the more each must send."""
    per_s = max(rng.scale(300, 300_000) / len(flows), 5)
    packets = per_s * rng.scale(3, 600)
    return _repeated(flows, np.ceil(packets * rng.scales(0.6, 1.5, len(flows))), per_s)


def _repeated(flows: Flows, times: Array | int, per_s: float) -> Flows:
    for column in COUNT_COLUMNS:
        flows[column] *= times
    flows["duration_s"] = (times - 1) / per_s
    return flows


def _reflection(flows: Flows, replying_side: str) -> Episode:
    packets = np.cumsum(flows[f"{replying_side}_packets"])
    progress = np.maximum(np.arange(len(flows)) / _SURE_AT_REPLIES, packets / _SURE_AT_PACKETS)
    # The first replies are too few to be sure of, but they are not labelled harmless.
    return attack(flows, REFLECTION, progress.clip(0.5))
