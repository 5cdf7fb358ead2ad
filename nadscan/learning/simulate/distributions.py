"""Draw random sizes, times, ports and addresses that are distributed as in real traffic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from nadscan.core.addresses import is_group_address, is_ipv4
from nadscan.core.flow import IPV4_PREFIX, Array, Flows
from nadscan.core.ports import FIRST_CLIENT_PORT, FIRST_DYNAMIC_PORT, is_service_port

Option = TypeVar("Option")

_ALL_PORTS = np.arange(1, 65536)
SERVICE_PORTS = _ALL_PORTS[is_service_port(_ALL_PORTS)]
_SUBNET_HOSTS = 254


class Distributions:
    def __init__(self, *seed: int) -> None:
        self.numpy = np.random.default_rng(seed)

    def happens(self, probability: float) -> bool:
        return self.numpy.random() < probability

    def mask(self, probability: float, count: int) -> Array:
        return self.numpy.random(count) < probability

    def weighted(self, weights: Mapping[Option, float]) -> Option:
        shares = np.array(list(weights.values())) / sum(weights.values())
        return list(weights)[self.numpy.choice(len(shares), p=shares)]

    def any_of(self, *options: Option) -> Option:
        return options[self.numpy.integers(len(options))]

    def share(self, low: float, high: float) -> float:
        return self.numpy.uniform(low, high)

    def scale(self, low: float, high: float) -> float:
        """Draw log-uniformly: every order of magnitude in the range is equally likely."""
        return float(self.scales(low, high, 1)[0])

    def scales(self, low: float, high: float, count: int) -> Array:
        return np.exp(self.numpy.uniform(np.log(low), np.log(high), count))

    def size(self, low: int, high: int) -> int:
        return int(self.scale(low, high + 1))

    def popular(self, choices: int, count: int) -> Array:
        """Draw indices below `choices`, of which the first few come up far more often."""
        return (choices * self.numpy.random(count) ** self.share(1, 4)).astype(np.int64)

    def arrivals(self, count: int, per_s: float) -> Array:
        """Draw times in seconds from zero: evenly paced, at random, or in bursts."""
        burst = self.size(3, 30)
        gaps = self.any_of(
            self.numpy.uniform(0.9, 1.1, count),
            self.numpy.exponential(1, count),
            np.where(np.arange(count) % burst == 0, burst, 0.002),
        )
        return np.asarray(np.cumsum(gaps) / per_s)

    def client_ports(self, count: int) -> Array:
        """Draw source ports as an operating system assigns them: counting up, or at random."""
        first = self.weighted({FIRST_CLIENT_PORT: 5, FIRST_DYNAMIC_PORT: 4, 1025: 1})
        if self.happens(0.5):
            return self.numpy.integers(first, 65536, count)
        return np.asarray(first + (self.size(1, 9000) + np.arange(count)) % (65536 - first))

    def tool_ports(self, count: int) -> Array:
        """Draw the source ports of a tool that crafts its own packets and often uses just one."""
        if self.happens(0.5):
            return np.full(count, self.numpy.integers(1025, 65536))
        return self.client_ports(count)

    def service_port(self) -> int:
        favourite = self.any_of(21, 22, 23, 25, 135, 139, 161, 445, 1433, 3306, 3389, 5060, 8080)
        other_service = int(self.numpy.choice(SERVICE_PORTS))
        return self.weighted({favourite: 5, other_service: 2, self.size(1025, 65535): 3})


@dataclass(frozen=True)
class Hosts:
    """Draws IPv4 addresses. Features see only which are equal and which are adjacent."""

    rng: Distributions
    real: Array  # The sources of the real flows that the simulated ones will be mixed with.
    gateway: int | None = None  # The address that every insider is seen behind.

    @classmethod
    def among(cls, flows: Flows, rng: Distributions) -> "Hosts":
        return cls(rng, flows["src_low"][is_ipv4(flows, "src") & ~is_group_address(flows, "src")])

    def one(self) -> int:
        return int(self.scattered(1)[0])

    def insider(self) -> int:
        """Return a local host. Half the time it is a real one, whose traffic shares the windows."""
        if self.gateway:
            return self.gateway
        if len(self.real) and self.rng.happens(0.5):
            return int(self.rng.numpy.choice(self.real))
        return self.one()

    def scattered(self, count: int) -> Array:
        subnets = self.rng.numpy.integers(1 << 16, 224 << 16, count)
        return np.asarray(IPV4_PREFIX | subnets << 8 | self.rng.numpy.integers(1, 255, count))

    def recurring(self, count: int) -> Array:
        """Draw scattered addresses, of which a few come up again and again."""
        return np.asarray(self.scattered(count)[self.rng.popular(count, count)])

    def adjacent(self, count: int) -> Array:
        offsets = np.arange(count) + (0 if self.rng.happens(0.7) else self.rng.size(1, 200))
        subnets, hosts = np.divmod(offsets, _SUBNET_HOSTS)
        return np.asarray((self.one() & ~0xFFFF) + (subnets << 8) + hosts + 1)

    def clustered(self, count: int, max_per_subnet: int) -> Array:
        """Draw several addresses in each of many subnets, like a content network's servers."""
        subnets = self.scattered(count // self.rng.size(1, max_per_subnet) + 1) & ~0xFF
        hosts = self.rng.numpy.integers(1, 255, count)
        return np.asarray(self.rng.numpy.choice(subnets, count) | hosts)
