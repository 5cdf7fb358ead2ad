"""Find password guessing at any pace: at one host, sprayed over many, or shared by many sources.

Headers do not show that a login failed, but a refusal has a shape: the connection gets through,
carries little, and at most services ends after the pause that follows a wrong password.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Mask, Zone, ends_us, is_among, is_icmp, packets_sent
from nadscan.core.ports import (
    EVERYDAY_PORTS,
    FTP_PORT,
    LOGIN_PORTS,
    LOGIN_SERVICES,
    SIP_PORT,
    SMTP_PORT,
    WEB_PORTS,
)
from nadscan.core.protocols import TCP, UDP
from nadscan.detectors.classes import PASSWORD_GUESSING, Precedence
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Groups, Sample, ratio
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import is_session, is_to_login_port
from nadscan.features.rhythm import is_on_the_clock, rhythms_of
from nadscan.features.window import NO, YES
from nadscan.incidents import evidence
from nadscan.incidents.severity import Severity
from nadscan.incidents.zones import is_from_own_host

SHARED_GUESSING = replace(
    PASSWORD_GUESSING, group_by=("dst", "service"), precedence=Precedence.SHARED_GUESSING
)
SIP_GUESSING = replace(
    PASSWORD_GUESSING,
    severities=((50, Severity.LOW), (10_000, Severity.MEDIUM)),
    size_unit="packets",
    background_flows=0,
    evidence=evidence.of_sip_guessing,
    tracks_sessions=False,
)
_MIN_REQUESTS = 4  # To one server. A sweep sends each fewer.
_REQUEST_BYTES = (200, 650)  # A keep-alive is smaller, and a call's setup larger.


class _Refusal(NamedTuple):
    """The payload of a connection whose logins were all refused."""

    min_sent: float  # A health check sends less.
    max_sent: float
    max_received: float  # A login that works is answered with more.
    pause_s: float = np.nan
    max_s: float = np.inf  # A client that was let in may stay idle.


_SSH, _FTP = _Refusal(500, 4500, 4200, 1.5), _Refusal(15, 250, 300, 1)
_MAIL = _Refusal(25, 1300, 6500, 1.5)  # With TLS. A message would make it larger.
_REFUSALS = {
    "SSH": _SSH,
    "FTP": _FTP,
    "Telnet": _Refusal(15, 300, 1500, 1),
    "RDP": _Refusal(25, 4000, 6000),
    "VNC": _Refusal(25, 400, 900),
    "SMB": _Refusal(150, 1700, 2000, max_s=10),
    "SMTP": _MAIL,
    "IMAP": _MAIL,
    "POP3": _MAIL,
    **dict.fromkeys(LOGIN_PORTS["database"].values(), _Refusal(80, 500, 420)),
}
_BY_PORT = np.full((65536, len(_SSH)), _SSH, np.float32)  # At other ports, only SSH is looked for.
_BY_PORT[list(LOGIN_SERVICES)] = [_REFUSALS[name] for name in LOGIN_SERVICES.values()]
_DESKTOP_PORTS = [port for port, name in LOGIN_SERVICES.items() if name in ("RDP", "VNC")]
_MAX_LOGIN_S = 600  # No server waits longer for a password.
_MIN_LOGIN_PACKETS, _MIN_SSH_PACKETS = 3, 8  # Each way, for the key exchange and one try.
_MIN_TRIES, _MAX_TRIES_PER_SESSION = 10, 100
_MIN_ROUNDS, _POLLING_GAP_S = 5, (0.25, 1000)  # Spraying waits longer, for lockouts to lapse.
_MAX_SHARE_DOWN = 0.75


class _Logins(NamedTuple):
    """A column for each flow. Those of floats are NaN where the input does not show it."""

    is_try: Mask  # It may hold a login, and carried too little for a session.
    is_small: Array  # As a refusal is.
    pauses: Array

    @classmethod
    def of(cls, sample: Sample) -> "_Logins":
        flows, refusal = sample.flows, _Refusal(*_BY_PORT[sample.flows["dst_port"]].T)
        sent, received, duration_s = flows["src_bytes"], flows["dst_bytes"], flows["duration_s"]
        is_small = ~((sent > refusal.max_sent) | (received > refusal.max_received))
        is_small &= ~(duration_s > refusal.max_s)
        # A mail server's answers are that brief only without TLS, and a login then is too.
        is_plain_mail = is_among(flows["dst_port"], LOGIN_PORTS["mail"]) & (received < 1500)
        is_small &= ~(is_plain_mail & (sent > _FTP.max_sent))
        is_check = (sent < refusal.min_sent) | (flows["src_packets"] < _MIN_LOGIN_PACKETS)
        is_try = ~(is_check | (received == 0)) | (sample["guessing_score"] > 0)
        is_try &= ~(duration_s > _MAX_LOGIN_S) & (sample["outcome"] != YES) & ~sample["is_turned"]
        # At a port that says nothing, the whole shape must be known.
        is_like_ssh = is_small & (received > _SSH.min_sent) & (duration_s >= _SSH.pause_s)
        is_like_ssh &= np.minimum(flows["src_packets"], flows["dst_packets"]) >= _MIN_SSH_PACKETS
        is_like_ssh &= ~is_among(flows["dst_port"], (*WEB_PORTS, *EVERYDAY_PORTS))
        is_try &= is_to_login_port(flows) | is_like_ssh & (flows["protocol"] == TCP)
        is_small = np.where(np.isnan(sent) & np.isnan(received), np.nan, is_small)
        pauses = np.heaviside(duration_s - refusal.pause_s, 1)
        return cls(is_try & ~is_session(flows), is_small, pauses)


def by_source(sample: Sample) -> Iterator[Assessment]:
    counts = sample.by("src", "service").sum(_Logins.of(sample).is_try)
    is_wanted = sample.by("src", "dst").max(counts) >= _MIN_TRIES
    if not (sample := sample.where(is_wanted & ~sample["is_turned"])):
        return
    flows, logins, pair = sample.flows, _Logins.of(sample), sample.by(*CONVERSATION)
    has_access, times_us = _has_access(pair, logins), flows["start_us"]
    entity = sample.by("src", "protocol", "service").split(has_access)
    tries, pair_tries = entity.where(logins.is_try), pair.where(logins.is_try)
    is_quick = pair_tries.mean(pair_tries.gaps(times_us / SECOND_US).clip(max=_MAX_LOGIN_S)) < 10
    signs = [
        Sign("access", has_access, "it had sessions there before, so it knows a password"),
        *_signs_of_refusals(tries, pair_tries, logins),
        *_signs_of_guessers(entity, pair_tries, logins, is_quick),
        *_signs_of_clients(tries, pair_tries, logins, is_quick),
    ]
    first_us = pair_tries.min(times_us)
    is_short = (first_us > 0) & is_to_login_port(flows) & (sample["outcome"] != YES)
    belongs = logins.is_try | np.where(is_session(flows), times_us >= first_us, is_short)
    members = entity.where(belongs & (entity.sum(logins.is_try) >= _MIN_TRIES))
    yield Assessment("guessing", members, signs, [PASSWORD_GUESSING])


def by_service(sample: Sample) -> Iterator[Assessment]:
    """Find many sources that are each refused a few times. Own hosts all log in at nine."""
    is_login = is_to_login_port(sample.flows) & ~is_from_own_host(sample.flows)
    sources = sample.by("dst", "service").where(is_login).distinct("src")
    if not (sample := sample.where(is_login & (sources >= _MIN_TRIES))):
        return
    flows, logins, pair = sample.flows, _Logins.of(sample), sample.by(*CONVERSATION)
    is_refused = logins.is_try & (logins.is_small == 1) & (logins.pauses != 0)
    is_refused &= flows["duration_s"] >= 0
    is_guesser = pair.where(sample["outcome"] != YES).mean(is_refused) > 0.5
    service, received = sample.by("dst", "protocol", "service"), flows["dst_bytes"]
    tries = service.where(is_refused & is_guesser & ~_has_access(pair, logins))
    is_same = np.abs(ratio(received, tries.median(received)) - 1) < 0.03
    is_unclear = np.isnan(received) | (flows["src_zone"] != Zone.OUTSIDE) & (logins.pauses != 1)
    signs = [
        *_signs_of_refusals(service.where(logins.is_try), pair.where(logins.is_try), logins),
        Sign("sources", tries.distinct("src"), "{:,.0f} sources each make a few short logins"),
        Sign("logins", tries.size(), "they made at least {:,.0f} in all"),
        Sign("same", tries.mean(is_same), "{:.0%} of them get an answer of one size"),
        Sign("delivery", flows["dst_port"] == SMTP_PORT, "unwanted mail is rejected there all day"),
        Sign("unclear", tries.mean(is_unclear), "the input lacks their sizes or delays"),
    ]
    yield Assessment("shared_guessing", tries, signs, [SHARED_GUESSING])


def _signs_of_refusals(tries: Groups, pair: Groups, logins: _Logins) -> Iterator[Sign]:
    sample, small = tries.sample, tries.mean(logins.is_small)
    sent, received = sample.flows["src_bytes"], sample.flows["dst_bytes"]
    yield Sign("small", small, "{only}{:.0%} of the logins are as small as refusals")
    is_large = (sent > _SSH.max_sent) | (received > _MAIL.max_received)
    yield Sign("large", tries.mean(is_large), "most logins carry more than any refusal")
    yield Sign("pause", tries.mean(logins.pauses), "{only}{:.0%} pause as after a wrong password")
    flagged = tries.mean(sample["guessing_score"] / 100)
    yield Sign("model", flagged, "the model classes its flows as guesses")
    sizes = np.log1p(np.where(np.isnan(received), sent, received))
    is_odd = np.abs(sizes - pair.median(sizes)) > 0.25
    yield Sign("varied", tries.mean(is_odd), "the answers vary in size, unlike refusals")


def _signs_of_guessers(
    entity: Groups, pair: Groups, logins: _Logins, is_quick: Mask
) -> Iterator[Sign]:
    flows, tries = entity.sample.flows, entity.where(logins.is_try)
    yield Sign("logins", tries.size(), "it makes one short login after another")
    # A pause between bursts counts for little, and so does the haste within one.
    gaps_s = tries.gaps(flows["start_us"] / SECOND_US)
    pace_s = np.fmax(tries.median(gaps_s), tries.mean(gaps_s.clip(max=_MAX_LOGIN_S)))
    yield Sign("pace", np.ceil(pace_s), "they come at most {:,.0f} s apart, on average")
    yield Sign("slow", pace_s, "its logins are {:,.0f} s apart")
    is_mail = is_among(flows["dst_port"], LOGIN_PORTS["mail"])
    yield Sign("mail_pace", pace_s * is_mail, "mail programs come as often")
    is_unclear = np.isnan(flows["dst_bytes"]) & (flows["src_zone"] != Zone.OUTSIDE)
    yield Sign("unclear", tries.mean(is_unclear), "the input does not show how much they carry")
    yield Sign("hosts", tries.distinct("dst"), "it tries logins at {:,.0f} hosts")
    yield Sign("outsider", tries.mean(flows["src_zone"] == Zone.OUTSIDE), "it comes from outside")
    yield Sign("stranger", tries.mean(~is_from_own_host(flows)), "it is not one of your hosts")
    # The flow model knows quick logins at one service well, and those of applications too.
    scores = entity.sample["guessing_score"]
    is_cleared = is_to_login_port(flows) & (flows["dst_bytes"] > 0) & (flows["duration_s"] >= 0)
    is_cleared &= flows["src_zone"] != Zone.OUTSIDE  # Applications log in from nearby.
    is_cleared &= is_quick & (pair.mean(scores > 0) < 0.05) & (logins.pauses != 1)
    cleared = tries.median(pair.size() * is_cleared)
    yield Sign("cleared", cleared, "the model classes its flows as real logins")
    is_desktop = is_among(flows["dst_port"], _DESKTOP_PORTS)
    yield Sign("desktop", is_desktop, "it keeps reconnecting to a remote desktop")
    yield Sign(
        "odd_port", is_odd := ~is_to_login_port(flows), "the port is not a usual one for logins"
    )
    others = entity.where(entity.sample["outcome"] != YES).mean(is_odd & ~logins.is_try)
    yield Sign("other_shapes", others, "{:.0%} of its connections there do not look like logins")


def _signs_of_clients(
    tries: Groups, pair: Groups, logins: _Logins, is_quick: Mask
) -> Iterator[Sign]:
    sample, flows = tries.sample, tries.sample.flows
    host = sample.by("src", "dst")
    is_login, is_own = is_to_login_port(flows), is_from_own_host(flows)
    answered = host.where(sample["outcome"] == NO)
    # No other traffic explains a quick run of refusals, except the transfers of an FTP login.
    is_refused = np.where(np.isnan(logins.pauses), sample["guessing_score"] > 0, logins.pauses)
    is_hasty = is_quick & (pair.mean(is_refused * logins.is_small) > 0.5)
    is_hasty &= flows["dst_port"] != FTP_PORT
    visits = np.where(is_icmp(flows), flows["src_packets"] / 3, sample["weight"])
    # Pings and transfers count, but not the probes of a scan that came first.
    is_work = ~is_login & ~logins.is_try & (sample["scan_score"] * ~is_icmp(flows) == 0)
    work = ratio(answered.where(is_work).sum(visits), host.sum(logins.is_try))
    work = tries.mean(work * ~is_hasty)
    yield Sign("other_work", work, "it also works with those hosts on other ports")
    services = tries.mean(answered.where(is_login).distinct("service"))
    yield Sign("services", services, "it tries {:.0f} services of a host, as a version scan does")
    # Passwords differ in length, which shows unless they are encrypted.
    is_check = (flows["src_bytes"] == pair.median(flows["src_bytes"])) & (logins.pauses == 0)
    checks = tries.mean(is_check & (flows["src_bytes"] < _FTP.max_sent))
    yield Sign("health_check", checks, "it always says the same few bytes, and leaves at once")
    is_mail = is_among(flows["dst_port"], LOGIN_PORTS["mail"]) & (flows["dst_zone"] == Zone.OUTSIDE)
    yield Sign("mail_client", tries.mean(is_mail & is_own), "it may be fetching or sending mail")

    is_internal = is_own & (flows["dst_zone"] != Zone.OUTSIDE)
    is_command = is_internal & (logins.pauses == 0) & (pair.size() < _MIN_TRIES)
    yield Sign("administrator", tries.mean(is_command), "it gets in at once, as a script does")

    # A guesser with a list works through each host as fast as it can.
    service, target = sample.by("src", "protocol", "service"), sample.by(*CONVERSATION)
    visits, times_s = target.size(), flows["start_us"] / SECOND_US
    gap_s = (target.max(times_s) - target.min(times_s)) / visits
    is_even = (visits >= _MIN_ROUNDS) & (np.abs(visits / service.median(visits) - 1) < 0.2)
    is_even &= (gap_s == gap_s.clip(*_POLLING_GAP_S)) & (service.distinct("dst") > 1)
    # It gives up on hosts that are down, unless it loops over a range in which nearly all are.
    down = service.mean(is_even & (target.mean(sample["outcome"] == YES) == 1))
    is_even &= is_internal & (~is_hasty | (down > 0) & (down < _MAX_SHARE_DOWN))
    yield Sign("rounds", tries.mean(is_even), "it visits your hosts in turn, as a monitor does")
    # A log without durations may give times only to the minute. Logins then share their times.
    is_timed = (flows["duration_s"] >= 0) | (pair.min(pair.gaps(times_s)) > 0)
    scheduled = np.full(len(flows), np.nan)
    if len(rows := np.flatnonzero(logins.is_try & is_timed)):
        rhythm = rhythms_of(flows.take(rows), pair.ids[rows], min_gaps=3, min_s=100)
        scheduled[rows] = is_on_the_clock(rhythm) & (rhythm["period_s"] <= _POLLING_GAP_S[1])
    yield Sign("scheduled", tries.mean(scheduled), "it starts on the minute, as a job does")
    yield Sign("monitor", tries.mean(scheduled * is_own), "it is your host, and keeps a schedule")


def _has_access(pair: Groups, logins: _Logins) -> Mask:
    """A pool or a script has sessions among its short logins. A guesser's come only after them."""
    flows, tries = pair.sample.flows, pair.where(logins.is_try)
    is_idle = (flows["duration_s"] > _MAX_LOGIN_S) & (pair.sample["outcome"] == NO)
    sessions, times_us = pair.where(is_session(flows) | is_idle), flows["start_us"]
    before = tries.sum(~(times_us >= sessions.min(times_us)))
    is_early = before < np.where(sessions.size() > 2, tries.size() / 2, _MIN_TRIES)
    first_us, last_us = tries.min(times_us), tries.max(times_us)
    reach_us = np.fmax(last_us - first_us, 3600 * SECOND_US)
    near = sessions.sum((ends_us(flows) > first_us - reach_us) & (times_us < last_us + reach_us))
    return np.asarray(is_early & (tries.size() <= _MAX_TRIES_PER_SESSION * near))


