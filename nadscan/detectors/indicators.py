"""Find the traffic with any address or name that is on one of the user's lists."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import (
    PRIVATE_NETWORKS,
    UNSPECIFIED,
    halves,
    is_within,
    pack_address,
    packed_addresses,
)
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, State, Zone, copy_flows, swap_sides
from nadscan.core.formatting import list_briefly
from nadscan.core.hashes import combine_hashes, host_hashes, host_pair_hashes
from nadscan.core.names import MAX_NAMES, has_name, names_an_address
from nadscan.core.protocols import TCP
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.engine.grouping import first_rows, group_ids
from nadscan.engine.workers import map_ahead
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import (
    is_look_up,
    is_started_by_source,
    may_be_answered,
    unanswered,
)
from nadscan.features.window import NO
from nadscan.incidents import evidence
from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings, Site, concat_findings
from nadscan.incidents.incident import STRONG_SCORE, Incident
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import locate
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import Chunk

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList

INDICATOR = "indicator"
_PORT = re.compile(r"^([\d.]+|\[.*\]):\d*$")
_ANSWERED_SCORE, _OTHER_SCORE, _MAX_NAMED = 0.99, 0.8, 3


def _high_if_answered(activity: Activity) -> Severity:
    return Severity.HIGH if round(activity.score, 2) >= STRONG_SCORE else Severity.MEDIUM


def _high_with_session(activity: Activity) -> Severity:
    return Severity.HIGH if activity.count("sessions") else Severity.MEDIUM


CONTACT = IncidentClass(
    name=INDICATOR,
    group_by=("src", "site"),
    max_gap_s=7 * 86_400,
    severities=((1, Severity.MEDIUM),),
    least_severity=_high_if_answered,
    evidence=evidence.of_listed_contact,
    is_listed=True,
)
# A host that tries address after address of a listed network has one incident.
SWEEP = replace(CONTACT, group_by=("src",), size_unit="targets")
CLIENT = replace(CONTACT, variant="client", group_by=("src",), least_severity=_high_with_session)
PROBE = replace(
    CLIENT,
    severities=((1, Severity.LOW),),
    variant="probe",
    least_severity=None,
    background_flows=1,
)
KINDS = (CONTACT, SWEEP, CLIENT, PROBE)

_Batches = tuple[tuple[Chunk, Array | None], ...]  # With the rows, unless they are all.


class Indicators(Detector[_Batches]):
    """The lists may be large, so they stay in the scan's own process, which does the matching."""

    classes = KINDS

    def __init__(self, lists: Sequence["IndicatorList"], inputs: LoadedInputs) -> None:
        self._lists, self._names, self._look_ups = lists, inputs.names, inputs.look_ups
        self._is_listed: dict[int, bool] = {}  # By the id of a name.

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def observe(self, batch: FlowBatch, context: Context) -> _Batches:
        return ((batch.chunk, None if len(batch.rows) == len(batch.chunk) else batch.rows),)

    def merge(self, earlier: _Batches, later: _Batches) -> _Batches:
        return earlier + later

    def detect(self, state: _Batches, context: Context) -> tuple[Iterable[Findings], _Batches]:
        if len(self._is_listed) > 2 * MAX_NAMES:
            self._is_listed = {}
        if not context.is_live:  # Each check reads the whole lists, so one for all is quickest.
            self._check_names(self._names)
        parts = list(map_ahead(partial(self._in_batch, context.site), state))
        return _telling(parts), ()

    def in_remembered(self, parts: Iterable[Flows], site: Site) -> Findings:
        """Where the input has one of these flows too, its own record scores higher and wins."""
        self._check_names(self._names)
        matched = []
        for flows in parts:
            locate(flows, site.home)
            matched.append(self._match(flows, np.zeros(len(flows), np.int64), site))
        found = concat_findings(list(_telling(matched)))
        return replace(found, scores=found.scores - np.float32(0.01))

    def explain(self, state: _Batches, incidents: Sequence[Incident]) -> list[Incident]:
        ids = {one for i in incidents for one in i.activity.tallies["names"].values.tolist()}
        texts = [self._names.get(one, "") for one in ids]
        entries = [dict(zip(ids, one.entries_for(texts), strict=True)) for one in self._lists]
        return [replace(one, evidence=self._evidence(one, entries)) for one in incidents]

    def _evidence(self, incident: Incident, entries: list[dict[int, str | None]]) -> str:
        tallies, clauses = incident.activity.tallies, []
        addresses = tallies["targets" if incident.kind in (CONTACT, SWEEP) else "sources"].values
        for one, by_name in zip(self._lists, entries, strict=True):
            places = np.unique(one.ranges_of(addresses))
            found = set(filter(None, map(by_name.get, tallies["names"].values.tolist())))
            if listed := [*sorted(found), *map(one.range_text, places[places >= 0].tolist())]:
                clauses.append(f"{one.name} lists {list_briefly(listed, _MAX_NAMED)}")
        return "; ".join([*clauses[:_MAX_NAMED], incident.evidence])

    def _in_batch(self, site: Site, batch: tuple[Chunk, Array | None]) -> Findings:
        chunk, rows = batch
        flows = chunk.flows.view() if rows is None else chunk.flows.view().take(rows)
        indices = chunk.indices_of(np.arange(len(flows)) if rows is None else rows)
        locate(flows := copy_flows(flows), site.home)
        carriers, further = self._look_ups.of(flows, with_aliases=True)
        both = self._match(flows, indices, site), self._match(further, indices[carriers], site)
        return concat_findings(both)

    def _match(self, flows: Flows, indices: Array, site: Site) -> Findings:
        self._look_through_proxies(flows)
        (from_listed, _), (to_listed, in_network) = (self._is_on(flows, s) for s in ("src", "dst"))
        is_named = self._has_listed_name(flows)
        rows = np.flatnonzero(from_listed | to_listed | is_named)
        flows, is_named, to_listed = flows.take(rows), is_named[rows], to_listed[rows]
        is_answer = facts.has_any(flows, facts.DNS_ANSWER)
        is_asked = is_look_up(flows) & (is_named | is_answer)
        flows["name"][is_look_up(flows) & ~is_asked] = 0  # It is the resolver that is listed.

        # Data from a TCP server proves a connection, even if the sensor missed the client's side.
        has_data = (flows["protocol"] == TCP) & (flows["dst_bytes"] > 0)
        is_begun = is_started_by_source(flows) | has_data
        is_served = (unanswered(flows) == NO) | has_data
        may_be_own = flows["src_zone"] != Zone.OUTSIDE
        is_contact = (to_listed | is_named) & may_be_own & is_begun
        is_answered = np.where(is_asked, _is_logged_answer(flows), may_be_answered(flows))
        is_answered &= to_listed | ~facts.has_any(flows, facts.BORROWED_NAME)
        is_backscatter = to_listed & may_be_own & ~is_begun & ~is_answer
        is_visit = from_listed[rows] & ~is_answer & ~is_backscatter
        kinds = {
            SWEEP: is_contact & in_network[rows] & ~is_answered & ~has_name(flows),
            CONTACT: is_contact,
            CLIENT: is_visit & is_served,
            PROBE: is_visit | is_backscatter,
        }
        labels = np.select(list(kinds.values()), list(map(KINDS.index, kinds)), -1)
        has_worked = np.where(is_contact, is_answered, is_served)
        swap_sides(flows, is_backscatter)
        flows["state"][is_backscatter] = State.OTH
        kept = np.flatnonzero(labels >= 0)
        scores = np.where(has_worked[kept], _ANSWERED_SCORE, _OTHER_SCORE)
        return Findings.of(KINDS, site, flows.take(kept), indices[rows[kept]], labels[kept], scores)

    def _look_through_proxies(self, flows: Flows) -> None:
        """Where a proxy was asked for a listed address, make that the destination."""
        rows = np.flatnonzero(facts.has_any(flows, facts.PROXIED) & names_an_address(flows))
        texts = (_PORT.sub(r"\1", self._names.get(one, "")) for one in flows["name"][rows].tolist())
        asked = flows.take(rows)
        addresses = b"".join(pack_address(text) or UNSPECIFIED for text in texts)
        asked["dst_high"], asked["dst_low"] = halves(addresses)
        is_private = is_within(asked, "dst", PRIVATE_NETWORKS)
        asked["dst_zone"] = np.where(is_private, Zone.INSIDE, Zone.OUTSIDE)
        is_listed = self._is_on(asked, "dst")[0]
        flows[rows[is_listed]] = asked[is_listed]

    def _is_on(self, flows: Flows, side: str) -> tuple[Mask, Mask]:
        """Mark the flows whose address is listed, and those whose whole network is."""
        ids = group_ids(flows[f"{side}_high"], flows[f"{side}_low"])
        addresses = packed_addresses(flows.take(first_rows(ids)), side)
        found = np.zeros((2, len(addresses)), np.bool_)
        for one in self._lists:
            rows = np.flatnonzero((places := one.ranges_of(addresses)) >= 0)
            found[0, rows] = True
            found[1, rows] |= one.firsts[places[rows]] != one.lasts[places[rows]]
        return found[0, ids], found[1, ids]

    def _has_listed_name(self, flows: Flows) -> Mask:
        ids, places = np.unique(flows["name"], return_inverse=True)
        self._check_names({one: self._names[one] for one in ids.tolist() if one in self._names})
        return np.array([self._is_listed.get(one, False) for one in ids.tolist()], np.bool_)[places]

    def _check_names(self, names: Mapping[int, str]) -> None:
        if new := [one for one in names if one not in self._is_listed]:
            texts = [names[one] for one in new]
            entries = zip(*(one.entries_for(texts) for one in self._lists), strict=True)
            self._is_listed.update(zip(new, list(map(any, entries)), strict=True))


