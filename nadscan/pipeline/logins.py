"""Find the sessions of password guessers at any host, also where they did not guess."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import Flows, Mask, concat_flows
from nadscan.core.formatting import list_in_words
from nadscan.features.predicates import is_session, is_to_login_port
from nadscan.incidents.incident import Incident
from nadscan.incidents.tally import Tally
from nadscan.inputs.timeline import Timeline

_MAX_NAMED = 3
_MIN_SESSION_PACKETS = 12  # Fewer cannot have carried one, whatever their size.
_MAX_LOGIN_S, _MAX_REFUSAL_BYTES = 600, 5000  # Beyond both, a quiet login is a session too.


class Logins(NamedTuple):
    sessions: Flows
    is_unknown: bool  # There may be others, which the input does not show.


def logins_of(guessers: Tally, timeline: Timeline) -> Logins:
    sessions, is_unknown = [], False
    for chunk in timeline.chunks:
        flows = chunk.flows.view()
        flows = flows.compress(is_to_login_port(flows))
        flows = flows.compress(np.isin(packed_addresses(flows, "src"), guessers.values))
        may_be_session = ~(flows["src_packets"] < _MIN_SESSION_PACKETS)
        sessions.append(flows.compress(_is_session(flows)))
        is_unknown |= bool(np.isnan(flows["src_bytes"] + flows["dst_bytes"])[may_be_session].any())
    return Logins(concat_flows(sessions), is_unknown)


def _is_session(flows: Flows) -> Mask:
    is_long = (flows["duration_s"] > _MAX_LOGIN_S) & (flows["dst_bytes"] > _MAX_REFUSAL_BYTES)
    is_long[is_long] = is_to_login_port(flows.compress(is_long))
    return np.asarray(is_session(flows) | is_long)


class Sessions:
    """Records on which hosts each client had a session."""

    def __init__(self) -> None:
        self._hosts: dict[bytes, set[bytes]] = {}

    def add(self, flows: Flows) -> set[bytes]:
        """Return the packed addresses of the clients that got into a further host."""
        sessions, clients = flows.compress(_is_session(flows)), set()
        sides = (packed_addresses(sessions, side).tolist() for side in ("src", "dst"))
        for client, host in zip(*sides, strict=True):
            if host not in (hosts := self._hosts.setdefault(client, set())):
                hosts.add(host)
                clients.add(client)
        return clients

    def keep_latest(self, count: int) -> None:
        if len(self._hosts) > count:
            self._hosts = dict(list(self._hosts.items())[-count // 2 :])

    def added_to(self, incident: Incident) -> Incident:
        """Add the hosts on which an outside guesser had a session that its incident lacks."""
        if not (self._hosts and _is_outside_guessing(incident)):
            return incident
        tallies = incident.activity.tallies
        found = {h for one in tallies["sources"].values.tolist() for h in self._hosts.get(one, ())}
        found.difference_update(tallies["session_targets"].values.tolist())
        if not (hosts := tuple(map(address_text, sorted(found)))):
            return incident
        evidence = f"{incident.evidence}; also had a session on {list_in_words(hosts, _MAX_NAMED)}"
        return replace(incident, other_sessions=hosts, evidence=evidence)


def with_other_sessions(incidents: list[Incident], timeline: Timeline) -> list[Incident]:
    sessions = Sessions()
    if tallies := [i.activity.tallies["sources"] for i in incidents if _is_outside_guessing(i)]:
        sessions.add(logins_of(Tally.across(tallies), timeline).sessions)
    return list(map(sessions.added_to, incidents))


def _is_outside_guessing(incident: Incident) -> bool:
    """An own host has sessions on other hosts in the course of its work."""
    return incident.kind.tracks_sessions and not incident.activity.direction.is_from_inside
