"""Decide whether an incident has changed in a way that would change an operator's response."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nadscan.core.addresses import PACKED, address_text
from nadscan.core.flow import Array
from nadscan.incidents.incident import Incident
from nadscan.incidents.severity import Severity

# Past this many values, a further one tells nothing: the attack is known to be everywhere.
_MAX_VALUES, _MANY = 64, frozenset({"many"})
_MAX_HOSTS = 10  # More are told apart only by their networks.
_SESSIONS = "sessions"


@dataclass(frozen=True)
class Extent:
    """How severe an incident is, and how far it reaches. In the background only sessions count."""

    severity: Severity
    # The keys are "sessions", "targets", "networks", "sources", "directions", "protocols", "ports"
    # and "open".
    reach: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, incident: Incident) -> "Extent":
        sessions = frozenset(incident.other_sessions)
        if incident.is_background:
            return cls(incident.severity, {_SESSIONS: sessions} if sessions else {})
        activity, kind = incident.activity, incident.kind
        values = {name: tally.values for name, tally in activity.tallies.items()}
        reach = {name: _numbers(values[name]) for name in ("directions", "protocols")}
        if kind.tracks_sessions:
            reach[_SESSIONS] = sessions.union(map(address_text, values["session_targets"].tolist()))
        if kind.size_unit in ("ports", "targets"):
            reach["open"] = _numbers(values["open_ports"])
        if kind.size_unit != "ports":  # A port scan tries new ports all the time.
            reach["ports"] = _numbers(activity.ports(kind.port_side))
        if kind.by_victim:
            is_own = activity.direction.is_from_inside
            reach["sources"] = _hosts(values["sources"]) if is_own else frozenset()
        elif not kind.is_about_a_server:  # A server's addresses come and go.
            reach["targets"] = _hosts(values["targets"])
            reach["networks"] = _networks(values["targets"])
        return cls(incident.severity, reach)

    def __or__(self, other: "Extent") -> "Extent":
        reach = dict(self.reach)
        for name, values in other.reach.items():
            both = values | reach.get(name, frozenset())
            reach[name] = both if name == _SESSIONS else _bounded(both)
        return Extent(max(self.severity, other.severity), reach)

    def is_news_after(self, told: "Extent | None") -> bool:
        if not told or self.is_urgent_after(told):
            return True
        known = (told.reach.get(name, frozenset()) for name in self.reach)
        pairs = zip(self.reach.values(), known, strict=True)
        return any(not values <= before and before != _MANY for values, before in pairs)

    def is_urgent_after(self, told: "Extent") -> bool:
        """It is more severe, or a guess may have worked on another host."""
        sessions, known = (one.reach.get(_SESSIONS, frozenset()) for one in (self, told))
        return self.severity > told.severity or not sessions <= known


def _bounded(values: frozenset[str]) -> frozenset[str]:
    return _MANY if len(values) > _MAX_VALUES or values >= _MANY else values


def _numbers(values: Array) -> frozenset[str]:
    return _MANY if len(values) > _MAX_VALUES else frozenset(map(str, values.tolist()))


def _hosts(addresses: Array) -> frozenset[str]:
    return (
        _MANY if len(addresses) > _MAX_HOSTS else frozenset(map(address_text, addresses.tolist()))
    )


def _networks(addresses: Array) -> frozenset[str]:
    """Return the first address of each /24 or /64."""
    octets = addresses.view(np.uint8).reshape(-1, PACKED.itemsize).copy()
    octets[:, -1] = octets[octets[:, :8].any(axis=1), 8:] = 0
    firsts = np.unique(octets.view(PACKED))[: _MAX_VALUES + 1]
    return _bounded(frozenset(map(address_text, firsts.tolist())))