def by_sip_source(sample: Sample) -> Iterator[Assessment]:
    """In SIP, one UDP flow may hold one try or thousands.

    A phone keeps its port, so that calls can reach it, and registers every few minutes.
    """
    is_sip = (sample.flows["protocol"] == UDP) & (sample.flows["dst_port"] == SIP_PORT)
    if not (sample := sample.where(is_sip & (sample["outcome"] != YES))):
        return
    flows, packets = sample.flows, packets_sent(sample.flows)
    source = sample.by("src").where(sample.by("src", "dst").sum(packets) >= _MIN_REQUESTS)
    requests = source.sum(packets)
    taken_s = source.active_s(max_pause_s=400)
    size = ratio(source.sum(flows["src_bytes"]), requests)
    is_request = (size == size.clip(*_REQUEST_BYTES)) & ~is_from_own_host(flows)
    changes_port = 2 * source.distinct("dst", "src_port") >= source.size()
    ports, rate = source.distinct("src_port") * changes_port, ratio(requests, taken_s) * is_request
    hosts = source.distinct("dst") * is_request
    signs = [
        Sign("source_ports", ports, "it uses {:,.0f} source ports, and a phone uses one"),
        Sign("rate", rate, "{:,.0f} small requests a second, far more than a phone makes"),
        Sign("requests", requests, "it sent at least {:,.0f} requests"),
        Sign("hosts", hosts, "it sends many requests to {:,.0f} servers"),
        Sign("slow", ratio(taken_s, requests), "its requests are {:,.0f} s apart"),
    ]
    yield Assessment("sip_guessing", source, signs, [SIP_GUESSING])
