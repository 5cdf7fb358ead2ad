"""Match sightings to flows, which then carry their names and facts through every later step."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import (
    END_OF_TIME_US,
    MESSAGE_COLUMNS,
    SECOND_US,
    Array,
    Flows,
    Mask,
    concat_rows,
    copy_flows,
    ends_us,
)
from nadscan.core.hashes import combine_hashes, connection_hashes, host_hashes
from nadscan.core.names import NAMELESS, domains_of
from nadscan.core.ports import DNS_PORT
from nadscan.engine.store import Store, StoredArray
from nadscan.inputs.names.leases import Leases
from nadscan.inputs.names.sightings import (
    ANSWER,
    DATA_QUESTION,
    SERVER_NAME,
    SIGHTING,
    UNNAMED,
    Sightings,
)
from nadscan.inputs.timeline import Chunk, Timeline

MAX_ADDRESSES = 500_000  # Pairs of a client and an address whose latest name is remembered.
MAX_NAMES = 1_000_000  # Their texts. Later ones still group flows, but are not shown.
MAX_LIVE_SIGHTINGS = 1_000_000

_SLACK_US = SECOND_US  # A log may round a flow's times.
_NAMED_WITHIN_US = 60 * SECOND_US  # A client names its server as soon as it has connected.
_MAX_ADMINISTRATION_US = 86_400 * SECOND_US  # Such facts may come at any time in a long session.


@dataclass
class StoredSightings:
    """Those of a whole scan. They are read back in order of time, one part after another."""

    parts: list[tuple[int, StoredArray]] = field(default_factory=list)  # With their first times.
    texts: dict[int, str] = field(default_factory=dict)
    certificates: dict[int, int] = field(default_factory=dict)
    leases: Leases = field(default_factory=Leases)

    def add(self, sightings: Sightings, store: Store) -> None:
        is_late = facts.has_any(sightings.rows, facts.OF_ADMINISTRATION)
        for which, lead_us in ((~is_late, 0), (is_late, _MAX_ADMINISTRATION_US)):
            if len(rows := sightings.rows.compress(which)):
                self.parts.append((int(rows["time_us"].min()) - lead_us, store.put(rows)))
        self._remember(sightings.texts)
        self.certificates.update(sightings.certificates)
        self.leases.add(sightings.leases)

    def merge(self, other: "StoredSightings") -> None:
        self.parts += other.parts
        self._remember(other.texts)
        self.certificates |= other.certificates
        self.leases.merge(other.leases)

    def _remember(self, texts: dict[int, str]) -> None:
        self.texts.update(islice(texts.items(), max(MAX_NAMES - len(self.texts), 0)))

    def name(self, timeline: Timeline, namer: "Namer", store: Store) -> Timeline:
        return Timeline(list(self._named(timeline, namer, store))) if self.parts else timeline

    def _named(self, timeline: Timeline, namer: "Namer", store: Store) -> Iterator[Chunk]:
        waiting = sorted(self.parts, key=lambda part: -part[0])
        namer.certificates = self.certificates
        for chunk in timeline.chunks:
            flows = copy_flows(chunk.flows.view())
            until_us = _named_until_us(flows).max()
            while waiting and waiting[-1][0] <= until_us:
                namer.add(waiting.pop()[1].read())
            namer.name(flows)
            namer.forget(chunk.last_us)
            yield replace(chunk, flows=store.put(flows))
        for _, part in waiting:  # A later scan may have their flows.
            namer.add(part.read())
            namer.forget(END_OF_TIME_US)


class Namer:
    """Holds the recent sightings, and each address's latest name and answer from before."""

    def __init__(self) -> None:
        self._recent: list[Array] = []
        self._past = np.empty(0, SIGHTING)
        self._past_kept = 0
        self.certificates: dict[int, int] = {}

    def add(self, rows: Array) -> None:
        self._recent.append(rows)

    def name(self, flows: Flows) -> None:
        """Set the names in place. A flow's own comes first, and then its address's latest."""
        recent = concat_rows(self._recent, SIGHTING)
        self._recent = [recent]
        if len(flows) and len(recent) + len(self._past):
            _name_directly(flows, recent.compress(recent["kind"] != ANSWER), self.certificates)
            known = concat_rows([self._past, recent.compress(recent["server"] != 0)], SIGHTING)
            _name_by_address(flows, known)
            _mark_resolved(flows, known.compress(known["kind"] == ANSWER))

    def forget(self, before_us: int, max_recent: int | None = None) -> None:
        """No flow that begins before this time will be named any more."""
        recent = concat_rows(self._recent, SIGHTING)
        is_old = recent["time_us"] < before_us - _SLACK_US
        if max_recent:  # A live log has a connection's row only when that has ended.
            is_late = facts.has_any(recent, facts.OF_ADMINISTRATION | facts.SELF_SIGNED)
            is_old &= ~is_late | (recent["time_us"] < before_us - _MAX_ADMINISTRATION_US)
        is_old[: max(len(recent) - (max_recent or len(recent)), 0)] = True
        self._recent = [recent.compress(~is_old)]
        with_address = recent.compress(is_old & (recent["server"] != 0))
        past = concat_rows([self._past, with_address], SIGHTING)
        if len(past) > 2 * self._past_kept:  # Seldom enough to keep the work linear.
            self._past_kept = len(past := _latest_of_each_address(past))
        self._past = past

    def latest(self) -> Array:
        """Return what names each client's addresses from here on, the most recent first."""
        rows = concat_rows([self._past, *self._recent], SIGHTING)
        return _latest_of_each_address(rows.compress(rows["server"] != 0))


