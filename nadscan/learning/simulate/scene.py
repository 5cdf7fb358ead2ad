"""A scene: one real recording with simulated episodes mixed in, before features are computed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array, Flows, Label, join_flows
from nadscan.inputs.direction import orient
from nadscan.learning.simulate import clients, floods, host_sweeps, port_scans, sensors, servers
from nadscan.learning.simulate.chance import Chance
from nadscan.learning.simulate.episode import HARMLESS, NOT_LEARNT, Episode
from nadscan.learning.simulate.hosts import Hosts

REAL = 0

_Maker = Callable[[Chance, Hosts], Episode]

# Each with how often it is drawn.
ATTACKS: dict[_Maker, float] = {
    port_scans.port_scan: 8,
    host_sweeps.host_sweep: 5,
    host_sweeps.full_subnet: 1,
    host_sweeps.worm: 2,
    floods.flood_of_flows: 4,
    floods.enormous_flows: 2,
}
LOOKALIKES: dict[_Maker, float] = {
    clients.browsing: 3,
    clients.cut_off: 3,
    clients.relay: 2,
    clients.file_sharing: 3,
    clients.choosing_a_server: 2,
    clients.monitoring: 2,
    clients.traceroute: 1.5,
    clients.call_setup: 1.5,
    clients.file_transfer: 1.5,
    clients.many_services: 1,
    clients.announcements: 1,
    servers.busy_server: 4,
    servers.dead_service: 2,
    servers.collector: 1.5,
    servers.long_flows: 3,
    servers.overlay: 3,
    servers.error_messages: 2,
    servers.replies_as_flows: 2,
}
_ATTACKS_PER_SCENE, _LOOKALIKES_PER_SCENE = 6, 10
_ONE_SIDED = (clients.browsing, clients.relay, clients.file_transfer, servers.busy_server)


@dataclass(frozen=True)
class Scene:
    flows: Flows  # In order of time.
    targets: Array
    episodes: Array  # REAL, or a number for each simulated episode.


def real_scene(real: Flows) -> Scene:
    """In a labelled recording, only what is labelled harmless is learnt from."""
    is_labelled = np.any(real["label"] != Label.NONE)
    harmless = real["label"] == (Label.HARMLESS if is_labelled else Label.NONE)
    return Scene(real, np.where(harmless, HARMLESS, NOT_LEARNT), np.full(len(real), REAL))


def mixed_scene(real: Scene, chance: Chance) -> Scene:
    free = Hosts.among(real.flows, chance).real
    makers = [chance.one_of(ATTACKS) for _ in range(_ATTACKS_PER_SCENE)]
    makers += [chance.one_of(LOOKALIKES) for _ in range(_LOOKALIKES_PER_SCENE)]
    episodes = [Episode(real.flows, real.targets)]
    for make in makers:
        episode = make(chance, Hosts(chance, free))
        # No host plays two parts, or a harmless flow could sit in an attack's windows.
        free = free[~np.isin(free, [episode.flows["src_low"], episode.flows["dst_low"]])]
        if make in _ONE_SIDED and chance.happens(0.25):
            sensors.lose_a_direction(episode.flows, chance)
        episode.flows["start_us"] += chance.numbers.choice(real.flows["start_us"])
        episodes.append(episode)

    flows = join_flows([episode.flows for episode in episodes])
    if chance.happens(0.5):
        sensors.degrade(flows, chance)
    orient(flows)
    targets = np.concatenate([episode.targets for episode in episodes])
    numbers = np.repeat(np.arange(len(episodes)), [len(episode.flows) for episode in episodes])
    order = np.argsort(flows["start_us"], kind="stable")
    return Scene(flows.take(order), targets[order], numbers[order])
