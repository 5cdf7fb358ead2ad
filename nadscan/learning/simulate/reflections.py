"""Reflection, in which servers answer requests forged in a victim's name, and its lookalikes."""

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
# Payload bytes per packet, and packets per request. Any other amplifier may have anything.
_REPLIES: dict[int, tuple[Range, Range]] = {
    _DNS: ((500, 1470), (1, 3)),
    _NTP: ((430, 490), (1, 100)),
    _SSDP: ((250, 450), (1, 15)),
}
_ANY_REPLY = ((300, 1470), (1, 30))
_SURE_AT_FLOWS, _SURE_AT_PACKETS = 200, 5000


def amplification(rng: Distributions, hosts: Hosts) -> Episode:
    """As the victim's network sees it: nothing but the replies."""
    port, size, burst = _amplifier(rng)
    reflectors, way = hosts.scattered(rng.size(3, 5000)), ways.UDP_IGNORED
    # With one forged port, all that a reflector sends is one flow.
    one_port = rng.any_of(80, rng.any_of(*EVERYDAY_PORTS), rng.size(1025, 65535), None, None)
    count = len(reflectors) if one_port else rng.size(600, 30_000)
    flows = ways.build(
        rng,
        rng.arrivals(count, rng.scale(30, 50_000)),
        reflectors[rng.numbers.permutation(count) % len(reflectors)],
        hosts.insider(),
        one_port or rng.numbers.integers(1025, 65536, count),
        {replace(way, src_packets=(1, 1) if one_port else burst, src_size=size): 1},
        port,
    )
    return _episode(_kept_up(rng, flows) if one_port else flows, "src")


def abused_servers(rng: Distributions, hosts: Hosts) -> Episode:
    """As the reflectors' network sees it: the forged requests too."""
    port, size, burst = _amplifier(rng)
    servers = rng.any_of(hosts.adjacent, hosts.scattered)(rng.size(1, 300))
    keeps_port = rng.happens(0.4)
    count = len(servers) if keeps_port else rng.size(600, 20_000)
    way = replace(ways.UDP_ANSWERED, src_size=(8, 50), dst_size=size, dst_packets=burst)
    times_s = rng.arrivals(count, rng.scale(40, 20_000))
    flows = ways.build(rng, times_s, hosts.one(), np.resize(servers, count), port, {way: 1})
    return _episode(_kept_up(rng, flows) if keeps_port else flows, "dst")


def smurf(rng: Distributions, hosts: Hosts) -> Episode:
    """Whole subnets answer pings that were sent to their broadcast addresses."""
    count, size = rng.size(5, 3000), rng.any_of(56, rng.size(8, 1450))
    senders = rng.any_of(hosts.adjacent(count), np.unique(hosts.clustered(count, 200)))
    way = replace(ways.PING_IGNORED, src_packets=(1, 1), src_size=(size, size))
    times_s = rng.arrivals(len(senders), rng.scale(50, 100_000))
    flows = ways.build(rng, times_s, senders, hosts.insider(), ways.ECHO_REPLY, {way: 1})
    return _episode(_kept_up(rng, flows), "src")


def large_answers(rng: Distributions, hosts: Hosts) -> Episode:
    """Resolvers that fetch signatures, pollers that walk tables, and the servers that they ask."""
    count, one = rng.size(100, 15_000), hosts.insider()
    lookup = replace(
        ways.UDP_ANSWERED,
        src_size=(30, 70),
        dst_size=(rng.size(50, 700), rng.any_of(900, 1232, 1400)),
    )
    walk = replace(ways.UDP_SESSION, src_size=(40, 70), dst_size=(200, 1400))
    port, way, fastest_per_s = rng.any_of(
        (_DNS, lookup, 5000), (_DNS, lookup, 5000), (_SNMP, walk, 20)
    )
    many = hosts.clustered(rng.size(1, count // 3), max_per_subnet=4)
    many = many[rng.popular(len(many), count)]
    source, target = (one, many) if rng.happens(0.7) else (many, one)
    times_s = rng.arrivals(count, rng.scale(fastest_per_s / 500, fastest_per_s))
    flows = ways.build(rng, times_s, source, target, port, {way: 1})
    flows["dst_bytes"] = np.rint(flows["dst_bytes"] / flows["dst_packets"] * flows["src_packets"])
    flows["dst_packets"] = flows["src_packets"]
    return harmless(flows)


def chatter(rng: Distributions, hosts: Hosts) -> Episode:
    """Name services and devices keep to their own ports, so that hours of talk are one flow."""
    count, port = rng.size(20, 60), rng.any_of(_DNS, _NTP, _NETBIOS, _SNMP, _SSDP, _MDNS)
    senders, targets = hosts.adjacent(count), hosts.scattered(count)[rng.popular(count, count)]
    way = replace(ways.UDP_IGNORED, src_size=(40, 1400))
    flows = ways.build(
        rng,
        rng.arrivals(count, 0.05),
        senders,
        targets | 0xFF * rng.happens(0.4),
        rng.any_of(port, rng.size(32768, 65535)),
        {way: 1},
        port,
    )
    per_s = rng.scale(0.05, 30)
    return harmless(_repeated(flows, np.ceil(per_s * rng.scales(10, 20_000, count)), per_s))


def discovery(rng: Distributions, hosts: Hosts) -> Episode:
    """A question to a group is answered by each member, from an address that nobody asked."""
    members, asker = hosts.adjacent(rng.size(3, 120)), hosts.insider()
    if rng.happens(0.3):
        way = replace(ways.PING_IGNORED, src_packets=(1, 1), src_size=(32, 56))
        times_s = rng.arrivals(len(members), rng.scale(100, 50_000))
        flows = ways.build(rng, times_s, members, asker, ways.ECHO_REPLY, {way: 1})
        return harmless(_repeated(flows, rng.size(1, 300), per_s=1))
    port = rng.any_of(_SSDP, _SSDP, _NETBIOS, _MDNS, 3702)
    way = replace(ways.UDP_RETRIED, src_packets=(1, rng.size(1, 20)), src_size=(60, 1200))
    rounds = [
        ways.build(
            rng,
            start_s + rng.arrivals(len(members), len(members) / rng.scale(0.05, 5)),
            members,
            asker,
            port if port in (_NETBIOS, _MDNS) else rng.size(32768, 65535),
            {way: 1},
            port,
        )
        for start_s in np.arange(rng.size(1, 20)) * rng.scale(30, 300)
    ]
    return harmless(concat_flows(rounds))


def _amplifier(rng: Distributions) -> tuple[int, Range, Range]:
    """Its port, the size of its packets, which hardly varies, and their number."""
    port = rng.any_of(_DNS, _DNS, _NTP, _SSDP, rng.any_of(*AMPLIFIER_PORTS))
    sizes, (fewest, most) = _REPLIES.get(port, _ANY_REPLY)
    size = rng.scale(*sizes)
    burst = rng.any_of(1, rng.size(int(fewest), int(most)))
    return port, (size * rng.any_of(1, 1, 0.75 if size > 1200 else 0.9), size), (burst, burst)


def _kept_up(rng: Distributions, flows: Flows) -> Flows:
    """Each flow goes on for the whole attack. Few reflectors must each send more to matter."""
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
    # The first replies are no more harmless than the rest, only too few to be sure of.
    return attack(flows, REFLECTION, progress.clip(0.5))
