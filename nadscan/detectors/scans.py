"""Find port scans and host sweeps at any pace, by one source or shared by many.

As in the threshold random walk (Jung, Paxson, Berger and Balakrishnan, 2004), the evidence is first
contacts that fail. Clients fail too, but they return to the same targets, and get work done there.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from nadscan.core.addresses import is_within
from nadscan.core.flow import SECOND_US, Array, Mask, State, Zone, is_among, is_icmp
from nadscan.core.icmp import is_untyped_icmp
from nadscan.core.names import has_name
from nadscan.core.ports import EVERYDAY_PORTS, FIRST_CLIENT_PORT, SMTP_PORT, is_service_port
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import HOST_SWEEP, PORT_SCAN, Precedence
from nadscan.detectors.probes import LOOPBACK, MIN_FAN_OUT, Probes
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features import window
from nadscan.features.groups import Groups, Sample, ratio
from nadscan.features.keys import CONVERSATION
from nadscan.features.rhythm import rhythms_of
from nadscan.incidents.zones import is_from_own_host

_SHARED_SCAN = replace(PORT_SCAN, group_by=("src_subnet",), precedence=Precedence.SHARED_SCAN)
_SHARED_SWEEP = replace(HOST_SWEEP, group_by=("src_subnet",), precedence=Precedence.SHARED_SWEEP)
KINDS = {
    "src": (HOST_SWEEP, PORT_SCAN),
    "src_subnet": (_SHARED_SWEEP, _SHARED_SCAN),
}
SHARED_PORT_SCAN = replace(_SHARED_SCAN, group_by=("dst",))

_TARGET = ("dst", "protocol", "service")
_ROUTINE_VISITS, _AMPLE_VISITS = 4, 12
_SHARED_SPAN_US, _MAX_PORTS_EACH = 2 * 3600 * SECOND_US, 100
_FLOOD_TEXT = "the model classes it as a flood"


def by_source(sample: Sample) -> Iterator[Assessment]:
    """Own hosts share a subnet, and between them fail at many things, so they are judged alone."""
    sample = sample.where(~(sample["is_turned"] & (sample.flows["src_port"] == SMTP_PORT)))
    is_failed = (sample["outcome"] != window.NO) & (sample["weight"] == 1)
    is_failed |= (sample["scan_score"] > 0) | is_icmp(sample.flows)
    for who, is_judged in (("src", True), ("src_subnet", ~is_from_own_host(sample.flows))):
        source = sample.by(who).where(is_failed & is_judged)
        is_wanted = is_judged & (source.distinct(*_TARGET) >= MIN_FAN_OUT)
        if (is_wanted := is_wanted & (who == "src" or source.distinct("src") > 2)).any():
            yield _assess(sample.where(is_wanted), who)


def _assess(sample: Sample, who: str) -> Assessment:
    """A source's probes fall into sweeps of one service, scans of some hosts, and the rest."""
    flows, keys, probes = sample.flows, sample.keys, Probes.of(sample)
    is_port = probes.is_probe & ~is_icmp(flows)
    ports = sample.by(who, "dst").where(is_port).distinct("service") * ~is_icmp(flows)
    is_deep = ports >= MIN_FAN_OUT
    service = sample.by(who, "protocol", "service").where(probes.is_probe & ~is_deep)
    is_swept = ~is_deep & (service.distinct("dst") >= MIN_FAN_OUT)
    swept_ports = sample.by(who, "network").where(is_swept & is_port).distinct("service")
    is_swept &= swept_ports < MIN_FAN_OUT
    alike = sample.by(who).split(np.where(is_swept, keys["protocol", "service"], -1 - is_deep))
    # Each network is judged apart. A sweep's scattered targets are judged together.
    near = service.split(keys["network",]).distinct("dst")
    stands_out = (flows["dst_zone"] == Zone.INSIDE) | (10 * near >= service.distinct("dst"))
    is_near = ~is_swept | (near >= MIN_FAN_OUT) & stands_out
    is_routine = _is_routine(alike, probes)
    entity = alike.split(np.where(is_near, keys["network",], -1)).split(is_routine)

    members, alike = entity.where(probes.is_probe), alike.where(probes.is_probe)
    is_scattered = ~is_deep & (~is_near | (2 * members.size() < alike.size()))
    networks = alike.distinct("network") * is_scattered
    is_lone = ~is_swept & ~is_deep & ~is_service_port(flows["dst_port"])
    lone = sample.by(who).where(is_port).mean(is_lone) * is_swept * (networks > MIN_FAN_OUT)
    routine = members.mean(is_routine & (flows["src_zone"] != Zone.OUTSIDE))
    signs = chain(
        [
            Sign("ports_per_host", members.mean(ports), "it tries many ports of one host"),
            Sign("networks", networks, "the targets are scattered over {:,.0f} networks"),
            Sign("peer_ports", lone, "{:.0%} of its peers use other ports, as in file sharing"),
            Sign("routine", routine, "it repeats at a fixed interval, as a monitor does"),
        ],
        _signs_of_scanners(members, probes),
        _signs_of_clients(entity, probes),
        _signs_of_sharing(members) if who != "src" else (),
    )
    is_scan = members.where(is_port).distinct("service") >= MIN_FAN_OUT
    members = members.where(is_scan | (members.distinct("dst") >= MIN_FAN_OUT // 2))
    return Assessment("scan", members, signs, KINDS[who], is_scan)


def _is_routine(alike: Groups, probes: Probes) -> Mask:
    """Mark the conversations that keep a period, or have too many visits for that to matter.

    A worm comes round too, but a monitor's list has something on it that is up.
    """
    sample, conversation = alike.sample, alike.sample.by(*CONVERSATION)
    visits = conversation.sum(probes.visits)
    found = (visits >= _AMPLE_VISITS) | (conversation.max(probes.visits) >= _ROUTINE_VISITS)
    is_open = ~found & (visits >= _ROUTINE_VISITS) & (conversation.sum(probes.is_probe) > 0)
    is_half_open = sample.flows["state"] == State.RSTO  # Load balancers check so.
    is_open &= alike.mean(probes.is_up | is_half_open) > 0.02
    if len(rows := np.flatnonzero(is_open)):
        rhythm = rhythms_of(sample.flows.take(rows), conversation.ids[rows], min_gaps=2, min_s=10)
        found[rows] = rhythm["contacts"] > 0
    return np.asarray(found)


def _signs_of_scanners(members: Groups, probes: Probes) -> Iterator[Sign]:
    sample, flows = members.sample, members.sample.flows
    failed = members.where(probes.is_telling).distinct(*_TARGET)
    yield Sign("failed_targets", failed, "at least {:,.0f} probes failed")
    # A resolver asks thousands of servers, and a one-way tap shows none of their answers.
    is_look_up = (flows["protocol"] == UDP) & is_among(flows["dst_port"], EVERYDAY_PORTS)
    # Some logs take a server on an unusual port for the source, and its clients for targets.
    is_reply = (flows["dst_port"] >= FIRST_CLIENT_PORT) & (flows["src_bytes"] > 0)
    is_excused = probes.is_stray | is_look_up | is_reply & (members.distinct("service") > 1)
    dead = members.where(~probes.is_up & ~is_excused).distinct(*_TARGET)
    yield Sign("dead_targets", dead, "no normal client fails so often")
    flagged = members.mean(sample["scan_score"] / 100)
    yield Sign("model", flagged, "the model classes its flows as probes")
    is_outsider = ~is_from_own_host(flows)
    yield Sign("outsider", members.mean(is_outsider), "it is not one of your hosts")
    yield Sign("crafted", members.mean(probes.is_crafted), "the probes all come from one port")


def _share_of_range(entity: Groups) -> Array:
    """Own hosts poll whole ranges by ping and SNMP, so only their TCP counts."""
    flows, subnet = entity.sample.flows, entity.split(entity.sample.keys["subnet",])
    octets, counts = flows["dst_low"] & 0xFF, ~is_from_own_host(flows) | (flows["protocol"] == TCP)
    width = (subnet.max(octets) - subnet.min(octets) + 1).clip(MIN_FAN_OUT)
    return entity.mean(subnet.distinct("dst") / width * counts)


def _signs_of_clients(entity: Groups, probes: Probes) -> Iterator[Sign]:
    sample, flows, members = entity.sample, entity.sample.flows, entity.where(probes.is_probe)
    targets, conversation = entity.where(entity.firsts(*_TARGET)), sample.by(*CONVERSATION)
    outcome, is_outside = sample["outcome"], flows["src_zone"] == Zone.OUTSIDE

    def share_of_targets(mask: Mask) -> Array:
        weights = conversation.min(sample["weight"])
        return ratio(targets.sum(weights * (conversation.sum(mask) > 0)), targets.sum(weights))

    # The Internet's scanners return daily.
    visits = targets.median(conversation.sum(probes.visits)) / np.where(is_outside, 4, 1)
    yield Sign("visits", visits, "it returns to the same targets")
    is_flood = (sample["flood_score"] > 0) & ~sample["is_turned"]
    yield Sign("flood", share_of_targets(is_flood), _FLOOD_TEXT)
    worked = share_of_targets((outcome == window.NO) & ~probes.is_probe & ~is_flood)
    # A worm talks to each host that it finds, but no client goes through a range.
    filled = _share_of_range(entity)
    yield Sign("dense", filled, "it tried {:.0%} of the addresses in a range")
    is_range, text = filled > 0.8, "it exchanged data with {:.0%} of its targets"
    yield Sign("work", worked * ~is_range, text)
    yield Sign("work_in_range", worked * is_range, text)
    listed = share_of_targets(probes.is_up & (outcome != window.UNKNOWN))
    listed *= (is_far := members.distinct("network") > MIN_FAN_OUT)
    yield Sign("listed", listed, "{:.0%} of its scattered targets answer, as if from a list")
    errors = members.mean(is_untyped_icmp(flows) & is_far)
    yield Sign("errors", errors, "it may be answering a flood with ICMP errors")
    is_everyday = is_among(flows["dst_port"], EVERYDAY_PORTS) & (flows["dst_zone"] != Zone.INSIDE)
    yield Sign("everyday", members.mean(is_everyday & ~is_outside), "that port is in everyday use")
    is_named = has_name(flows) & (members.distinct("dst") >= MIN_FAN_OUT)
    yield Sign("named", members.mean(is_named), "its targets were looked up by name")
    is_local = is_within(flows, "src", LOOPBACK)
    yield Sign("loopback", members.mean(is_local), "it is a local program trying a few ports")

    is_high = (flows["protocol"] == UDP) & ~is_service_port(flows["dst_port"])
    is_tunnel = is_high & (np.minimum(flows["src_packets"], flows["dst_packets"]) >= MIN_FAN_OUT)
    traversal = members.mean(is_high & (sample.by("src", "dst").sum(is_tunnel) > 0))
    yield Sign("traversal", traversal, "it has a tunnel to that host, as after NAT traversal")
    # Backscatter goes to random ports, of which under 2% are servers'. An ACK scan draws resets.
    is_reset = sample["is_turned"] & (flows["dst_packets"] > 0) & (flows["state"] == State.RSTRH)
    strays = members.mean(probes.is_stray & ~is_reset & (sample["scan_score"] == 0))
    yield Sign("strays", strays, "{:.0%} of its packets look like a server's replies")


def _signs_of_sharing(members: Groups) -> Iterator[Sign]:
    yield Sign("sources", members.distinct("src"), "{:,.0f} sources share the work")
    largest = members.max(members.split(members.sample.keys["src",]).size())
    yield Sign("leader", ratio(largest, members.size()), "one source does {:.0%} of the work")
    yield Sign("shared_targets", members.distinct(*_TARGET), "they tried only {:,.0f} targets")


def _is_at_system_port(sample: Sample) -> Mask:
    is_failed = (sample["outcome"] != window.NO) & ~is_icmp(sample.flows)
    return np.asarray(is_failed & (sample.flows["dst_port"] < 1024))


def by_target(sample: Sample) -> Iterator[Assessment]:
    """The Internet's background keeps trying the same few dozen system ports. A scan tries all."""
    ports = sample.by("dst").where(_is_at_system_port(sample)).distinct("service")
    if not (sample := sample.where(ports >= _MAX_PORTS_EACH // 2)):
        return
    is_probe, target, pair = Probes.of(sample).is_probe, sample.by("dst"), sample.by("dst", "src")
    is_system = _is_at_system_port(sample) & is_probe
    is_system &= pair.where(is_system).distinct("service") < _MAX_PORTS_EACH
    clock, marks = np.ascontiguousarray(sample.flows["start_us"]), is_system.astype(np.int8)
    found = window.slide(clock, _SHARED_SPAN_US, target.ids, sample.keys[_TARGET], marks)
    ports, tries = found[window.FLAGGED_DISTINCT], found[window.FLAGGED_FLOWS]
    peaks = target.where(is_system & (2 * ports > target.max(ports)))
    is_during = np.abs(clock - clock.clip(peaks.min(clock), peaks.max(clock))) <= _SHARED_SPAN_US
    members = target.where(is_during & is_probe & (pair.sum(is_system & is_during) > 0))
    weights = sample["weight"] * is_during
    floods = ratio(target.sum(weights * (sample["flood_score"] > 0)), target.sum(weights))
    signs = [
        Sign("system_ports", target.max(ports), "{:,.0f} system ports were tried within two hours"),
        Sign("tries", peaks.mean(ratio(tries, ports)), "each port was tried {:.1f} times"),
        Sign("flood", floods, _FLOOD_TEXT),
    ]
    signs += _signs_of_sharing(members)
    yield Assessment("shared_scan", members, signs, [SHARED_PORT_SCAN])
