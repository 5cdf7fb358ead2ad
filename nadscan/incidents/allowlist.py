"""Match flows against the allowlist: the traffic that an operator does not want reported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.addresses import IPNetwork, is_within
from nadscan.core.flow import Array, Flows, Mask, is_icmp
from nadscan.core.formatting import list_briefly
from nadscan.core.names import is_under
from nadscan.features.predicates import is_session
from nadscan.incidents.classes import IncidentClass

NO_ENTRY = -1
MAX_ENTRIES_NAMED = 5  # For each state, in a report for people. The summary lists them all.


@dataclass(frozen=True)
class Entry:
    """Covers the flows that meet all of its conditions. An empty condition is always met."""

    location: str  # Its position in its file, such as "entry 2, line 9".
    reason: str
    sources: tuple[IPNetwork, ...] = ()
    destinations: tuple[IPNetwork, ...] = ()
    domains: tuple[str, ...] = ()  # Each covers the names under it too.
    ports: tuple[range, ...] = ()
    protocols: tuple[int, ...] = ()
    classes: tuple[str, ...] = ()
    expires_us: int | None = None  # By the traffic's clock, so that a rerun gives the same result.
    sessions: bool = False  # The sessions that follow password guessing are expected too.

    @property
    def covers_sessions(self) -> bool:
        """Allowing guesses does not allow a break-in, unless the source may do anything."""
        return self.sessions or bool(self.sources and not self.classes)

    @property
    def label(self) -> str:
        return f"{self.location} ({self.reason})"

    def has_expired(self, time_us: int) -> bool:
        return self.expires_us is not None and self.expires_us <= time_us

    def covers(self, flows: Flows, ports: Array, names: Mapping[int, str]) -> Mask:
        """Test every condition except the class. `ports` has each flow's service port."""
        found = np.ones(len(flows), np.bool_)
        for side, networks in (("src", self.sources), ("dst", self.destinations)):
            if networks:
                found &= is_within(flows, side, networks)
        if self.domains:
            ids = np.unique(flows["name"][found]).tolist()
            covered = [one for one in ids if is_under(names.get(one, ""), self.domains)]
            found &= np.isin(flows["name"], covered)
        if self.ports:
            within = [(span.start <= ports) & (ports < span.stop) for span in self.ports]
            found &= np.any(within, axis=0) & ~is_icmp(flows)
        if self.protocols:
            found &= np.isin(flows["protocol"], self.protocols)
        if self.expires_us is not None:
            found &= flows["start_us"] < self.expires_us
        return found


def format_entries(labels: Sequence[str]) -> str:
    return list_briefly(labels, MAX_ENTRIES_NAMED, "; ")  # A label has commas of its own.


def matching_entries(
    entries: Sequence[Entry],
    flows: Flows,
    labels: Array,
    classes: Sequence[IncidentClass],
    names: Mapping[int, str],
) -> Array:
    """Return, for each flow, the index of the first entry that covers it, or NO_ENTRY."""
    matches = np.full(len(flows), NO_ENTRY, np.int32)
    if not entries:
        return matches
    is_from_service = np.array([kind.port_side == "src" for kind in classes])
    is_break_in = np.array([kind.tracks_sessions for kind in classes])[labels] & is_session(flows)
    ports = np.where(is_from_service[labels], flows["src_port"], flows["dst_port"])
    for index, entry in reversed(list(enumerate(entries))):
        has_class = np.array([kind.name in entry.classes or not entry.classes for kind in classes])
        is_covered = has_class[labels] & entry.covers(flows, ports, names)
        matches[is_covered if entry.covers_sessions else is_covered & ~is_break_in] = index
    return matches
