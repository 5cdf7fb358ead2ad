"""Find password guessing that is slow, sprayed over hosts, shared by sources, or on an odd port.

Headers do not show that a login failed, but a refusal has a shape: the connection gets through,
carries little, and at most services ends after the pause that follows a wrong password.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, is_among
from nadscan.core.ports import LOGIN_PORTS, LOGIN_SERVICES, SMTP_PORT, is_service_port
from nadscan.core.protocols import TCP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.classes import PASSWORD_GUESSING
from nadscan.detectors.entities.base import (
    NO_LABEL,
    SCORE,
    Candidates,
    EntityDetector,
    Rule,
    paced_reason,
)
from nadscan.detectors.entities.groups import Groups, is_from
from nadscan.detectors.entities.periods import schedule_of
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import is_session, is_to_login_port
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.zones import is_from_own_host

_ONE_SOURCE, _MANY_SOURCES = range(2)


class _Refusal(NamedTuple):
    """The payload of a connection whose logins were all refused."""

    min_sent: int  # A health check sends less.
    max_sent: int
    max_received: int  # A login that works is answered with more.
    min_pause_s: float


_SSH = _Refusal(500, 4500, 4200, 1.5)
_REFUSALS = {
    "SSH": _SSH,
    "FTP": _Refusal(15, 250, 300, 1),
    "Telnet": _Refusal(15, 300, 1500, 1),
    "RDP": _Refusal(25, 4000, 4000, 0),
    "VNC": _Refusal(25, 400, 900, 0),
    "SMB": _Refusal(150, 1700, 2000, 0),
    "SMTP": _Refusal(25, 1300, 6500, 1),  # With TLS. A message would make it larger.
}
_ANY_REFUSAL = _Refusal(100, 4500, 6500, 0)
_MIN_LOGIN_PACKETS = 5
_MAX_DRIFT_S = 0.2  # Of a job's average period from whole minutes.
_MAX_DURATION_S = 130  # OpenSSH waits two minutes for a login.
_MIN_SSH_PACKETS = 8  # Each way, for the key exchange and one try.
_MAX_RATE = 5000  # Connections in 15 minutes. The model sees anything faster.
_MIN_REFUSED_SHARE = 0.7

_MIN_TRIES, _MIN_TRIES_AT_ODD_PORT, _MIN_TRIES_WITHOUT_PAUSE = 15, 30, 100
_MAX_GAP_S, _MAX_GAP_WITHOUT_PAUSE_S = 600, 45  # On average. Scripts run once a minute or less.
_MAX_SIZE_SPREAD = 0.15  # Of the logarithm.
_MIN_SPRAYED_HOSTS, _MAX_TRIES_PER_HOST = 20, 10
_MIN_SOURCES, _MIN_SHARED_TRIES = 20, 50


def _ports_of(*services: str) -> list[int]:
    return [port for port, name in LOGIN_SERVICES.items() if name in services]


def _fits(flows: Flows, refusal: _Refusal) -> Mask:
    """An unknown size or duration does not count against a flow."""
    sent, received, duration_s = flows["src_bytes"], flows["dst_bytes"], flows["duration_s"]
    differs = (sent < refusal.min_sent) | (sent > refusal.max_sent) | (received == 0)
    differs |= (received > refusal.max_received) | (duration_s < refusal.min_pause_s)
    return np.asarray(~(differs | (duration_s > _MAX_DURATION_S)))


def looks_refused(flows: Flows) -> Mask:
    found = _looks_like_ssh(flows)
    for service, refusal in _REFUSALS.items():
        found |= is_among(flows["dst_port"], _ports_of(service)) & _fits(flows, refusal)
    return found


def _looks_like_ssh(flows: Flows) -> Mask:
    """At a port that says nothing, the whole shape must be known."""
    is_known = (flows["duration_s"] > 0) & (flows["dst_bytes"] > _SSH.min_sent)
    is_known &= np.minimum(flows["src_packets"], flows["dst_packets"]) >= _MIN_SSH_PACKETS
    is_odd = (flows["protocol"] == TCP) & ~is_service_port(flows["dst_port"])
    return np.asarray(is_odd & is_known & _fits(flows, _SSH))


def _by_source(candidates: Candidates) -> Array:
    flows = candidates.flows
    is_refused = looks_refused(flows)
    is_guess = _sprays(candidates, is_refused) & is_refused
    is_guess |= _persists(candidates, is_refused) | _hammers(candidates)
    return np.where(is_guess, _ONE_SOURCE, NO_LABEL)


def _persists(candidates: Candidates, is_refused: Mask) -> Mask:
    """Own hosts run scripts that look the same, so they are left to the model."""
    flows, ports = candidates.flows, candidates.flows["dst_port"]
    # Mail servers and desktops come back again and again with nothing to deliver.
    is_try = is_refused & ~is_among(ports, _ports_of("SMTP", "SMB"))
    is_try &= ~(np.isnan(flows["duration_s"]) & is_among(ports, _ports_of("SSH")))
    is_odd = ~is_among(ports, LOGIN_SERVICES)
    needs_outsider = is_odd | np.isnan(flows["dst_bytes"])
    is_try &= np.where(needs_outsider, is_from(flows, Zone.OUTSIDE), ~is_from_own_host(flows))
    min_tries = np.where(is_odd, _MIN_TRIES_AT_ODD_PORT, _MIN_TRIES)
    return _repeats(candidates, is_try, min_tries, _MAX_GAP_S)


def _hammers(candidates: Candidates) -> Mask:
    """With no pause to go by, harmless logins look like refusals, but come far less often."""
    flows = candidates.flows
    is_try = is_to_login_port(flows) & is_from(flows, Zone.OUTSIDE) & _fits(flows, _ANY_REFUSAL)
    is_try &= (flows["dst_port"] != SMTP_PORT) & ~(flows["src_packets"] < _MIN_LOGIN_PACKETS)
    # Mail programs can poll as often, so there the pause is needed after all.
    is_mail = is_among(flows["dst_port"], LOGIN_PORTS["mail"])
    is_try &= ~is_mail | (flows["duration_s"] >= _SSH.min_pause_s)
    return _repeats(candidates, is_try, _MIN_TRIES_WITHOUT_PAUSE, _MAX_GAP_WITHOUT_PAUSE_S)


def _repeats(candidates: Candidates, is_try: Mask, min_tries: Array | int, max_gap_s: int) -> Mask:
    """Select the tries of a client that had no session before, and is always answered alike."""
    flows, pair = candidates.flows, candidates.by(*CONVERSATION)
    tries, times_us = pair.where(is_try), flows["start_us"]
    found = (
        is_try & (tries.count() >= min_tries) & (tries.mean_gap(times_us) / SECOND_US <= max_gap_s)
    )
    found &= tries.spread(np.log1p(np.nan_to_num(flows["dst_bytes"]))) <= _MAX_SIZE_SPREAD
    if found.any():
        found &= ~_is_scheduled(tries, flows)
    return np.asarray(found & _is_locked_out(pair, flows, is_try))


def _is_scheduled(tries: Groups, flows: Flows) -> Mask:
    """Jobs and monitors start on the minute. Guessers keep a pace too, but not by the clock."""
    # A log without durations may give times only to the minute.
    period_s = schedule_of(tries.where(flows["duration_s"] >= 0), flows).period_s
    return np.asarray(np.abs(period_s - 60 * np.round(period_s / 60).clip(1)) <= _MAX_DRIFT_S)


def _sprays(candidates: Candidates, is_refused: Mask) -> Mask:
    flows, service = candidates.flows, candidates.by("src", "protocol", "service")
    hosts = service.where(is_refused).distinct("dst")
    found = (hosts >= _MIN_SPRAYED_HOSTS) & (service.count() <= _MAX_TRIES_PER_HOST * hosts)
    found &= is_among(flows["dst_port"], _ports_of("SSH", "FTP", "Telnet", "RDP", "VNC", "SMB"))
    is_known = service.share(np.isnan(flows["dst_bytes"] + flows["duration_s"])) < 0.5
    found &= is_known | is_from(flows, Zone.OUTSIDE)
    return np.asarray(
        found & _is_mostly_refused(service, is_refused) & candidates.is_missed(service)
    )


def _by_service(candidates: Candidates) -> Array:
    """Find many sources that are each refused a few times."""
    flows, pair = candidates.flows, candidates.by(*CONVERSATION)
    is_refused = looks_refused(flows) & (flows["duration_s"] >= 0) & (flows["dst_bytes"] > 0)
    is_guess = is_refused & _is_locked_out(pair, flows, is_refused) & candidates.is_missed(pair)
    is_guess &= ~is_from_own_host(flows) & is_among(flows["dst_port"], LOGIN_SERVICES)
    is_guess &= flows["dst_port"] != SMTP_PORT  # Unwanted mail is rejected there all day.
    # With no pause to go by, a crowd of short logins is suspect only if it comes from outside.
    has_no_pause = is_among(flows["dst_port"], _ports_of("SMB", "RDP", "VNC"))
    is_guess &= is_from(flows, Zone.OUTSIDE) | ~has_no_pause
    guesses = candidates.by("dst", "protocol", "service").where(is_guess)
    found = (guesses.distinct("src") >= _MIN_SOURCES) & (guesses.count() >= _MIN_SHARED_TRIES)
    return np.where(found & is_guess, _MANY_SOURCES, NO_LABEL)


def _is_locked_out(pair: Groups, flows: Flows, is_refused: Mask) -> Mask:
    """A client that had a session before its first refusal knows a password."""
    session_us = pair.where(is_session(flows)).min(flows["start_us"])
    has_access = session_us < pair.where(is_refused).min(flows["start_us"])
    return np.asarray(~has_access & _is_mostly_refused(pair, is_refused))


def _is_mostly_refused(entity: Groups, is_refused: Mask) -> Mask:
    return np.asarray(entity.share(is_refused) >= _MIN_REFUSED_SHARE)


class SlowGuessing(EntityDetector):
    classes = (PASSWORD_GUESSING, replace(PASSWORD_GUESSING, group_by=("dst", "service")))
    rules = (Rule(("src",), _by_source), Rule(("dst",), _by_service))

    def is_candidate(self, batch: FlowBatch) -> Mask:
        """Logins that worked are candidates too, as they speak for their client."""
        chosen = (batch.column("unanswered") != 1) & (batch.column("to_everyday_port") != 1)
        chosen &= batch.column("repeats_900s_flows") <= _MAX_RATE
        flows = batch.flows.compress(chosen)
        is_login = is_to_login_port(flows) & (flows["src_packets"] != 0)
        chosen[chosen] = is_login | _looks_like_ssh(flows)
        return np.asarray(chosen)

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        if (sources := incident.activity.count("sources")) > 1:
            text = f"{sources:,} sources each make a few logins, all as short as refused ones"
            return (Reason("sources", sources, SCORE, text),)
        return paced_reason("logins", "every login is as short as a refused one", incident)
