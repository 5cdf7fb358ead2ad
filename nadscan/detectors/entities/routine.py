"""Clear routine traffic that looks like an attack within an hour, but not over the whole input."""

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, has_reply, is_among, is_icmp
from nadscan.core.ports import FTP_PORT, LOGIN_SERVICES, is_service_port
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.classes import PORT_SCAN
from nadscan.detectors.entities.base import NO_LABEL, Candidates, EntityDetector, Rule
from nadscan.detectors.entities.groups import is_from
from nadscan.detectors.entities.guessing import looks_refused
from nadscan.detectors.entities.periods import schedule_of
from nadscan.features import window
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import is_session, is_to_login_port, unanswered
from nadscan.incidents.classes import HARMLESS

_MAX_RATE = 3000  # Flows in 15 minutes to one service, host or port. No routine is faster.
_MIN_FAN_OUT = 5  # Hosts or ports.

_MIN_POLLING_S, _AMPLE_ROUNDS, _MIN_UP_SHARE = 300, 10, 0.45
_MAX_LOGIN_S = 600  # No server waits longer for a password.
_MAX_CHECK_S = 1.5  # A login that is refused pauses for longer.
_MAX_TRIES_PER_SESSION = 20
_MIN_PEER_NETWORKS, _MIN_ANSWERED_SHARE = 20, 0.25
_MIN_PROBED_SERVICES, _MAX_VERSION_PROBES, _MAX_VERSION_SCAN_S = 3, 100, 300


def _by_source(candidates: Candidates) -> Array:
    flows = candidates.flows
    is_answered = np.asarray(unanswered(flows) == window.NO)
    checks = (_polls, _has_access, _stays_logged_in, _joins_peers, _moves_data)
    is_routine = np.any([check(candidates, is_answered) for check in checks], axis=0)
    return np.select([is_routine, _probes_versions(candidates, is_answered)], [0, 1], NO_LABEL)


def _polls(candidates: Candidates, is_answered: Mask) -> Mask:
    """A monitor returns to the same targets on a fixed period, and most of them are up."""
    flows, is_login = candidates.flows, is_to_login_port(candidates.flows)
    # One host's checks may share a port, each with a period and a size of its own.
    pair, is_periodic = candidates.by(*CONVERSATION), np.zeros(len(flows), np.bool_)
    for entity in (pair, candidates.by(*CONVERSATION, "received")):
        period_s, rounds = schedule_of(entity, flows)
        is_periodic |= period_s * (rounds - 1) >= _MIN_POLLING_S
        is_periodic |= (rounds > _AMPLE_ROUNDS) & ~is_login
    logins, others = (candidates.by("src").where(mask) for mask in (is_login, ~is_login))
    is_quick = logins.share(flows["duration_s"] > _MAX_CHECK_S) < 0.5
    # Spraying at SMB is quick and comes in rounds too, but asks a host for nothing else.
    polls_more = candidates.by("src", "dst").sum(is_periodic & ~is_login) > 0
    is_quick &= logins.share(looks_refused(flows) & ~polls_more) < 0.5
    checks_logins = is_quick & (logins.share(is_periodic) > 0.5) & (logins.distinct("dst") > 1)

    is_up = pair.sum(is_answered | _is_open(flows)) > 0
    checks_hosts = is_periodic & (others.where(is_periodic).share(is_up) >= _MIN_UP_SHARE)
    checks_hosts &= (
        others.share(is_periodic) >= 0.25
    )  # Some of a large scan's probes fit by chance.
    checks_logins &= logins.share(is_up) >= _MIN_UP_SHARE
    is_check = np.where(is_login, checks_logins, checks_hosts)
    return np.asarray(is_check & ~is_from(flows, Zone.OUTSIDE))


def _is_open(flows: Flows) -> Mask:
    """A check of a port may connect and send nothing."""
    return np.asarray((flows["protocol"] == TCP) & (flows["dst_packets"] > 1))


