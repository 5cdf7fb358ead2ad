"""Recognise the incidents of earlier scans, and decide which changes are worth reporting."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from nadscan.core.addresses import PACKED, address_text
from nadscan.core.flow import Array
from nadscan.incidents.incident import Incident, Status, handovers, in_order_of_time
from nadscan.incidents.severity import Severity
from nadscan.inputs.names.machines import Machines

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
    is_few = len(addresses) <= _MAX_HOSTS
    return frozenset(map(address_text, addresses.tolist())) if is_few else _MANY


def _networks(addresses: Array) -> frozenset[str]:
    """Return the first address of each /24 or /64."""
    octets = addresses.view(np.uint8).reshape(-1, PACKED.itemsize).copy()
    octets[:, -1] = octets[octets[:, :8].any(axis=1), 8:] = 0
    firsts = np.unique(octets.view(PACKED))[: _MAX_VALUES + 1]
    return _bounded(frozenset(map(address_text, firsts.tolist())))


@dataclass(frozen=True)
class Record:
    id: str
    key: str  # Shared by all such incidents of one attacker or victim.
    first_us: int
    last_us: int
    first_seen_us: int  # The start of the first incident with this key.
    told: Extent | None  # All that any scan has shown of it.
    revision: int


def _key(incident: Incident) -> str:
    parts = incident.kind.signature, incident.key.address.hex(), *incident.key.others
    return " ".join(map(str, parts))


class History:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.at_start = {record.id: record for record in records}
        self._by_key: dict[str, dict[str, Record]] = {}
        for record in self.at_start.values():
            self._by_key.setdefault(record.key, {})[record.id] = record
        self.changed: dict[str, Record] = {}

    def identify(self, incidents: list[Incident], machines: Machines) -> list[Incident]:
        """Give each its status, and the id of any earlier incident that it continues."""
        taken: set[str] = set()
        firsts_us: dict[tuple[str, int], int] = {}
        found = {}
        for one in in_order_of_time(incidents):
            key, first_us = _key(one), one.activity.first_us
            # An earlier holder of the address has another history.
            holder_at = partial(bisect_right, handovers(one.key, machines))
            holder, records = holder_at(first_us), list(self._by_key.get(key, {}).values())
            records = [record for record in records if holder_at(record.first_us) == holder]
            known_us = [record.first_seen_us for record in records]
            first_seen_us = min([firsts_us.get((key, holder), first_us), *known_us, first_us])
            firsts_us[key, holder] = first_seen_us
            adjacent = [r for r in records if one.activity.gap_us(r) < one.kind.max_gap_us]
            adjacent = [record for record in adjacent if record.id not in taken]
            if record := min(adjacent, key=lambda r: (r.id != one.id, r.first_us), default=None):
                taken.add(record.id)
                is_repeat = not Extent.of(one).is_news_after(record.told)
                known = replace(one, id=record.id, status=Status.ONGOING, is_repeat=is_repeat)
            else:
                status = Status.RETURNING if first_seen_us < first_us else Status.NEW
                known = replace(one, status=status)
            found[id(one)] = replace(known, first_seen_us=first_seen_us)
        return [found[id(one)] for one in incidents]

    def resumed(self, incidents: list[Incident], machines: Machines) -> list[Incident]:
        """For a live scan: leave out what an earlier one has told, and count revisions on."""
        news = []
        for one in self.identify(incidents, machines):
            record = self.at_start.get(one.id)
            if not (record and record.told):
                news.append(replace(one, is_repeat=False))
            elif one.activity.last_us > record.last_us or Extent.of(one).is_news_after(record.told):
                news.append(replace(one, revision=record.revision + 1))
        return news

    def add(self, incident: Incident) -> None:
        """The incident must come from `identify`. It stays news until it is marked as shown."""
        assert incident.first_seen_us is not None
        key, span_us = _key(incident), (incident.activity.first_us, incident.activity.last_us)
        records = self._by_key.setdefault(key, {})
        old = records.get(incident.id) or Record(incident.id, key, *span_us, 0, None, 0)
        records[old.id] = self.changed[old.id] = replace(
            old,
            first_us=min(old.first_us, span_us[0]),
            last_us=max(old.last_us, span_us[1]),
            first_seen_us=incident.first_seen_us,
            revision=max(old.revision, incident.revision),
        )

    def mark_shown(self, incidents: Iterable[Incident]) -> None:
        """Record that a person or a SIEM has been given these incidents, as they now stand."""
        for one in incidents:
            records = self._by_key.get(_key(one), {})
            if old := records.get(one.id):
                told = Extent(Severity.LOW) if one.is_withdrawn else Extent.of(one)
                told = told | old.told if old.told and not one.is_withdrawn else told
                if told != old.told:
                    records[one.id] = self.changed[one.id] = replace(old, told=told)

    def forget(self, ids: set[str]) -> None:
        for key, records in list(self._by_key.items()) if ids else ():
            for one in ids & records.keys():
                del records[one]
            if not records:
                del self._by_key[key]
