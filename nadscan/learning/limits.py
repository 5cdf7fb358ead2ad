"""Find the smallest and the slowest simple attack of each class that a model still reports."""

from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from nadscan.core.flow import State, blank_flows
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import base_class
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.learning.simulate import exchanges as ways
from nadscan.learning.simulate.distributions import Distributions, Hosts
from nadscan.model.model import Model
from nadscan.pipeline.batch import find_incidents

_COUNTS = (5000, 2000, 1000, 700, 500, 300, 200, 150, 100, 60, 40, 30, 25, 20, 15, 10)
_RATES_PER_S = (1000, 300, 100, 30, 10, 3, 1, *(1 / s for s in (10, 30, 60, 120, 180, 300, 600)))

_REPLY = replace(ways.UDP_IGNORED, src_size=(1400, 1400))
_FAILED_LOGIN = ways.Exchange(TCP, State.SF, (14, 14), (14, 14), (95, 95), (130, 130), (3, 5))


class _Attack(NamedTuple):
    description: str
    # A size and a rate at which the attack is obvious. One is kept while the other is lowered.
    flows: int
    per_s: float
    exchange: ways.Exchange
    port: int | None = None  # Without one, it tries every port from 1 up.
    src_port: int | None = None


_ATTACKS = {
    "port-scan": _Attack("Scan of TCP ports from 1 up", 300, 100, ways.SYN_REFUSED),
    "host-sweep": _Attack("Sweep of a subnet for SMB", 200, 100, ways.SYN_IGNORED, 445),
    "flood": _Attack("Spoofed SYN flood", 5000, 1000, ways.SYN_IGNORED, 443),
    "reflection": _Attack("DNS reflection", 5000, 1000, _REPLY, 40_000, src_port=53),
    "password-guessing": _Attack("Guessing at SSH", 200, 1, _FAILED_LOGIN, 22),
}


def limits_of(model: Model) -> list[dict[str, Any]]:
    return [_limits(model, name, attack) for name, attack in _ATTACKS.items()]


def _limits(model: Model, class_name: str, attack: _Attack) -> dict[str, Any]:
    """Each limit is the last step before the first miss, or None if the first step misses."""

    def is_found(count: int, per_s: float) -> bool:
        incidents = find_incidents(_simulated(class_name, count, per_s), model).incidents
        return any(base_class(found.class_name).name == class_name for found in incidents)

    counts = (count for count in _COUNTS if count <= attack.flows)
    rates = (per_s for per_s in _RATES_PER_S if per_s <= attack.per_s)
    return {
        "class": class_name,
        "attack": attack.description,
        "fewest_flows": min(takewhile(lambda n: is_found(n, attack.per_s), counts), default=None),
        "per_s": min(takewhile(lambda rate: is_found(attack.flows, rate), rates), default=None),
    }


def _simulated(class_name: str, count: int, per_s: float) -> Timeline:
    attack, rng, numbers = _ATTACKS[class_name], Distributions(0), np.arange(count) + 1
    hosts = Hosts.among(blank_flows(0), rng)
    source = hosts.scattered(count) if class_name in ("flood", "reflection") else hosts.one()
    target = (hosts.one() & ~0xFF) + numbers if class_name == "host-sweep" else hosts.one()
    times_s, ports, mix = np.arange(count) / per_s, attack.port or numbers, {attack.exchange: 1.0}
    flows = ways.build(rng, times_s, source, target, ports, mix, attack.src_port)
    orient(flows)
    return Timeline.of(sort_flows(flows))