def _has_access(candidates: Candidates, is_answered: Mask) -> Mask:
    """A client with sessions before and after its short logins knows the password.

    It may be a pool whose database restarted, or a script that fetches host keys before its work.
    """
    flows, pair = candidates.flows, candidates.by(*CONVERSATION)
    times_us = (flows["start_us"] - flows["start_us"][0]).astype(float)
    is_long = is_session(flows)
    sessions, tries = pair.where(is_long), pair.where(~is_long)
    middle_us = tries.sum(times_us) / np.maximum(tries.count(), 1)
    is_around = (sessions.min(times_us) < middle_us) & (sessions.max(times_us) > middle_us)
    return np.asarray(is_around & (tries.count() <= _MAX_TRIES_PER_SESSION * sessions.count()))


def _stays_logged_in(candidates: Candidates, is_answered: Mask) -> Mask:
    """A pool's idle connections carry as little as refused logins."""
    flows = candidates.flows
    is_idle = is_to_login_port(flows) & (flows["duration_s"] > _MAX_LOGIN_S) & ~is_session(flows)
    return np.asarray(is_idle & is_answered)


def _joins_peers(candidates: Candidates, is_answered: Mask) -> Mask:
    """Scattered hosts that often answer come from a list. Few of a scanner's guesses do."""
    flows = candidates.flows
    is_unusual = ~is_service_port(flows["dst_port"]) & ~is_icmp(flows)
    source = candidates.by("src").where(is_unusual)
    peers = source.where(is_answered | _is_open(flows)).distinct("dst")
    is_scattered = (
        candidates.by("src", "protocol", "service").distinct("network") >= _MIN_PEER_NETWORKS
    )
    return np.asarray(
        is_unusual & is_scattered & (peers >= _MIN_ANSWERED_SHARE * source.distinct("dst"))
    )


def _moves_data(candidates: Candidates, is_answered: Mask) -> Mask:
    """FTP logins that lead to data connections, and NAT traversal that leads to a tunnel."""
    flows, pair = candidates.flows, candidates.by("src", "protocol", "dst")
    is_high = ~is_service_port(flows["dst_port"]) & ~is_icmp(flows)
    transfers = pair.where(is_high & is_answered)
    is_ftp = flows["dst_port"] == FTP_PORT
    is_ftp_client = is_ftp & (2 * transfers.count() >= pair.sum(is_ftp))
    has_tunnel = transfers.sum(np.minimum(flows["src_packets"], flows["dst_packets"]) >= 10) > 0
    is_traversal = (flows["protocol"] == UDP) & has_tunnel & (pair.share(is_high) > 0.95)
    return np.asarray(is_ftp_client | is_traversal)


def _probes_versions(candidates: Candidates, is_answered: Mask) -> Mask:
    """A scanner that has found several services says a few different things to each."""
    flows = candidates.flows
    is_login = is_among(flows["dst_port"], LOGIN_SERVICES) & is_answered & has_reply(flows)
    logins, times_s = candidates.by("src", "dst").where(is_login), flows["start_us"] / SECOND_US
    services, count = logins.distinct("service"), logins.count()
    is_brief = logins.max(times_s) - logins.min(times_s) <= _MAX_VERSION_SCAN_S
    is_few = (services >= _MIN_PROBED_SERVICES) & (count <= _MAX_VERSION_PROBES * services)
    is_varied = 4 * logins.distinct("service", "sent") >= count
    return np.asarray(is_login & is_brief & is_few & is_varied)


class RoutineTraffic(EntityDetector):
    classes = (HARMLESS, PORT_SCAN)  # Version probes are no guessing, but part of their scan.
    rules = (Rule(("src",), _by_source),)
    overrules_model = True

    def is_candidate(self, batch: FlowBatch) -> Mask:
        """Logins, and the flows of sources that reach many hosts or ports, flagged or not."""
        column = batch.column
        rates = ("ports_900s_flows", "hosts_900s_flows", "visitors_60s_marked")
        is_slow = ~np.any([column(name) > _MAX_RATE for name in rates], axis=0)
        fan_out = np.fmax(column("hosts_900s_distinct"), column("ports_900s_distinct"))
        is_wide = (fan_out >= _MIN_FAN_OUT) & (column("to_everyday_port") != 1)
        chosen = (batch.predicted > 0) | is_wide | is_to_login_port(batch.flows)
        return np.asarray(chosen & is_slow)
