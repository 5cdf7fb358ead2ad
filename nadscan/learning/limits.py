"""Find the smallest and the slowest simple attack of each class that a model still reports."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from nadscan.core.flow import Array, Flows, blank_flows
from nadscan.detectors.classes import base_class
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.hosts import Hosts
from nadscan.model.model import Model
from nadscan.pipeline.batch import find_incidents

_COUNTS = (5000, 2000, 1000, 700, 500, 300, 200, 150, 100, 60, 40, 30, 25, 20, 15, 10)
_RATES_PER_S = (1000, 300, 100, 30, 10, 3, 1, *(1 / s for s in (10, 30, 60, 120, 180, 300, 600)))

_REPLY = replace(ways.UDP_IGNORED, src_size=(1400, 1400))
_FAILED_LOGIN = replace(
    ways.SESSION,
    src_packets=(14, 14),
    dst_packets=(14, 14),
    src_size=(95, 95),
    dst_size=(130, 130),
    duration_s=(3, 5),
)


@dataclass(frozen=True)
class _Attack:
    description: str
    # A size and a rate at which the attack is obvious. One is kept while the other is lowered.
    count: int
    per_s: float
    exchange: ways.Exchange
    # Takes the hosts and a flow count, and returns the sources, the targets and the ports.
    endpoints: Callable[[Hosts, int], tuple[Array | int, Array | int, Array | int]]
    src_port: int | None = None

    def flows(self, count: int, per_s: float) -> Flows:
        rng = Distributions(0)
        ends = self.endpoints(Hosts.among(blank_flows(0), rng), count)
        flows = ways.build(rng, np.arange(count) / per_s, *ends, {self.exchange: 1}, self.src_port)
        orient(flows)
        return sort_flows(flows)


_ATTACKS = {
    "port-scan": _Attack(
        "Scan of TCP ports from 1 up",
        300,
        100,
        ways.SYN_REFUSED,
        lambda hosts, count: (hosts.one(), hosts.one(), np.arange(count) + 1),
    ),
    "host-sweep": _Attack(
        "Sweep of a subnet for SMB",
        200,
        100,
        ways.SYN_IGNORED,
        lambda hosts, count: (hosts.one(), (hosts.one() & ~0xFF) + np.arange(count) + 1, 445),
    ),
    "flood": _Attack(
        "Spoofed SYN flood",
        5000,
        1000,
        ways.SYN_IGNORED,
        lambda hosts, count: (hosts.scattered(count), hosts.one(), 443),
    ),
    "reflection": _Attack(
        "DNS reflection",
        5000,
        1000,
        _REPLY,
        lambda hosts, count: (hosts.scattered(count), hosts.one(), 40_000),
        src_port=53,
    ),
    "password-guessing": _Attack(
        "Guessing at SSH", 200, 1, _FAILED_LOGIN, lambda hosts, _: (hosts.one(), hosts.one(), 22)
    ),
}


def limits_of(model: Model) -> list[dict[str, Any]]:
    return [_limits(model, name, attack) for name, attack in _ATTACKS.items()]


def _limits(model: Model, class_name: str, attack: _Attack) -> dict[str, Any]:
    """Each limit is the last step before the first miss, or None if the first step misses."""

    def is_found(count: int, per_s: float) -> bool:
        incidents = find_incidents(Timeline.of(attack.flows(count, per_s)), model).incidents
        return any(base_class(found.class_name).name == class_name for found in incidents)

    counts = (count for count in _COUNTS if count <= attack.count)
    rates = (per_s for per_s in _RATES_PER_S if per_s <= attack.per_s)
    return {
        "class": class_name,
        "attack": attack.description,
        "fewest_flows": min(takewhile(lambda n: is_found(n, attack.per_s), counts), default=None),
        "per_s": min(takewhile(lambda rate: is_found(attack.count, rate), rates), default=None),
    }
