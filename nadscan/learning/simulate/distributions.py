"""Random numbers in the shapes that traffic has."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.ports import FIRST_CLIENT_PORT, is_service_port

Option = TypeVar("Option")

_ALL_PORTS = np.arange(1, 65536)
SERVICE_PORTS = _ALL_PORTS[is_service_port(_ALL_PORTS)]


class Distributions:
    def __init__(self, *seed: int) -> None:
        self.numbers = np.random.default_rng(seed)

    def happens(self, probability: float) -> bool:
        return self.numbers.random() < probability

    def mask(self, probability: float, count: int) -> Array:
        return self.numbers.random(count) < probability

    def one_of(self, weights: Mapping[Option, float]) -> Option:
        shares = np.array(list(weights.values())) / sum(weights.values())
        return list(weights)[self.numbers.choice(len(shares), p=shares)]

    def any_of(self, *options: Option) -> Option:
        return options[self.numbers.integers(len(options))]

    def share(self, low: float, high: float) -> float:
        return self.numbers.uniform(low, high)

    def scale(self, low: float, high: float) -> float:
        """Every order of magnitude in the range is as likely as the next."""
        return float(self.scales(low, high, 1)[0])

    def scales(self, low: float, high: float, count: int) -> Array:
        return np.exp(self.numbers.uniform(np.log(low), np.log(high), count))

    def size(self, low: int, high: int) -> int:
        return int(self.scale(low, high + 1))

    def popular(self, choices: int, count: int) -> Array:
        """Picks from 0 to `choices` - 1, of which the first few come up far more often."""
        return (choices * self.numbers.random(count) ** self.share(1, 4)).astype(np.int64)

    def arrivals(self, count: int, per_s: float) -> Array:
        """Times in seconds from zero: evenly paced, at random, or in bursts."""
        burst = self.size(3, 30)
        gaps = self.any_of(
            self.numbers.uniform(0.9, 1.1, count),
            self.numbers.exponential(1, count),
            np.where(np.arange(count) % burst == 0, burst, 0.002),
        )
        return np.asarray(np.cumsum(gaps) / per_s)

    def client_ports(self, count: int) -> Array:
        """As an operating system hands them out: counting up, or at random."""
        first = self.one_of({FIRST_CLIENT_PORT: 5, 49152: 4, 1025: 1})
        if self.happens(0.5):
            return self.numbers.integers(first, 65536, count)
        return np.asarray(first + (self.size(1, 9000) + np.arange(count)) % (65536 - first))

    def tool_ports(self, count: int) -> Array:
        """Source ports of a program that writes its own packets, and often keeps to one."""
        if self.happens(0.5):
            return np.full(count, self.numbers.integers(1025, 65536))
        return self.client_ports(count)

    def service_port(self) -> int:
        favourite = self.any_of(21, 22, 23, 25, 135, 139, 161, 445, 1433, 3306, 3389, 5060, 8080)
        other_service = int(self.numbers.choice(SERVICE_PORTS))
        return self.one_of({favourite: 5, other_service: 2, self.size(1025, 65535): 3})
