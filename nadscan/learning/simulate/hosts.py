"""Draw addresses for simulated hosts. Features see only which are equal and which are adjacent."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.addresses import is_group_address, is_ipv4
from nadscan.core.flow import IPV4_PREFIX, Array, Flows
from nadscan.learning.simulate.distributions import Distributions

_SUBNET_HOSTS = 254


@dataclass(frozen=True)
class Hosts:
    """Draws IPv4 addresses, as the low halves of the flow record."""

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
