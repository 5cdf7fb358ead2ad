"""Write the attackers that are safe to block, as plain addresses or as nftables sets."""

from collections import Counter
from collections.abc import Iterator
from ipaddress import ip_network
from typing import NamedTuple

from nadscan.incidents.severity import Severity
from nadscan.outputs.options import Format

_TIMEOUTS = dict(zip(Severity, ("1d", "3d", "7d", "7d"), strict=True))


class Blocklist(NamedTuple):
    addresses: dict[str, Severity]  # In ascending order, each with its worst incident's severity.
    networks: dict[str, Severity]  # Each /64 in which a guesser moves from address to address.
    left_out: Counter[str]  # By reason.

    @property
    def entries(self) -> list[str]:
        """A network stands for its addresses."""
        alone = (one for one in self.addresses if network_of(one) not in self.networks)
        return [*alone, *self.networks]

    def render(self, form: Format) -> str:
        lines = self._nft_lines() if form is Format.NFT else self.entries
        return "".join(f"{line}\n" for line in lines)

    def _nft_lines(self) -> Iterator[str]:
        """Loading it adds to the sets, and leaves the table's chains as they are."""
        ipv4 = {ip: worst for ip, worst in self.addresses.items() if ":" not in ip}
        ipv6 = {ip: worst for ip, worst in self.addresses.items() if ":" in ip}
        sets = {
            "blocked_v4": ("ipv4_addr; flags timeout", ipv4),
            "blocked_v6": ("ipv6_addr; flags timeout", ipv6),
            "blocked_v6_networks": ("ipv6_addr; flags interval, timeout", self.networks),
        }
        yield "table inet nadscan {"
        yield from (f"\tset {name} {{ type {kind}; }}" for name, (kind, _) in sets.items())
        yield "}"
        for name, (_, elements) in sets.items():
            timed = [f"\t{one} timeout {_TIMEOUTS[worst]}," for one, worst in elements.items()]
            bare = [f"\t{one}," for one in elements]
            # Adding an element again keeps its old timeout. Only one that exists can be deleted.
            for verb, lines in (("add", timed), ("delete", bare), ("add", timed)) if bare else ():
                yield from (f"{verb} element inet nadscan {name} {{", *lines, "}")

    @property
    def note(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        counts = f"{len(self.entries):,} listed, {self.left_out.total():,} left out"
        return f"{counts}: {reasons}" if reasons else counts


def network_of(address: str) -> str | None:
    """Return the /64 of an IPv6 address."""
    return str(ip_network((address, 64), strict=False)) if ":" in address else None
