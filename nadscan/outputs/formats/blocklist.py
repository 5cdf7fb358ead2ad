"""Choose the attackers that are safe to block, and write them as addresses or as nftables sets.

Anyone can send packets in another host's name, to have that host blocked. Only a TCP handshake
shows that a source really has its address.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import (
    PACKED,
    IPNetwork,
    address_text,
    are_within,
    is_within,
    packed_addresses,
    parse_network,
)
from nadscan.core.errors import UsageError
from nadscan.core.flow import Array, Flows, Mask, State, Zone, is_among
from nadscan.core.protocols import TCP
from nadscan.features.predicates import (
    FAILED_STATES,
    completed_handshake,
    is_session,
    is_started_by_source,
    is_to_login_port,
)
from nadscan.incidents.endpoints import Role
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import Direction
from nadscan.outputs.options import Format
from nadscan.pipeline.result import ScanResult

_TIMEOUTS = dict(zip(Severity, ("1d", "3d", "7d", "7d"), strict=True))
_RESERVED = "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/127 fe80::/10 ff00::/8"
_NO_HOSTS = tuple(map(parse_network, _RESERVED.split()))
_OPENED_STATES = (*FAILED_STATES, State.UNKNOWN, State.S1, State.RSTO)
_MIN_ROAMED = 3  # Addresses of one /64.
_UNPROVEN = "forgeable or a reflector"
_ONLY_SYNS = "without a TCP handshake (--block-unverified adds them)"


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


def blocklist_of(result: ScanResult, block_unverified: bool) -> Blocklist:
    if result.lag:
        raise UsageError("a blocklist needs finished input, to see which servers your hosts use")
    sources = _addresses(result.incidents, "sources")
    is_listed, left_out = np.ones(len(sources), np.bool_), Counter[str]()
    for reason, is_unsafe in _objections(result, sources, block_unverified).items():
        left_out[reason] = int(np.sum(is_listed & is_unsafe))
        is_listed &= ~is_unsafe
    tallies = [one.activity.tallies["sources"] for one in result.incidents]
    left_out[_UNPROVEN] += sum(len(tally) - len(tally.values) for tally in tallies)  # Not kept.
    severities = dict.fromkeys(sources[is_listed].tolist(), Severity.LOW)
    for one in filter(_names_attackers, result.incidents):
        for address in severities.keys() & one.activity.tallies["sources"].values.tolist():
            severities[address] = max(severities[address], one.severity)
    addresses = {address_text(one): worst for one, worst in severities.items()}
    return Blocklist(addresses, _roamed_networks(result, addresses), +left_out)


def _objections(result: ScanResult, sources: Array, block_unverified: bool) -> dict[str, Mask]:
    """Incidents that are not reported can object too."""

    def among(side: str, incidents: list[Incident]) -> Mask:
        return np.isin(sources, _addresses(incidents, side))

    own, servers = _own_hosts_and_their_servers(result, sources)
    attacks = list(filter(_names_attackers, result.incidents))
    located = [one for one in attacks if one.activity.direction is not Direction.UNKNOWN]
    floods = [i for i in result.detected if i.kind.is_flood and not _names_attackers(i)]
    has_connected, has_sent_syn = _proof(result, attacks, sources)
    return {
        "your own": own | are_within(sources, [*result.site.home, *_NO_HOSTS]),
        "in the allowlist": are_within(sources, _allowed(result)),
        _UNPROVEN: ~(has_connected | has_sent_syn) | among("sources", floods),
        "attacked": among("targets", result.detected),
        "used by your hosts": servers,
        "perhaps your own (name them with --home-net)": ~among("sources", located),
        _ONLY_SYNS: ~has_connected & (not block_unverified),
    }


def _proof(result: ScanResult, attacks: list[Incident], sources: Array) -> tuple[Mask, Mask]:
    """Mark the sources that completed a TCP handshake, and those that sent a SYN.

    A client's own connections must not vouch for a scan that was forged in its name.
    So a handshake counts only if it is a probe, which sends nothing, or if most flows had one.
    """
    indices = np.unique(np.concatenate([np.empty(0, np.int64), *map(_telling_flows, attacks)]))
    flows = result.inputs.timeline.take(indices[indices >= 0])
    senders = packed_addresses(flows, "src")
    is_known = np.isin(senders, sources)
    flows, rows = flows.compress(is_known), sources.searchsorted(senders[is_known])

    def count(which: Mask) -> Array:
        return np.bincount(rows[which], minlength=len(sources))

    is_complete = completed_handshake(flows)
    has_connected = count(is_complete & (flows["src_bytes"] == 0)) > 0
    has_connected |= count(is_complete) > count(~is_complete)
    guessing = [i for i in attacks if i.kind.tracks_sessions and i.activity.count("sources") == 1]
    connected = (one for one in guessing if one.activity.is_mostly_connections)
    has_connected |= np.isin(sources, _addresses(connected, "sources"))  # Also in earlier scans.
    is_syn = (flows["protocol"] == TCP) & is_among(flows["state"], _OPENED_STATES)
    return has_connected, count(is_syn & ~flows["is_teardown"]) > 0


def _telling_flows(incident: Incident) -> Array:
    """Return the row indices of the flagged flows, and of a guesser's sessions."""
    members = incident.activity.members
    return np.asarray(members["index"][(members["score"] > 0) | incident.kind.tracks_sessions])