def _is_logged_answer(flows: Flows) -> Mask:
    """A resolver's log cannot show the connection that follows an answer."""
    is_logged = facts.has_all(flows, facts.NAME_LOG, without=facts.NO_SUCH_NAME)
    return np.asarray(is_logged & (flows["state"] == State.SF))


def _telling(parts: Sequence[Findings]) -> Iterator[Findings]:
    """Leave out what other findings explain.

    Those are a look-up that a connection followed or that a resolver passed on, and the late
    packets of a server that its client had contacted.
    """

    def with_site(flows: Flows, values: Array) -> Array:
        return combine_hashes(values, key_hashes(flows, ("site",)))

    explained = [np.empty(0, np.int64)]
    for part in parts:
        flows, is_asked = part.flows, is_look_up(part.flows)
        sources, targets = (host_hashes(flows, side) for side in ("src", "dst"))
        is_passed_on = is_asked & ~facts.has_any(flows, facts.DNS_ANSWER) & (sources != targets)
        explained += [with_site(flows, sources)[~is_asked], with_site(flows, targets)[is_passed_on]]
        explained.append(host_pair_hashes(flows)[part.labels == KINDS.index(CONTACT)])
        # A resolver's own log does not give its address, so only the time shows what it passed on.
        logged = flows.compress(is_asked & facts.is_from_name_log(flows))
        explained += [with_site(logged, logged["start_us"] // SECOND_US + late) for late in (0, 1)]
    known = np.unique(np.concatenate(explained))
    for part in parts:
        flows = part.flows
        is_known = np.isin(with_site(flows, flows["start_us"] // SECOND_US), known)
        is_known &= ~facts.is_from_name_log(flows)
        is_known |= np.isin(with_site(flows, host_hashes(flows, "src")), known)
        is_late = (part.labels == KINDS.index(PROBE)) & np.isin(host_pair_hashes(flows), known)
        yield part.filter(~(is_look_up(flows) & is_known | is_late))
