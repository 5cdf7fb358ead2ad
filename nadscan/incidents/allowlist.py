"""Match flows against the allowlist: the traffic that an operator does not want reported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nadscan.core.addresses import IPNetwork, is_within, packed_addresses, packed_range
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
    is_of_role: bool = False  # It stands for a host's role in the settings.

    @property
    def covers_sessions(self) -> bool:
        """Allowing guesses does not allow a break-in, unless the source may do anything."""
        return self.sessions or bool(self.sources and not self.classes)

    @property
    def label(self) -> str:
        return f"{self.location} ({self.reason})"

    @cached_property
    def address_ranges(self) -> list[tuple[bytes, bytes]]:
        """The first and last packed address of each source or, if it has none, destination."""
        return list(map(packed_range, self.sources or self.destinations))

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


class _Candidates:
    """Finds the flows at an entry's addresses by bisection, as a list may have thousands."""

    def __init__(self, flows: Flows) -> None:
        self._all, self._sorted = np.arange(len(flows)), {}
        for side in ("src", "dst"):
            addresses = packed_addresses(flows, side).view("S16")
            order = addresses.argsort()
            self._sorted[side] = addresses[order], order

    def of(self, entry: Entry) -> Array:
        if not (entry.sources or entry.destinations):
            return self._all
        addresses, order = self._sorted["src" if entry.sources else "dst"]
        spans = (
            order[addresses.searchsorted(first) : addresses.searchsorted(last, "right")]
            for first, last in entry.address_ranges
        )
        return np.concatenate(list(spans))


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
    candidates = _Candidates(flows)
    for index, entry in reversed(list(enumerate(entries))):
        if len(rows := candidates.of(entry)):
            has_class = [kind.name in entry.classes or not entry.classes for kind in classes]
            is_covered = entry.covers(flows.take(rows), ports[rows], names)
            is_covered &= np.take(has_class, labels[rows])
            matches[rows[is_covered & (entry.covers_sessions | ~is_break_in[rows])]] = index
    return matches
