"""Give flows the names and protocol facts of the sightings that belong to them."""

from dataclasses import replace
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
    is_among,
)
from nadscan.core.hashes import combine_hashes, host_hashes, latest_known
from nadscan.core.names import MAX_NAMES, NAMELESS, domains_of
from nadscan.core.ports import DNS_PORT
from nadscan.engine.store import IN_MEMORY, Store, StoredArray
from nadscan.inputs.names.machines import REMEMBERED_US, Machines
from nadscan.inputs.names.sightings import (
    ALIAS,
    ANSWER,
    DATA_QUESTION,
    SERVER_NAME,
    SIGHTING,
    SLACK_US,
    UNNAMED,
    LookUps,
    Sightings,
    carriers_of,
    named_until_us,
)
from nadscan.inputs.timeline import Timeline

MAX_ADDRESSES = 500_000  # Pairs of a client and an address whose latest name is remembered.
MAX_LIVE_SIGHTINGS = 1_000_000

_NAMED_LATE_US, _DAY_US = 600 * SECOND_US, 86_400 * SECOND_US
_MAX_ADMINISTRATION_US = 86_400 * SECOND_US  # Such facts may come at any time in a long session.


class StoredSightings:
    """The sightings of a batch scan, which are read back in order of time to name its flows."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._parts: list[tuple[int, StoredArray]] = []  # With the time from which each is needed.
        self.texts: dict[int, str] = {}
        self.namer, self.machines, self.look_ups = Namer(), Machines(), LookUps()

    def add(self, sightings: Sightings) -> None:
        is_late = facts.has_any(sightings.rows, facts.OF_ADMINISTRATION)
        for which, lead_us in ((~is_late, 0), (is_late, _MAX_ADMINISTRATION_US)):
            if len(rows := sightings.rows.compress(which)):
                stored = self._store.put(rows)
                self._parts.append((int(rows["time_us"].min()) - lead_us, stored))
                self.look_ups.add(stored, rows)
        self.texts.update(islice(sightings.texts.items(), max(MAX_NAMES - len(self.texts), 0)))
        self.namer.certificates.update(sightings.certificates)
        self.machines.add(sightings.leases, sightings.agents)

    def name(self, timeline: Timeline) -> Timeline:
        """Return a copy of the timeline with names and facts."""
        if not self._parts:
            return timeline
        waiting, chunks = sorted(self._parts, key=lambda part: -part[0]), []
        for chunk in timeline.chunks:
            flows = copy_flows(chunk.flows.view())
            until_us = named_until_us(flows).max()
            while waiting and waiting[-1][0] <= until_us:
                self.namer.add(waiting.pop()[1].read())
            self.namer.name(flows)
            self.namer.forget(chunk.last_us)
            chunks.append(replace(chunk, flows=self._store.put(flows)))
        for _, part in waiting:  # A later scan may have their flows.
            self.namer.add(part.read())
            self.namer.forget(END_OF_TIME_US)
        return Timeline(chunks)


class Namer:
    """Names flows from the recent sightings, and from the latest older one of each address."""

    def __init__(self) -> None:
        self._recent: list[Array] = []
        self._past = np.empty(0, SIGHTING)
        self._past_kept = 0
        self.certificates: dict[int, int] = {}

    def add(self, rows: Array) -> None:
        self._recent.append(rows)

    def name(self, flows: Flows) -> None:
        """Set the names in place. A flow with no name of its own takes its address's latest."""
        recent = concat_rows(self._recent, SIGHTING)
        self._recent = [recent]
        if len(flows) and len(recent) + len(self._past):
            own = recent.compress(~is_among(recent["kind"], (ANSWER, ALIAS)))
            _name_directly(flows, own, self.certificates)
            known = concat_rows([self._past, recent.compress(recent["server"] != 0)], SIGHTING)
            _name_by_address(flows, known)
            _mark_resolved(flows, known.compress(known["kind"] == ANSWER))

    def forget(self, before_us: int, max_recent: int | None = None) -> None:
        """Drop what only flows that begin before this time would need."""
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
        """Return the latest sightings of each client and address, the most recent first."""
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
    may_be_late = facts.has_any(sightings, facts.OF_ADMINISTRATION)
    rows, is_found = carriers_of(sightings, flows, may_be_late)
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
    # If a flow has several domains, the one with the most data is written last and wins.
    chosen = np.argsort(totals[0], kind="stable")
    targets = rows[firsts[chosen]]
    _set_names(flows, targets, sightings.take(firsts[chosen]))
    for column, total in zip(MESSAGE_COLUMNS, totals, strict=True):
        flows[column][targets] = total[chosen].clip(max=np.iinfo(flows.dtype[column]).max)


def _name_by_address(flows: Flows, known: Array) -> None:
    """Name flows after their server. It may have many names, so the client's own look-up wins."""
    rows = np.flatnonzero((flows["name"] == 0) & (flows["dst_port"] != DNS_PORT))
    clients, servers = host_hashes(flows, "src")[rows], host_hashes(flows, "dst")[rows]
    starts_us = flows["start_us"][rows]
    firsts = known.take(np.argsort(known["time_us"], kind="stable"))
    firsts = firsts.take(np.unique(firsts["client"], return_index=True)[1])
    _, shows_names = latest_known(clients, starts_us, firsts["client"], firsts["time_us"])
    flows["name"][rows[shows_names]] = NAMELESS
    known = known.compress(np.isin(known["server"], servers))
    known = known.take(np.argsort(known["name"], kind="stable"))  # This decides ties in time.
    pairs = combine_hashes(clients, servers), combine_hashes(known["client"], known["server"])
    for keys, known_keys in ((servers, known["server"]), pairs) if len(known) else ():
        found, is_found = latest_known(keys, starts_us + SLACK_US, known_keys, known["time_us"])
        _set_names(flows, named := rows[is_found], known.take(found[is_found]))
        flows["facts"][named] &= ~facts.BORROWED_NAME
        flows["facts"][named] |= facts.BORROWED_NAME * (keys is servers)


def _set_names(flows: Flows, rows: Array, sightings: Array) -> None:
    flows["name"][rows] = sightings["name"]
    other_facts = flows["facts"][rows] & ~facts.OF_NAME
    flows["facts"][rows] = other_facts | sightings["facts"] & facts.OF_NAME


def _mark_resolved(flows: Flows, answers: Array) -> None:
    """Mark the flows to addresses that DNS gave, and the other flows of clients that use DNS."""
    if len(answers):
        clients, servers = host_hashes(flows, "src"), host_hashes(flows, "dst")
        times_us, known_us = flows["start_us"] + SLACK_US, answers["time_us"]
        _, flows["is_resolved"] = latest_known(servers, times_us, answers["server"], known_us)
        _, uses_dns = latest_known(clients, times_us, answers["client"], known_us)
        flows["facts"] |= facts.UNRESOLVED * (uses_dns & ~flows["is_resolved"])