def _latest_of_each_address(rows: Array) -> Array:
    rows = rows.take(np.lexsort([rows["name"], rows["time_us"]]))[::-1]
    pairs = combine_hashes(rows["client"], rows["server"]) + (rows["kind"] == ANSWER)
    return rows.take(np.sort(np.unique(pairs, return_index=True)[1])[:MAX_ADDRESSES])


class LiveNames:
    def __init__(self) -> None:
        self.texts: dict[int, str] = {}  # The most recently seen come last.
        self.namer, self.leases = Namer(), Leases()

    def add(self, sightings: Sightings) -> None:
        self.namer.add(sightings.rows)
        self.leases.add(sightings.leases)
        for key, text in sightings.texts.items():
            self.texts.pop(key, None)
            self.texts[key] = text
        self.namer.certificates.update(sightings.certificates)
        for known in (self.texts, self.namer.certificates):
            for key in list(islice(known, max(len(known) - MAX_NAMES, 0))):
                del known[key]

    def name(self, ended: Flows, ongoing: Flows, cut_us: int) -> None:
        """No new flow is expected to begin before `cut_us`."""
        self.namer.name(ended)
        self.namer.name(ongoing)
        is_dns = ongoing["dst_port"] == DNS_PORT
        self.namer.forget(ongoing["start_us"][is_dns].min(initial=cut_us), MAX_LIVE_SIGHTINGS)


def _named_until_us(flows: Flows) -> Array:
    soon_us = flows["start_us"] + _NAMED_WITHIN_US
    is_timed = ~np.isnan(flows["duration_s"])
    until_us = np.where(is_timed, ends_us(flows), soon_us)
    is_dns = flows["dst_port"] == DNS_PORT
    return np.where(is_dns, until_us, np.minimum(until_us, soon_us)) + _SLACK_US


def _latest(keys: Array, times_us: Array, known_keys: Array, known_us: Array) -> tuple[Array, Mask]:
    """For each key and time, find the last known row with that key that is not later."""
    order = np.lexsort([np.append(known_us, times_us), np.append(known_keys, keys)])
    is_known = order < len(known_keys)
    last = np.maximum.accumulate(np.where(is_known, np.arange(len(order)), -1))[~is_known]
    rows = np.empty(len(keys), np.int64)
    rows[order[~is_known] - len(known_keys)] = np.where(last >= 0, order[last], -1)
    return rows, (rows >= 0) & (np.append(known_keys, 0)[rows] == keys)


