"""Remember which machine had an address, from DHCP."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nadscan.core.flow import SECOND_US
from nadscan.core.names import parse_name

MAX_MACHINES, MAX_LEASES_EACH = 200_000, 500
_HOUR_US = 3600 * SECOND_US
_MAX_LEASE_US = 8 * 24 * _HOUR_US  # Windows servers lend an address for so long.
_MAX_NAME = 63
_HARDWARE = re.compile(r"([\da-f]{2}:){5}[\da-f]{2}")


class Lease(NamedTuple):
    """A client's messages have its name, and only the server's grant its address."""

    time_us: int
    address: bytes | None  # Packed.
    hardware: str
    name: str


class Leases:
    def __init__(self) -> None:
        self._granted: dict[bytes, dict[tuple[int, str], int]] = {}  # By hour and machine.
        self._names: dict[str, tuple[int, str]] = {}

    def add(self, leases: Iterable[Lease]) -> None:
        for time_us, address, hardware, name in leases:
            if not _HARDWARE.fullmatch(hardware := hardware.lower()):
                continue
            if name and (hardware in self._names or len(self._names) < MAX_MACHINES):
                self._names[hardware] = max(self._names.get(hardware, (0, "")), (time_us, name))
            if address and (address in self._granted or len(self._granted) < MAX_MACHINES):
                own, key = self._granted.setdefault(address, {}), (time_us // _HOUR_US, hardware)
                own[key] = min(own.get(key, time_us), time_us)
                if len(own) > MAX_LEASES_EACH:
                    del own[min(own)]

    def merge(self, other: "Leases") -> None:
        self.add(Lease(time_us, None, key, name) for key, (time_us, name) in other._names.items())
        for address, own in other._granted.items():
            self.add(Lease(time_us, address, key[1], "") for key, time_us in own.items())

    def describe(self, address: bytes, time_us: int) -> str | None:
        """Return the name and hardware address of the machine that then had this address."""
        granted = ((at_us, key[1]) for key, at_us in self._granted.get(address, {}).items())
        if not (valid := [pair for pair in granted if 0 <= time_us - pair[0] < _MAX_LEASE_US]):
            return None
        hardware = max(valid)[1]
        name = parse_name(self._names.get(hardware, (0, ""))[1][:_MAX_NAME])
        return f"{name.text} ({hardware})" if name.domain else hardware
