"""Remember which machine had an address, from DHCP and from Ethernet headers."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import halves, is_packed_ipv4
from nadscan.core.flow import SECOND_US, Array, Flows
from nadscan.core.hashes import combine_hashes, host_hashes, latest_known
from nadscan.core.names import parse_name

MAX_MACHINES, MAX_HOURS_EACH, MAX_AGENTS_EACH = 200_000, 2400, 100
MAX_IPV6_ADDRESSES = 8  # A link-local one, and a stable and a temporary one for each prefix.
HOUR_US = 3600 * SECOND_US
REMEMBERED_US = 90 * 24 * HOUR_US
_MAX_LEASE_US = 8 * 24 * HOUR_US  # The default lease time of Windows Server.
_MAX_NAME, _MAX_AGENT = 63, 255
_HARDWARE = re.compile(r"([\da-f]{2}:){5}[\da-f]{2}")


class Lease(NamedTuple):
    """What one message shows of a machine. A DHCP request has a name, and an ACK an address."""

    time_us: int
    address: bytes | None  # Packed.
    hardware: str
    name: str
    is_certain: bool = True  # True if it is from DHCP, False if from an Ethernet header.


class Tenure(NamedTuple):
    """The time for which a machine had an address."""

    first_us: int
    end_us: int
    address: bytes
    hardware: str


class Machines:
    def __init__(self) -> None:
        # For each address: its first time in each hour, with each hardware address and certainty.
        self._seen: dict[bytes, dict[tuple[int, str, bool], int]] = {}
        self._names: dict[str, tuple[int, str]] = {}
        self.agents: dict[bytes, set[str]] = {}  # The user agents that each address has sent.

    def add(self, leases: Iterable[Lease], agents: Iterable[tuple[bytes, str]] = ()) -> None:
        for time_us, address, hardware, name, is_certain in leases:
            if not _HARDWARE.fullmatch(hardware := hardware.lower()):
                continue
            if name and (hardware in self._names or len(self._names) < MAX_MACHINES):
                self._names[hardware] = max(self._names.get(hardware, (0, "")), (time_us, name))
            if address and (address in self._seen or len(self._seen) < MAX_MACHINES):
                own = self._seen.setdefault(address, {})
                key = time_us // HOUR_US, hardware, is_certain
                own[key] = min(own.get(key, time_us), time_us)
                if len(own) > MAX_HOURS_EACH:
                    del own[min(own)]
                self._changed()
        for client, agent in agents:
            if client in self.agents or len(self.agents) < MAX_MACHINES:
                (sent := self.agents.setdefault(client, set())).add(agent.strip()[:_MAX_AGENT])
                if len(sent) > MAX_AGENTS_EACH:
                    sent.remove(max(sent))

    def hardware_at(self, address: bytes, time_us: int) -> str | None:
        holders = self._holders.get(address, [])
        place = bisect_right(holders, time_us, key=lambda holder: holder[0])
        is_held = place and time_us - holders[place - 1][0] < _MAX_LEASE_US
        return holders[place - 1][1] if is_held else None

    def handovers(self, address: bytes) -> list[int]:
        """Return the times at which DHCP gave the address to another machine."""
        seen, pairs = self._seen.get(address, {}), pairwise(self._holders.get(address, []))
        return [
            time_us
            for (_, before), (time_us, hardware) in pairs
            if hardware != before and (time_us // HOUR_US, hardware, True) in seen
        ]

    def name_of(self, hardware: str) -> str | None:
        name = parse_name(self._host_name(hardware))
        return name.text if name.domain else None

    def tenures(self) -> Iterator[Tenure]:
        for address, holders in self._holders.items():
            runs = [list(run) for _, run in groupby(holders, key=lambda holder: holder[1])]
            for run, following in zip(runs, [*runs[1:], None], strict=True):
                end_us = run[-1][0] + _MAX_LEASE_US
                end_us = min(end_us, following[0][0]) if following else end_us
                yield Tenure(run[0][0], end_us, address, run[0][1])

    def daily_leases(self) -> Iterator[Lease]:
        """Yield the leases worth keeping: one for each day and holder of an address."""
        for address, holders in self._holders.items():
            for _, run in groupby(holders, key=lambda one: (one[0] // (24 * HOUR_US), one[1])):
                time_us, hardware = next(run)
                yield Lease(time_us, address, hardware, self._host_name(hardware))

    def thin_out(self, since_us: int) -> None:
        kept = [one for one in self.daily_leases() if one.time_us >= since_us]
        self._seen, self._names = {}, {}
        self._changed()
        self.add(kept)

    def hardware_of(self, flows: Flows) -> Array:
        """Return the hardware address of each flow's source as a number, or else 0."""
        hosts, firsts_us, ends_us, hardware = self._tenure_columns
        sources, found = host_hashes(flows, "src"), np.zeros(len(flows), np.int64)
        if len(rows := np.flatnonzero(np.isin(sources, hosts))):
            starts_us = flows["start_us"][rows]
            places, is_found = latest_known(sources[rows], starts_us, hosts, firsts_us)
            found[rows] = hardware[places] * (is_found & (starts_us < ends_us[places]))
        return found

    def _host_name(self, hardware: str) -> str:
        return self._names.get(hardware, (0, ""))[1][:_MAX_NAME]

    def _changed(self) -> None:
        for name in ("_holders", "_tenure_columns"):
            vars(self).pop(name, None)

    @cached_property
    def _tenure_columns(self) -> tuple[Array, ...]:
        tenures = list(self.tenures())
        rows = [(t.first_us, t.end_us, int(t.hardware.replace(":", ""), 16)) for t in tenures]
        hosts = combine_hashes(*halves(b"".join(one.address for one in tenures)))
        return hosts, *np.array(rows, np.int64).reshape(-1, 3).T

    @cached_property
    def _holders(self) -> dict[bytes, list[tuple[int, str]]]:
        shared = self._shared_hardware()
        found = {
            address: sorted((t, key[1]) for key, t in own.items() if key[2] or key[1] not in shared)
            for address, own in self._seen.items()
        }
        return {address: holders for address, holders in found.items() if holders}

    def _shared_hardware(self) -> set[str]:
        """Find the hardware that sends from many addresses at once, as a bridge or a NAT does."""
        counts = Counter[tuple[str, int, bool]]()
        for address, own in self._seen.items():
            leased = {hardware for _, hardware, is_certain in own if is_certain}
            is_ipv4 = is_packed_ipv4(address)
            counts.update((one, hour, is_ipv4) for hour, one, _ in own if one not in leased)
        return {key[0] for key, n in counts.items() if n > (1 if key[2] else MAX_IPV6_ADDRESSES)}
