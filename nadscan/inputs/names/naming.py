"""Match sightings to flows, which then carry their names and facts through every later step."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import (
    END_OF_TIME_US,
    LAST_TIME_US,
    MESSAGE_COLUMNS,
    SECOND_US,
    Array,
    Flows,
    concat_rows,
    copy_flows,
)
from nadscan.core.hashes import combine_hashes, host_hashes, latest_known
from nadscan.core.names import MAX_NAMES, NAMELESS, domains_of
from nadscan.core.ports import DNS_PORT
from nadscan.engine.store import IN_MEMORY, Store, StoredArray
from nadscan.inputs.names.look_ups import LookUps
from nadscan.inputs.names.machines import REMEMBERED_US, Machines
from nadscan.inputs.names.sightings import (
    ANSWER,
    DATA_QUESTION,
    SERVER_NAME,
    SIGHTING,
    SLACK_US,
    UNNAMED,
    Sightings,
    carriers_of,
    named_until_us,
)
from nadscan.inputs.timeline import Chunk, Timeline

MAX_ADDRESSES = 500_000  # Pairs of a client and an address whose latest name is remembered.
MAX_LIVE_SIGHTINGS = 1_000_000

_NAMED_LATE_US, _DAY_US = 600 * SECOND_US, 86_400 * SECOND_US
_MAX_ADMINISTRATION_US = 86_400 * SECOND_US  # Such facts may come at any time in a long session.


@dataclass
class StoredSightings:
    """Those of a whole scan. They are read back in order of time, one part after another."""

    parts: list[tuple[int, StoredArray]] = field(default_factory=list)  # With their first times.
    texts: dict[int, str] = field(default_factory=dict)
    certificates: dict[int, int] = field(default_factory=dict)
    machines: Machines = field(default_factory=Machines)
    look_ups: LookUps = field(default_factory=LookUps)

    def add(self, sightings: Sightings, store: Store) -> None:
        is_late = facts.has_any(sightings.rows, facts.OF_ADMINISTRATION)
        for which, lead_us in ((~is_late, 0), (is_late, _MAX_ADMINISTRATION_US)):
            if len(rows := sightings.rows.compress(which)):
                self.parts.append((int(rows["time_us"].min()) - lead_us, store.put(rows)))
                self.look_ups.add(self.parts[-1][1], rows)
        self._remember(sightings.texts)
        self.certificates.update(sightings.certificates)
        self.machines.add(sightings.leases, sightings.agents)

    def merge(self, other: "StoredSightings") -> None:
        self.parts += other.parts
        self._remember(other.texts)
        self.certificates |= other.certificates
        self.machines.merge(other.machines)
        self.look_ups.parts += other.look_ups.parts

    def _remember(self, texts: dict[int, str]) -> None:
        self.texts.update(islice(texts.items(), max(MAX_NAMES - len(self.texts), 0)))

    def name(self, timeline: Timeline, namer: "Namer", store: Store) -> Timeline:
        return Timeline(list(self._named(timeline, namer, store))) if self.parts else timeline

    def _named(self, timeline: Timeline, namer: "Namer", store: Store) -> Iterator[Chunk]:
        waiting = sorted(self.parts, key=lambda part: -part[0])
        namer.certificates = self.certificates
        for chunk in timeline.chunks:
            flows = copy_flows(chunk.flows.view())
            until_us = named_until_us(flows).max()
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
        is_old = recent["time_us"] < before_us - SLACK_US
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
        self._cut_us = 0
        self.namer, self.machines, self.look_ups = Namer(), Machines(), LookUps()

    def add(self, sightings: Sightings) -> None:
        self.namer.add(sightings.rows)
        self.machines.add(sightings.leases)
        if len(sightings.rows):
            self.look_ups.add(IN_MEMORY.put(sightings.rows), sightings.rows)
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
        # The flows that were waiting for the last cut have yet to be scored.
        self.look_ups.forget(self._cut_us - _NAMED_LATE_US, MAX_LIVE_SIGHTINGS)
        if self._cut_us // _DAY_US < cut_us // _DAY_US < LAST_TIME_US // _DAY_US:
            self.machines.thin_out(cut_us - REMEMBERED_US)
        self._cut_us = cut_us


def _name_directly(flows: Flows, sightings: Array, certificates: dict[int, int]) -> None:
    rows, is_found = carriers_of(
        sightings, flows, facts.has_any(sightings, facts.OF_ADMINISTRATION)
    )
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
    _, shows_names = latest_known(
        clients, flows["start_us"][rows], firsts["client"], firsts["time_us"]
    )
    flows["name"][rows[shows_names]] = NAMELESS
    known = known.compress(np.isin(known["server"], servers))
    known = known.take(np.argsort(known["name"], kind="stable"))  # This decides ties in time.
    pairs = combine_hashes(clients, servers), combine_hashes(known["client"], known["server"])
    for keys, known_keys in ((servers, known["server"]), pairs) if len(known) else ():
        found, is_found = latest_known(
            keys, flows["start_us"][rows] + SLACK_US, known_keys, known["time_us"]
        )
        _set_names(flows, named := rows[is_found], known.take(found[is_found]))
        flows["facts"][named] &= ~facts.BORROWED_NAME
        flows["facts"][named] |= facts.BORROWED_NAME * (keys is servers)


def _set_names(flows: Flows, rows: Array, sightings: Array) -> None:
    flows["name"][rows] = sightings["name"]
    flows["facts"][rows] = (
        flows["facts"][rows] & ~facts.OF_NAME | sightings["facts"] & facts.OF_NAME
    )


def _mark_resolved(flows: Flows, answers: Array) -> None:
    if len(answers):
        servers, times_us = host_hashes(flows, "dst"), flows["start_us"] + SLACK_US
        flows["is_resolved"] = latest_known(
            servers, times_us, answers["server"], answers["time_us"]
        )[1]
        is_shown = latest_known(
            host_hashes(flows, "src"), times_us, answers["client"], answers["time_us"]
        )[1]
        flows["facts"] |= facts.UNRESOLVED * (is_shown & ~flows["is_resolved"])
