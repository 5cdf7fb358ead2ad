"""Find port scans and host sweeps at any pace, by one source or shared by many.

As in the threshold random walk (Jung, Paxson, Berger and Balakrishnan, 2004), the evidence is first
contacts that fail. Clients fail too, but they return to the same targets, and get work done there.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Mask, State, Zone, is_among, is_icmp
from nadscan.core.names import has_name
from nadscan.core.ports import EVERYDAY_PORTS, is_service_port
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import HOST_SWEEP, PORT_SCAN, Precedence
from nadscan.detectors.groups import Assessment, Groups, Sample, ratio
from nadscan.detectors.probes import MIN_FAN_OUT, Probes
from nadscan.detectors.rhythm import rhythms_of
from nadscan.detectors.signs import MOSTLY, Sign
from nadscan.features import window
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import is_large
from nadscan.incidents.zones import is_from_own_host

SUBNET_PORT_SCAN = replace(PORT_SCAN, group_by=("src_subnet",), precedence=Precedence.SHARED_SCAN)
SUBNET_HOST_SWEEP = replace(
    HOST_SWEEP, group_by=("src_subnet",), precedence=Precedence.SHARED_SWEEP, part_of=None
)
SHARED_PORT_SCAN = replace(SUBNET_PORT_SCAN, group_by=("dst",))

_TARGET = ("dst", "protocol", "service")
_ROUTINE_VISITS, _AMPLE_VISITS, _MIN_ROUTINE_S = 4, 12, 10
_SHARED_SPAN_US, _MAX_PORTS_EACH = 2 * 3600 * SECOND_US, 100


def by_source(sample: Sample) -> Iterator[Assessment]:
    """Own hosts share a subnet, and between them fail at many things, so they are judged alone."""
    sample = sample.where(~(sample["is_turned"] & is_large(sample.flows, "dst")))
    is_own = is_from_own_host(sample.flows)
    for who, chosen in (("src", np.ones_like(is_own)), ("src_subnet", ~is_own)):
        source = sample.by(who).where(
            chosen & (sample["outcome"] != window.NO) | chosen & (sample["scan_score"] > 0)
        )
        chosen = (
            chosen
            & (source.distinct(*_TARGET) >= MIN_FAN_OUT // 2)
            & (source.distinct("src") > (who != "src"))
        )
        if chosen.any():
            yield from _assess(sample.where(chosen), who)


def _assess(sample: Sample, who: str) -> Iterator[Assessment]:
    """A source's probes fall into sweeps of one service, scans of some hosts, and the rest."""
    flows, keys, probes = sample.flows, sample.keys, Probes.of(sample)
    is_port = probes.is_probe & ~is_icmp(flows)
    ports = sample.by(who, "dst").where(is_port).distinct("service") * ~is_icmp(flows)
    service = sample.by(who, "protocol", "service").where(probes.is_probe)
    is_deep = ports >= MIN_FAN_OUT
    is_swept = ~is_deep & (service.where(~is_deep).distinct("dst") >= MIN_FAN_OUT)
    is_swept &= (
        sample.by(who, "network").where(is_swept & is_port).distinct("service") < MIN_FAN_OUT
    )
    is_near = ~is_swept | (service.split(keys["network",]).distinct("dst") >= MIN_FAN_OUT)
    is_routine = _is_routine(sample, probes)
    entity = sample.by(who).split(np.where(is_near, keys["network",], -1))
    entity = entity.split(np.where(is_swept, keys["protocol", "service"], -1 - is_deep)).split(
        is_routine
    )

    members = entity.where(probes.is_probe)
    alike = (
        sample.by(who)
        .split(np.where(is_swept, keys["protocol", "service"], -1 - is_deep))
        .where(probes.is_probe)
    )
    networks = (
        alike.distinct("network") * (~is_near | (2 * members.size() < alike.size())) * ~is_deep
    )
    is_lone = ~is_swept & ~is_deep & ~is_service_port(flows["dst_port"])
    own_ports = sample.by(who).where(is_port).mean(is_lone) * is_swept * (networks > MIN_FAN_OUT)
    signs = [
        *_signs_of_scanning(entity, probes, members.median(ports)),
        *_signs_of_clients(entity, probes, is_routine),
        Sign("networks", networks, (5, 20), -5, "the targets are scattered over {:,.0f} networks"),
        Sign(
            "peer_ports",
            own_ports,
            (0.2, 0.5),
            -8,
            "{:.0%} of its other peers have a port of their own",
        ),
    ]
    if who != "src":
        signs += _signs_of_sharing(members, members.distinct(*_TARGET))
    is_scan = members.where(is_port).distinct("service") >= MIN_FAN_OUT
    kinds = (PORT_SCAN, HOST_SWEEP) if who == "src" else (SUBNET_PORT_SCAN, SUBNET_HOST_SWEEP)
    for kind, is_kind in zip(
        kinds, (is_scan, ~is_scan & (members.distinct("dst") >= MIN_FAN_OUT // 2)), strict=True
    ):
        yield Assessment(kind, members.where(is_kind), -7, signs)


def _is_routine(sample: Sample, probes: Probes) -> Mask:
    """Mark the conversations that keep a period, or have had so many visits that it is no matter."""
    conversation = sample.by(*CONVERSATION)
    visits = conversation.sum(probes.visits)
    found = (visits >= _AMPLE_VISITS) | (conversation.max(probes.visits) >= _ROUTINE_VISITS)
    if len(rows := np.flatnonzero(~found & (visits >= _ROUTINE_VISITS))):
        rhythm = rhythms_of(
            sample.flows.take(rows), conversation.ids[rows], _ROUTINE_VISITS - 2, _MIN_ROUTINE_S
        )
        found[rows] = rhythm["contacts"] > 0
    return np.asarray(found)


def _signs_of_scanning(entity: Groups, probes: Probes, ports: Array) -> Iterator[Sign]:
    sample, members = entity.sample, entity.where(probes.is_probe)
    flows, hosts = sample.flows, members.distinct("dst")
    telling = members.where(probes.is_telling).distinct(*_TARGET)
    yield Sign(
        "failed_targets", telling, (4, 40), 8.5, "tried {:,.0f} or more ports or hosts in vain"
    )
    # A resolver asks thousands of servers, and a one-way tap shows none of their answers.
    is_look_up = (flows["protocol"] == UDP) & is_among(flows["dst_port"], EVERYDAY_PORTS)
    failed = members.where(~probes.is_up & ~probes.is_stray & ~is_look_up).distinct(*_TARGET)
    yield Sign("vast", failed, (200, 1000), 12, "no client has so many servers that fail")
    yield Sign("ports_per_host", ports, (40, 200), 4, "tries {:,.0f} or more ports of a host")
    flagged = members.mean(sample["scan_score"] / 100)
    yield Sign("model", flagged, (0.03, 0.2), 7.5, "the flow model takes its flows for probes")
    yield Sign(
        "outsider",
        members.mean(~is_from_own_host(flows)),
        MOSTLY,
        2.5,
        "the source is not one of your hosts",
    )
    yield Sign(
        "crafted", members.mean(probes.is_crafted), MOSTLY, 2.5, "the probes all come from one port"
    )
    subnet, octets = members.split(sample.keys["subnet",]), flows["dst_low"] & 0xFF
    filled = members.mean(
        ratio(
            subnet.distinct("dst"), (subnet.max(octets) - subnet.min(octets) + 1).clip(MIN_FAN_OUT)
        )
    )
    yield Sign(
        "dense",
        filled * (hosts >= MIN_FAN_OUT),
        (0.4, 0.9),
        2,
        "tried {:.0%} of the addresses in a range",
    )


def _signs_of_clients(entity: Groups, probes: Probes, is_routine: Mask) -> Iterator[Sign]:
    sample, members = entity.sample, entity.where(probes.is_probe)
    flows, is_target = sample.flows, entity.firsts(*_TARGET)
    conversation, is_outside = sample.by(*CONVERSATION), flows["src_zone"] == Zone.OUTSIDE

    def share_of_targets(mask: Mask) -> Array:
        targets = entity.where(is_target)
        return ratio(
            targets.sum(probes.weights * (conversation.sum(mask) > 0)), targets.sum(probes.weights)
        )

    # The Internet's scanners return daily, so only what is inside or unknown can be a monitor.
    visits = entity.where(is_target).median(conversation.sum(probes.visits))
    yield Sign(
        "visits",
        np.where(is_outside, visits / 4, visits),
        (2, 5),
        -7,
        "it returns to the same targets",
    )
    yield Sign(
        "routine",
        members.mean(is_routine & ~is_outside),
        MOSTLY,
        -20,
        "it comes round on a period, as a monitor does",
    )
    is_flood = (sample["flood_score"] > 0) & ~sample["is_turned"]
    yield Sign(
        "flood", share_of_targets(is_flood), (0.1, 0.5), -30, "the flow model takes it for a flood"
    )
    worked = share_of_targets((sample["outcome"] == window.NO) & ~probes.is_probe & ~is_flood)
    yield Sign("work", worked, (0.08, 0.4), -16, "it exchanged data with {:.0%} of its targets")
    is_far = members.distinct("network") > MIN_FAN_OUT
    listed = share_of_targets(probes.is_up & (sample["outcome"] != window.UNKNOWN)) * is_far
    yield Sign(
        "listed",
        listed,
        (0.08, 0.25),
        -16,
        "{:.0%} of its scattered targets answer, as if from a list",
    )
    is_leaving = (
        is_among(flows["dst_port"], EVERYDAY_PORTS)
        & ~is_outside
        & (flows["dst_zone"] != Zone.INSIDE)
    )
    yield Sign(
        "everyday", members.mean(is_leaving), MOSTLY, -3, "clients use that port on many servers"
    )
    is_named = has_name(flows) & (members.distinct("dst") >= MIN_FAN_OUT)
    yield Sign("named", members.mean(is_named), MOSTLY, -8, "its targets were looked up by name")

    is_high = (flows["protocol"] == UDP) & ~is_service_port(flows["dst_port"])
    is_tunnel = is_high & (np.minimum(flows["src_packets"], flows["dst_packets"]) >= MIN_FAN_OUT)
    traversal = members.mean(is_high & (sample.by("src", "dst").sum(is_tunnel) > 0))
    yield Sign(
        "traversal",
        traversal,
        (0.8, 0.95),
        -20,
        "it then had a tunnel to that host, as after NAT traversal",
    )
    # Backscatter goes to random ports, of which under 2% are servers'. An ACK scan draws resets.
    is_reset = sample["is_turned"] & (flows["dst_packets"] > 0) & (flows["state"] == State.RSTRH)
    strays = members.mean(probes.is_stray & ~is_reset & (sample["scan_score"] == 0))
    yield Sign(
        "strays", strays, (0.85, 0.95), -12, "{:.0%} of its packets look like a server's replies"
    )


def _signs_of_sharing(members: Groups, targets: Array) -> Iterator[Sign]:
    each = members.split(members.sample.keys["src",]).size()
    largest = ratio(members.max(each), members.size())
    yield Sign("sources", members.distinct("src"), (2, 10), 1, "{:,.0f} sources share the work")
    yield Sign("leader", largest, (0.35, 0.45), -40, "one source does {:.0%} of the work")
    yield Sign("small", targets, (60, 30), -12, "they tried only {:,.0f} targets between them")


def by_target(sample: Sample) -> Iterator[Assessment]:
    """The Internet's background keeps trying the same few dozen system ports. A scan tries all."""

    def at_system_ports(sample: Sample) -> Mask:
        flows = sample.flows
        return np.asarray(
            ~is_icmp(flows) & (flows["dst_port"] < 1024) & (sample["outcome"] != window.NO)
        )

    is_wide = (
        sample.by("dst").where(at_system_ports(sample)).distinct("service") >= _MAX_PORTS_EACH // 2
    )
    if not is_wide.any():
        return
    sample = sample.where(is_wide)
    probes, target, pair = Probes.of(sample), sample.by("dst"), sample.by("dst", "src")
    is_system = at_system_ports(sample) & probes.is_probe
    is_system &= pair.where(is_system).distinct("service") < _MAX_PORTS_EACH
    clock = np.ascontiguousarray(sample.flows["start_us"])
    found = window.slide(
        clock, _SHARED_SPAN_US, target.ids, sample.keys[_TARGET], is_system.astype(np.int8)
    )
    ports, tries = found[window.FLAGGED_DISTINCT], found[window.FLAGGED_FLOWS]
    peaks = target.where(is_system & (2 * ports > target.max(ports)))
    is_during = np.abs(clock - clock.clip(peaks.min(clock), peaks.max(clock))) <= _SHARED_SPAN_US
    members = target.where(is_during & probes.is_probe & (pair.sum(is_system & is_during) > 0))
    floods = ratio(
        target.sum(is_during * probes.weights * (sample["flood_score"] > 0)),
        target.sum(is_during * probes.weights),
    )
    signs = [
        Sign(
            "system_ports",
            target.max(ports),
            (40, 140),
            9,
            "{:,.0f} system ports were tried within two hours",
        ),
        Sign(
            "tries",
            peaks.mean(ratio(tries, ports)),
            (1.3, 2.5),
            -8,
            "each port was tried {:.1f} times",
        ),
        Sign("flood", floods, (0.1, 0.5), -30, "the flow model takes it for a flood"),
        *_signs_of_sharing(members, members.distinct(*_TARGET)),
    ]
    yield Assessment(SHARED_PORT_SCAN, members, -7.5, signs)
