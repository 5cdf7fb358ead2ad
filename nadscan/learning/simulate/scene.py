"""Mix simulated episodes into a real recording, before features are computed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, concat_flows
from nadscan.features.predicates import is_amplified, is_short_login
from nadscan.inputs.direction import orient
from nadscan.learning.simulate import clients, floods, logins, scans, sensors, servers
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.learning.simulate.episode import (
    BACKDROP,
    HARMLESS,
    NOT_LEARNT,
    PASSWORD_GUESSING,
    REFLECTION,
    Episode,
)

REAL = 0
ATTACKS_PER_SCENE, _LOOKALIKES_PER_SCENE = 9, 16

_Maker = Callable[[Distributions, Hosts], Episode]


def scan_and_flood(rng: Distributions, hosts: Hosts) -> Episode:
    flood = floods.flood_of_flows(rng, hosts)
    # From a single source, a spray over many ports would look like more of the scan.
    flood.flows["dst_port"] = flood.flows["dst_port"][0]
    return _after_a_scan(rng, hosts, flood)


def scan_and_guess(rng: Distributions, hosts: Hosts) -> Episode:
    return _after_a_scan(rng, hosts, logins.guessing(rng, hosts))


def _after_a_scan(rng: Distributions, hosts: Hosts, attack: Episode) -> Episode:
    scan = (scans.port_scan if rng.happens(0.8) else scans.host_sweep)(rng, hosts)
    flows, probe = attack.flows, scan.flows[rng.numpy.integers(len(scan.flows))]
    flows["src_low"], flows["dst_low"] = probe["src_low"], probe["dst_low"]
    flows["start_us"] += probe["start_us"] + int(rng.scale(0.1, 3000) * SECOND_US)
    # The attack's first flows could equally be the scan's, so they are not labelled harmless.
    targets = np.where(attack.targets == HARMLESS, NOT_LEARNT, attack.targets)
    # Learn only scan flows that overlap the attack, because other episodes teach the rest.
    overlaps = (scan.flows["start_us"] > flows["start_us"].min()) & (scan.targets != HARMLESS)
    overlaps &= rng.mask(min(0.3 * len(flows) / len(overlaps), 0.3), len(overlaps))
    scan_targets = np.where(overlaps, scan.targets, BACKDROP)
    return Episode(concat_flows([scan.flows, flows]), np.append(scan_targets, targets))


def one_way_tap(rng: Distributions, hosts: Hosts) -> Episode:
    """Simulate harmless traffic of which the sensor sees only one direction."""
    make = rng.any_of(
        *(clients.browsing, clients.relay, clients.file_transfer),
        *(logins.application, logins.automation),
        *2 * (servers.busy_server, servers.busy_server, floods.large_answers),
    )
    episode = make(rng, hosts)
    sensors.lose_a_direction(episode.flows, rng)
    return episode


# The values are the weights with which episodes are drawn.
ATTACKS: dict[_Maker, float] = {
    scans.port_scan: 8,
    scans.host_sweep: 6,
    scans.full_subnet: 1,
    scans.worm: 3,
    floods.flood_of_flows: 5,
    floods.enormous_flows: 3,
    floods.amplification: 3,
    floods.abused_servers: 1,
    floods.smurf: 1.5,
    logins.guessing: 12,
    scan_and_flood: 2.5,
    scan_and_guess: 2.5,
}
LOOKALIKES: dict[_Maker, float] = {
    clients.browsing: 3,
    clients.gateway: 2,
    clients.cut_off: 3,
    clients.relay: 2,
    clients.file_sharing: 3,
    clients.choosing_a_server: 2,
    clients.monitoring: 4,
    clients.deployment: 1.5,
    clients.traceroute: 1.5,
    clients.call_setup: 1.5,
    clients.file_transfer: 1.5,
    clients.many_services: 1,
    clients.announcements: 1,
    clients.neighbour_discovery: 2.5,
    servers.busy_server: 4,
    servers.dead_service: 3,
    servers.collector: 2.5,
    servers.long_flows: 3,
    servers.overlay: 5,
    servers.error_messages: 2,
    servers.replies_as_flows: 2,
    floods.large_answers: 4,
    floods.chatter: 2,
    floods.discovery: 2,
    logins.automation: 5,
    logins.polling: 4,
    logins.application: 6,
    logins.health_checks: 4,
    one_way_tap: 11,
}


class Scene(NamedTuple):
    flows: Flows  # In order of time.
    targets: Array
    episodes: Array  # Each flow's episode id: REAL, then the attacks, then the lookalikes.


def mixed_scene(real: Scene, rng: Distributions) -> Scene:
    free = Hosts.among(real.flows, rng).real
    makers = [rng.weighted(ATTACKS) for _ in range(ATTACKS_PER_SCENE)]
    makers += [rng.weighted(LOOKALIKES) for _ in range(_LOOKALIKES_PER_SCENE)]
    episodes = [Episode(real.flows, real.targets)]
    for make in makers:
        episode = make(rng, Hosts(rng, free))
        # No host is in two episodes, or a harmless flow could fall in an attack's windows.
        free = free[~np.isin(free, [episode.flows["src_low"], episode.flows["dst_low"]])]
        episode.flows["start_us"] += rng.numpy.choice(real.flows["start_us"])
        episodes.append(episode)

    flows = concat_flows([episode.flows for episode in episodes])
    if rng.happens(0.5):
        sensors.degrade(flows, rng)
    orient(flows)
    targets = np.concatenate([episode.targets for episode in episodes])
    ids = np.repeat(np.arange(len(episodes)), [len(episode.flows) for episode in episodes])
    for episode_id in range(1, ATTACKS_PER_SCENE + 1):
        own = ids == episode_id
        targets[own] = _resolve_ties(targets[own], flows["start_us"][own])
    targets[targets == BACKDROP] = NOT_LEARNT
    # In a log without the columns that identify them, these attacks would teach false alarms.
    for target, predicate in ((REFLECTION, is_amplified), (PASSWORD_GUESSING, is_short_login)):
        targets[(targets == target) & ~predicate(flows)] = NOT_LEARNT
    targets[(targets == PASSWORD_GUESSING) & logins.could_be_scripted(flows)] = NOT_LEARNT
    order = np.argsort(flows["start_us"], kind="stable")
    return Scene(flows.take(order), targets[order], ids[order])


def _resolve_ties(targets: Array, times_us: Array) -> Array:
    """Give flows with equal times one target, because each one's window includes the others."""
    resolved = targets.copy()
    for target in (NOT_LEARNT, targets.max()):
        if target != HARMLESS:
            is_undecided = np.isin(resolved, (HARMLESS, NOT_LEARNT))
            resolved[is_undecided & np.isin(times_us, times_us[targets == target])] = target
    return resolved