def _names_attackers(incident: Incident) -> bool:
    """A flood's sources count only if it is made of connections. An anomaly need be no attack."""
    kind = incident.kind
    is_proven = incident.activity.is_mostly_connections or not kind.is_flood
    return incident.source_role is Role.ATTACKER and is_proven and kind.precedence >= 0


def _addresses(incidents: Iterable[Incident], side: str) -> Array:
    tallies = (one.activity.tallies[side].values for one in incidents)
    return np.unique(np.concatenate([np.empty(0, PACKED), *tallies]))


def _allowed(result: ScanResult) -> list[IPNetwork]:
    entries = [e for e in result.site.allowlist if not e.has_expired(result.traffic.last_start_us)]
    return [network for entry in entries for network in entry.sources or entry.destinations]


def _own_hosts_and_their_servers(result: ScanResult, sources: Array) -> tuple[Mask, Mask]:
    own, servers = np.zeros((2, len(sources)), np.bool_)
    for flows in result.located_flows():
        own |= np.isin(sources, packed_addresses(flows, "src")[flows["src_zone"] == Zone.INSIDE])
        servers |= np.isin(sources, packed_addresses(flows, "dst")[_is_own_contact(flows)])
    return own, servers


def _is_own_contact(flows: Flows) -> Mask:
    return np.asarray((flows["src_zone"] == Zone.INSIDE) & is_started_by_source(flows))


def _roamed_networks(result: ScanResult, listed: dict[str, Severity]) -> dict[str, Severity]:
    """A provider may put many customers in one /64, so nobody else must be seen to use it."""
    guessers = _addresses((i for i in result.incidents if i.kind.tracks_sessions), "sources")
    found: dict[IPNetwork, list[Severity]] = {}
    for address in map(address_text, guessers.tolist()):
        if address in listed and (text := network_of(address)):
            found.setdefault(parse_network(text), []).append(listed[address])
    protected = [*result.site.home, *_allowed(result)]
    networks = {
        network: max(severities)
        for network, severities in found.items()
        if len(severities) >= _MIN_ROAMED and not any(map(network.overlaps, protected))
    }
    for flows in result.located_flows() if networks else ():
        is_other = ~np.isin(packed_addresses(flows, "src"), guessers)
        is_client = completed_handshake(flows) & (is_session(flows) | ~is_to_login_port(flows))
        users = flows.compress(is_other & (is_client | (flows["src_zone"] == Zone.INSIDE)))
        contacts = flows.compress(_is_own_contact(flows))
        for one in list(networks):
            if is_within(users, "src", [one]).any() or is_within(contacts, "dst", [one]).any():
                del networks[one]
    return {str(network): worst for network, worst in networks.items()}
