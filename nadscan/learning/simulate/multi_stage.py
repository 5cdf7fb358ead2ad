"""Scanners that go on to attack what they found, while their scan still fills the windows."""

import numpy as np

from nadscan.core.flow import SECOND_US, concat_flows
from nadscan.learning.simulate import floods, host_sweeps, logins, port_scans
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import BACKDROP, HARMLESS, NOT_LEARNT, Episode
from nadscan.learning.simulate.hosts import Hosts


def scan_and_flood(rng: Distributions, hosts: Hosts) -> Episode:
    flood = floods.flood_of_flows(rng, hosts)
    # From a single source, a spray over many ports would be more of the scan.
    flood.flows["dst_port"] = flood.flows["dst_port"][0]
    return _after_a_scan(rng, hosts, flood)


def scan_and_guess(rng: Distributions, hosts: Hosts) -> Episode:
    return _after_a_scan(rng, hosts, logins.guessing(rng, hosts))


def _after_a_scan(rng: Distributions, hosts: Hosts, attack: Episode) -> Episode:
    scan = (port_scans.port_scan if rng.happens(0.8) else host_sweeps.host_sweep)(rng, hosts)
    flows, visit = attack.flows, scan.flows[rng.numbers.integers(len(scan.flows))]
    flows["src_low"], flows["dst_low"] = visit["src_low"], visit["dst_low"]
    flows["start_us"] += visit["start_us"] + int(rng.scale(0.1, 3000) * SECOND_US)
    # Its first flows could as well be the scan's, so they are no examples of harmless ones.
    targets = np.where(attack.targets == HARMLESS, NOT_LEARNT, attack.targets)
    # Of the scan, only what goes on beside the attack is not learnt from other episodes too.
    is_beside = (scan.flows["start_us"] > flows["start_us"].min()) & (scan.targets != HARMLESS)
    is_beside &= rng.mask(min(0.3 * len(flows) / len(is_beside), 0.3), len(is_beside))
    return Episode(
        concat_flows([scan.flows, flows]),
        np.append(np.where(is_beside, scan.targets, BACKDROP), targets),
    )
