"""Recognise the incidents of earlier scans, so that an attack keeps its id and is told of once."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from nadscan.incidents.incident import Incident, Status, handovers
from nadscan.incidents.news import Extent
from nadscan.incidents.severity import Severity
from nadscan.inputs.names.machines import Machines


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
        for one in sorted(incidents, key=lambda one: one.activity.first_us):
            key, first_us = _key(one), one.activity.first_us
            # An earlier holder of the address has another history.
            holder_at = partial(bisect_right, handovers(one.key, machines))
            holder, records = holder_at(first_us), list(self._by_key.get(key, {}).values())
            records = [record for record in records if holder_at(record.first_us) == holder]
            known_us = [record.first_seen_us for record in records]
            first_seen_us = min([firsts_us.get((key, holder), first_us), *known_us, first_us])
            firsts_us[key, holder] = first_seen_us
            adjacent = [r for r in records if r.id not in taken and _is_adjacent(r, one)]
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


def _is_adjacent(record: Record, incident: Incident) -> bool:
    activity = incident.activity
    gap_us = max(record.first_us, activity.first_us) - min(record.last_us, activity.last_us)
    return gap_us < incident.kind.max_gap_us
