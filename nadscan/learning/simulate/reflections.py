"""Simulate reflection, in which servers answer requests with a forged source, and lookalikes."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, concat_flows
from nadscan.core.ports import AMPLIFIER_PORTS, EVERYDAY_PORTS
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import REFLECTION, Episode, attack, harmless
from nadscan.learning.simulate.exchanges import Range
from nadscan.learning.simulate.hosts import Hosts

_DNS, _NTP, _NETBIOS, _SNMP, _SSDP, _MDNS = 53, 123, 137, 161, 1900, 5353
# Payload bytes per packet, and packets per request. Other amplifiers use `_ANY_REPLY`.
_REPLIES: dict[int, tuple[Range, Range]] = {
    _DNS: ((500, 1470), (1, 3)),
    _NTP: ((430, 490), (1, 100)),
    _SSDP: ((250, 450), (1, 15)),
}
_ANY_REPLY = ((300, 1470), (1, 30))
_SURE_AT_FLOWS, _SURE_AT_PACKETS = 200, 5000


def amplification(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate the attack as the victim's network sees it, with only the replies."""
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
    return _episode(_sustained(rng, flows) if one_port else flows, "src")


def abused_servers(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate the attack as the reflectors' network sees it, with the forged requests too."""
    port, size, burst = _amplifier(rng)
    servers = rng.any_of(hosts.adjacent, hosts.scattered)(rng.size(1, 300))
    keeps_port = rng.happens(0.4)
    count = len(servers) if keeps_port else rng.size(600, 20_000)
    way = replace(ways.UDP_ANSWERED, src_size=(8, 50), dst_size=size, dst_packets=burst)
    times_s = rng.arrivals(count, rng.scale(40, 20_000))
    flows = ways.build(rng, times_s, hosts.one(), np.resize(servers, count), port, {way: 1})
    return _episode(_sustained(rng, flows) if keeps_port else flows, "dst")


def smurf(rng: Distributions, hosts: Hosts) -> Episode:
    """Whole subnets answer pings that were sent to their broadcast addresses."""
    count, size = rng.size(5, 3000), rng.any_of(56, rng.size(8, 1450))
    senders = rng.any_of(hosts.adjacent(count), np.unique(hosts.clustered(count, 200)))
    way = replace(ways.PING_IGNORED, src_packets=(1, 1), src_size=(size, size))
    times_s = rng.arrivals(len(senders), rng.scale(50, 100_000))
    flows = ways.build(rng, times_s, senders, hosts.insider(), ways.ECHO_REPLY, {way: 1})
    return _episode(_sustained(rng, flows), "src")


def large_answers(rng: Distributions, hosts: Hosts) -> Episode:
    """Resolvers fetch signatures and pollers walk tables, seen from the client or the server."""
    count, one = rng.size(100, 15_000), hosts.insider()
    answer_size = rng.size(50, 700), rng.any_of(900, 1232, 1400)
    lookup = replace(ways.UDP_ANSWERED, src_size=(30, 70), dst_size=answer_size)
    walk = replace(ways.UDP_SESSION, src_size=(40, 70), dst_size=(200, 1400))
    port, way, max_per_s = rng.any_of((_DNS, lookup, 5000), (_DNS, lookup, 5000), (_SNMP, walk, 20))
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
    count, port = rng.size(20, 60), rng.any_of(_DNS, _NTP, _NETBIOS, _SNMP, _SSDP, _MDNS)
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
    port = rng.any_of(_DNS, _DNS, _NTP, _SSDP, rng.any_of(*AMPLIFIER_PORTS))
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


def _episode(flows: Flows, replying_side: str) -> Episode:
    packets = np.cumsum(flows[f"{replying_side}_packets"])
    progress = np.maximum(np.arange(len(flows)) / _SURE_AT_FLOWS, packets / _SURE_AT_PACKETS)
    # The first replies are too few to be sure of, but they are not labelled harmless.
    return attack(flows, REFLECTION, progress.clip(0.5))