def _name_directly(flows: Flows, sightings: Array, certificates: dict[int, int]) -> None:
    keys, times_us, hashes = sightings["connection"], sightings["time_us"], connection_hashes(flows)
    rows, is_found = _latest(keys, times_us, hashes, flows["start_us"])
    until_us = _named_until_us(flows)
    is_late = facts.has_any(sightings, facts.OF_ADMINISTRATION)
    is_late &= times_us <= ends_us(flows)[rows] + _SLACK_US if is_late.any() else False
    if (is_early := ~(is_found & (is_late | (times_us <= until_us[rows])))).any():
        again = _latest(keys[is_early], times_us[is_early] + _SLACK_US, hashes, flows["start_us"])
        rows[is_early], is_found[is_early] = again
    is_found &= is_late | (times_us <= until_us[rows])
    found = sightings["facts"] & ~facts.OF_NAME
    if certificates:
        ids, places = np.unique(sightings["certificate"], return_inverse=True)
        found |= np.array([certificates.get(one, 0) for one in ids.tolist()], np.int64)[places]
    np.bitwise_or.at(flows["facts"], rows[is_found], found[is_found])
    is_found &= sightings["kind"] != UNNAMED
    sightings, rows = sightings.compress(is_found), rows[is_found]

    # Each name counts once in a flow. The names of a flow and domain are then adjacent.
    order = np.lexsort([-sightings["kind"].astype(int), sightings["name"], rows])
    is_new = np.append(True, (np.diff(rows[order]) != 0) | (np.diff(sightings["name"][order]) != 0))
    order = order[is_new[: len(order)]]
    sightings, rows = sightings.take(order), rows[order]
    begins = (np.diff(rows, prepend=-1) != 0) | (np.diff(domains_of(sightings), prepend=0) != 0)
    firsts, groups = np.flatnonzero(begins), begins.cumsum() - 1
    sizes = sightings["data_size"] * (sightings["kind"] != SERVER_NAME)
    is_data = (sightings["kind"] == DATA_QUESTION) & (sizes > 0)
    totals = [np.bincount(groups, weights) for weights in (sizes, sizes > 0, is_data)]
    # Of several domains in one flow, that with the most data is written last and so wins.
    chosen = np.argsort(totals[0], kind="stable")
    targets = rows[firsts[chosen]]
    _set_names(flows, targets, sightings.take(firsts[chosen]))
    for column, total in zip(MESSAGE_COLUMNS, totals, strict=True):
        flows[column][targets] = total[chosen].clip(max=np.iinfo(flows.dtype[column]).max)


def _name_by_address(flows: Flows, known: Array) -> None:
    """A server may have many names, so the client's own look-up goes before anyone else's."""
    rows = np.flatnonzero((flows["name"] == 0) & (flows["dst_port"] != DNS_PORT))
    clients, servers = host_hashes(flows, "src")[rows], host_hashes(flows, "dst")[rows]
    firsts = known.take(np.argsort(known["time_us"], kind="stable"))
    firsts = firsts.take(np.unique(firsts["client"], return_index=True)[1])
    _, shows_names = _latest(clients, flows["start_us"][rows], firsts["client"], firsts["time_us"])
    flows["name"][rows[shows_names]] = NAMELESS
    known = known.compress(np.isin(known["server"], servers))
    known = known.take(np.argsort(known["name"], kind="stable"))  # This decides ties in time.
    pairs = combine_hashes(clients, servers), combine_hashes(known["client"], known["server"])
    for keys, known_keys in ((servers, known["server"]), pairs) if len(known) else ():
        found, is_found = _latest(
            keys, flows["start_us"][rows] + _SLACK_US, known_keys, known["time_us"]
        )
        _set_names(flows, rows[is_found], known.take(found[is_found]))


def _set_names(flows: Flows, rows: Array, sightings: Array) -> None:
    flows["name"][rows] = sightings["name"]
    flows["facts"][rows] = (
        flows["facts"][rows] & ~facts.OF_NAME | sightings["facts"] & facts.OF_NAME
    )


def _mark_resolved(flows: Flows, answers: Array) -> None:
    if len(answers):
        servers, times_us = host_hashes(flows, "dst"), flows["start_us"] + _SLACK_US
        flows["is_resolved"] = _latest(servers, times_us, answers["server"], answers["time_us"])[1]
        is_shown = _latest(
            host_hashes(flows, "src"), times_us, answers["client"], answers["time_us"]
        )[1]
        flows["facts"] |= facts.UNRESOLVED * (is_shown & ~flows["is_resolved"])
