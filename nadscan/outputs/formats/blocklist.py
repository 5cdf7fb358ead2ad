"""List the attackers that are safe to block, as plain addresses or as nftables sets.

An attacker can forge a scan or a flood in anyone's name, to have that host blocked.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import PACKED, address_text, are_within, packed_addresses, parse_network
from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Mask, Zone
from nadscan.features.predicates import is_started_by_source
from nadscan.incidents.endpoints import Role
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import Direction
from nadscan.outputs.options import Format
from nadscan.pipeline.result import ScanResult

_NO_HOSTS = tuple(
    map(
        parse_network,
        (
            "0.0.0.0/8",
            "127.0.0.0/8",
            "169.254.0.0/16",
            "224.0.0.0/3",
            "::/127",
            "fe80::/10",
            "ff00::/8",
        ),
    )
)
_TIMEOUTS = {
    Severity.LOW: "1d",
    Severity.MEDIUM: "3d",
    Severity.HIGH: "7d",
    Severity.CRITICAL: "7d",
}
_UNPROVEN = "unproven or a reflector"


class Blocklist(NamedTuple):
    addresses: dict[str, Severity]  # In ascending order, each with its worst incident's severity.
    left_out: Counter[str]  # By reason.

    def render(self, form: Format) -> str:
        return (
            self._as_nft()
            if form is Format.NFT
            else "".join(f"{address}\n" for address in self.addresses)
        )

    def _as_nft(self) -> str:
        """Loading it adds to the sets, and leaves the table's chains as they are."""
        lines = ["table inet nadscan {"]
        for version in (4, 6):
            own = [pair for pair in self.addresses.items() if (":" in pair[0]) == (version == 6)]
            lines += [
                f"\tset blocked_v{version} {{",
                f"\t\ttype ipv{version}_addr",
                "\t\tflags timeout",
            ]
            if elements := [f"\t\t\t{ip} timeout {_TIMEOUTS[severity]}," for ip, severity in own]:
                lines += ["\t\telements = {", *elements, "\t\t}"]
            lines.append("\t}")
        return "\n".join([*lines, "}", ""])

    @property
    def note(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"{len(self.addresses):,} listed, {self.left_out.total():,} left out" + (
            reasons and f": {reasons}"
        )


def blocklist_of(result: ScanResult) -> Blocklist:
    if result.lag:
        raise UsageError("a blocklist needs finished input, to see which servers your hosts use")
    sources = _addresses(result.incidents, "sources")
    is_listed, left_out = np.ones(len(sources), np.bool_), Counter[str]()
    for reason, is_unsafe in _objections(result, sources).items():
        left_out[reason] = int(np.sum(is_listed & is_unsafe))
        is_listed &= ~is_unsafe
    tallies = [one.activity.tallies["sources"] for one in result.incidents]
    left_out[_UNPROVEN] += sum(len(tally) - len(tally.values) for tally in tallies)  # Not kept.
    severities = dict.fromkeys(sources[is_listed].tolist(), Severity.LOW)
    for one in filter(_names_attackers, result.incidents):
        for address in severities.keys() & one.activity.tallies["sources"].values.tolist():
            severities[address] = max(severities[address], one.severity)
    return Blocklist({address_text(one): worst for one, worst in severities.items()}, +left_out)


def _objections(result: ScanResult, sources: Array) -> dict[str, Mask]:
    """Incidents that are not reported can object too."""

    def among(side: str, incidents: list[Incident]) -> Mask:
        return np.isin(sources, _addresses(incidents, side))

    own, servers = _own_hosts_and_their_servers(result, sources)
    entries = [e for e in result.site.allowlist if not e.has_expired(result.traffic.last_start_us)]
    allowed = [network for entry in entries for network in entry.sources or entry.destinations]
    proven = list(filter(_names_attackers, result.incidents))
    located = [one for one in proven if one.activity.direction is not Direction.UNKNOWN]
    forgeable = [i for i in result.detected if i.kind.is_flood and not _names_attackers(i)]
    return {
        "your own": own | are_within(sources, [*result.site.home, *_NO_HOSTS]),
        "in the allowlist": are_within(sources, allowed),
        _UNPROVEN: ~among("sources", proven) | among("sources", forgeable),
        "attacked": among("targets", result.detected),
        "used by your hosts": servers,
        "perhaps your own (--home-net would tell)": ~among("sources", located),
    }


def _names_attackers(incident: Incident) -> bool:
    """Only completed handshakes prove a flood's source. An anomaly need not be an attack."""
    kind = incident.kind
    is_proven = incident.activity.is_mostly_connections or not kind.is_flood
    return incident.source_role is Role.ATTACKER and is_proven and kind.precedence >= 0


def _addresses(incidents: list[Incident], side: str) -> Array:
    tallies = (one.activity.tallies[side].values for one in incidents)
    return np.unique(np.concatenate([np.empty(0, PACKED), *tallies]))


def _own_hosts_and_their_servers(result: ScanResult, sources: Array) -> tuple[Mask, Mask]:
    own, servers = np.zeros((2, len(sources)), np.bool_)
    for flows in result.located_flows():
        is_inside = flows["src_zone"] == Zone.INSIDE
        own |= np.isin(sources, packed_addresses(flows, "src")[is_inside])
        servers |= np.isin(
            sources, packed_addresses(flows, "dst")[is_inside & is_started_by_source(flows)]
        )
    return own, servers
