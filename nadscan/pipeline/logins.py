"""Find the sessions of password guessers at any host, also where they did not guess."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.flow import Flows, concat_flows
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
        is_long = (flows["duration_s"] > _MAX_LOGIN_S) & (flows["dst_bytes"] > _MAX_REFUSAL_BYTES)
        sessions.append(flows.compress(is_session(flows) | is_long))
        is_unknown |= bool(np.isnan(flows["src_bytes"] + flows["dst_bytes"])[may_be_session].any())
    return Logins(concat_flows(sessions), is_unknown)


def with_other_sessions(incidents: list[Incident], timeline: Timeline) -> list[Incident]:
    """Add the hosts on which an outside guesser had a session that its incident lacks."""

    def is_outside_guessing(one: Incident) -> bool:
        return one.kind.tracks_sessions and not one.activity.direction.is_from_inside

    if not (
        tallies := [i.activity.tallies["sources"] for i in incidents if is_outside_guessing(i)]
    ):
        return incidents
    sessions = logins_of(Tally.across(tallies), timeline).sessions
    clients, servers = (packed_addresses(sessions, side) for side in ("src", "dst"))

    def completed(one: Incident) -> Incident:
        tallies = one.activity.tallies
        own = servers[np.isin(clients, tallies["sources"].values)]
        hosts = tuple(
            map(address_text, np.setdiff1d(own, tallies["session_targets"].values).tolist())
        )
        evidence = f"{one.evidence}; also had a session on {list_in_words(hosts, _MAX_NAMED)}"
        return replace(one, other_sessions=hosts, evidence=evidence) if hosts else one

    return [completed(i) if len(sessions) and is_outside_guessing(i) else i for i in incidents]
