"""Find password guessing at any pace: at one host, sprayed over many, or shared by many sources.

Headers do not show that a login failed, but a refusal has a shape: the connection gets through,
carries little, and at most services ends after the pause that follows a wrong password.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, is_among, is_icmp
from nadscan.core.ports import EVERYDAY_PORTS, LOGIN_PORTS, LOGIN_SERVICES, SMTP_PORT, WEB_PORTS
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import PASSWORD_GUESSING, Precedence
from nadscan.detectors.groups import Assessment, Groups, Sample, ratio
from nadscan.detectors.rhythm import is_on_the_clock, rhythms_of
from nadscan.detectors.signs import MOSTLY, Sign
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import is_session, is_to_login_port
from nadscan.features.window import NO, YES
from nadscan.incidents.zones import is_from_own_host

SHARED_GUESSING = replace(
    PASSWORD_GUESSING, group_by=("dst", "service"), precedence=Precedence.SHARED_GUESSING
)

# The payload of a connection whose logins were all refused: the least that it sends, which is more
# than a health check, the most that it sends and receives, and the pause in seconds.
_REFUSALS = {
    ("SSH",): (500, 4500, 4200, 1.5),
    ("FTP",): (15, 250, 300, 1),
    ("Telnet",): (15, 300, 1500, 1),
    ("RDP",): (25, 4000, 6000, np.nan),
    ("VNC",): (25, 400, 900, np.nan),
    ("SMB",): (150, 1700, 2000, np.nan),
    ("SMTP", "IMAP", "POP3"): (25, 1300, 6500, 1.5),  # With TLS. A message would make it larger.
    tuple(LOGIN_PORTS["database"].values()): (80, 500, 420, np.nan),
}
_BY_PORT = np.tile(_REFUSALS["SSH",], (65536, 1))  # Elsewhere, only SSH is looked for.
for _port, _service in LOGIN_SERVICES.items():
    _BY_PORT[_port] = next(shape for names, shape in _REFUSALS.items() if _service in names)
_MAX_LOGIN_S = 600  # No server waits longer for a password.
_MIN_LOGIN_PACKETS, _MIN_SSH_PACKETS = 3, 8  # Each way, for the key exchange and one try.
_MIN_TRIES, _MAX_POLLING_S = 10, 900


class _Logins(NamedTuple):
    """A column for each flow. Those of floats are NaN where the input does not show it."""

    is_try: Mask  # It may hold a login, and carried too little for a session.
    is_small: Array  # As a refusal.
    pauses: Array

    @classmethod
    def of(cls, sample: Sample) -> "_Logins":
        flows = sample.flows
        sent, received, duration_s = flows["src_bytes"], flows["dst_bytes"], flows["duration_s"]
        min_sent, max_sent, max_received, pause_s = _BY_PORT[flows["dst_port"]].T
        is_small = ~((sent > max_sent) | (received > max_received))
        is_try = ~(
            (sent < min_sent) | (received == 0) | (flows["src_packets"] < _MIN_LOGIN_PACKETS)
        )
        is_try = (is_try | (sample["guessing_score"] > 0)) & ~(duration_s > _MAX_LOGIN_S)
        # At a port that says nothing, the whole shape must be known.
        is_like_ssh = (
            is_small & (received > min_sent) & (duration_s >= pause_s) & (flows["protocol"] == TCP)
        )
        is_like_ssh &= np.minimum(flows["src_packets"], flows["dst_packets"]) >= _MIN_SSH_PACKETS
        is_like_ssh &= ~is_among(flows["dst_port"], (*WEB_PORTS, *EVERYDAY_PORTS))
        is_try &= (is_to_login_port(flows) | is_like_ssh) & ~is_session(flows)
        is_try &= (sample["outcome"] != YES) & ~sample["is_turned"]
        pauses = np.where(np.isnan(duration_s + pause_s), np.nan, duration_s >= pause_s)
        return cls(is_try, np.where(np.isnan(sent) & np.isnan(received), np.nan, is_small), pauses)


def by_source(sample: Sample) -> Iterator[Assessment]:
    tries = sample.by("src", "service").sum(_Logins.of(sample).is_try)
    if not (is_wanted := sample.by("src", "dst").max(tries) >= _MIN_TRIES).any():
        return
    sample = sample.where(is_wanted & ~sample["is_turned"])
    flows, logins, pair = sample.flows, _Logins.of(sample), sample.by(*CONVERSATION)
    has_access, times_s = _has_access(pair, logins), flows["start_us"] / SECOND_US
    entity = sample.by("src", "protocol", "service").split(has_access)
    tries = entity.where(logins.is_try)
    gap_s = tries.median(tries.gaps(times_s))
    pace_s = np.fmax(
        gap_s, ratio(np.nan_to_num(tries.sum(np.fmin(tries.gaps(times_s), 600))), tries.size())
    )
    host, is_other = sample.by("src", "dst"), ~is_to_login_port(flows) & ~logins.is_try
    others = host.sum(
        is_other * (sample["outcome"] == NO) * np.where(is_icmp(flows), flows["src_packets"] / 3, 1)
    )
    is_desktop = is_among(
        flows["dst_port"], [p for p, s in LOGIN_SERVICES.items() if s in ("RDP", "VNC")]
    )
    is_mail = is_among(flows["dst_port"], LOGIN_PORTS["mail"])
    is_own, is_outbound = is_from_own_host(flows), flows["dst_zone"] == Zone.OUTSIDE
    scheduled, sent = tries.mean(_is_scheduled(pair.where(logins.is_try))), flows["src_bytes"]
    # Passwords differ in length, which shows unless they are encrypted.
    is_check = (
        (sent == pair.where(logins.is_try).median(sent))
        & (sent < _REFUSALS["FTP",][1])
        & (logins.pauses == 0)
    )
    services = host.where(is_to_login_port(flows) & (sample["outcome"] == NO)).distinct("service")
    signs = [
        *_signs_of_refusals(entity, logins, pair),
        Sign("logins", tries.size(), (5, 15), 5, "made {:,.0f} or more short logins"),
        Sign("persistent", tries.size(), (15, 300), 3, "keeps trying"),
        Sign("pace", pace_s, (600, 5), 4, "one login every {:,.1f} s"),
        Sign("slow", gap_s, (600, 1800), -4, "its logins are {:,.0f} s apart"),
        Sign("hosts", tries.distinct("dst"), (4, 12), 3, "tries logins at {:,.0f} hosts"),
        Sign("outsider", tries.mean(~is_own), MOSTLY, 2.5, "the source is not one of your hosts"),
        Sign(
            "desktop",
            tries.mean(is_desktop),
            MOSTLY,
            3.5,
            "people log in to a remote desktop once, and stay",
        ),
        Sign(
            "access",
            has_access,
            (0, 1),
            -14,
            "it has sessions there before and after, so it knows a password",
        ),
        Sign(
            "other_work",
            tries.mean(ratio(others, host.sum(logins.is_try))),
            (0.02, 0.4),
            -11,
            "it also works with those hosts on other ports",
        ),
        Sign("scheduled", scheduled, MOSTLY, -5, "it starts on the minute, as a job does"),
        Sign(
            "monitor",
            scheduled * is_own,
            MOSTLY,
            -7,
            "it is one of your hosts, and keeps a schedule",
        ),
        Sign(
            "health_check",
            tries.mean(is_check),
            MOSTLY,
            -5,
            "it always says the same few bytes, and leaves at once",
        ),
        Sign(
            "services",
            tries.mean(services),
            (2, 4),
            -5,
            "it tries {:.0f} services of a host, as a version scan does",
        ),
        Sign(
            "mail_client",
            tries.mean(is_mail & is_own & is_outbound),
            MOSTLY,
            -7,
            "your hosts fetch and send their mail there",
        ),
    ]
    is_after = is_session(flows) & (times_s >= pair.where(logins.is_try).min(times_s))
    is_guess = logins.is_try & (tries.size() >= _MIN_TRIES)
    is_near = (
        ~is_session(flows)
        & (sample["outcome"] != YES)
        & (pair.sum(logins.is_try) > 0)
        & is_to_login_port(flows)
    )
    yield Assessment(
        PASSWORD_GUESSING,
        entity.where((is_guess | is_after | is_near) & (tries.size() >= _MIN_TRIES)),
        -13,
        signs,
    )


def by_service(sample: Sample) -> Iterator[Assessment]:
    """Find many sources that are each refused a few times. Own hosts all log in at nine."""
    sample = sample.where(is_to_login_port(sample.flows) & ~is_from_own_host(sample.flows))
    if not (is_wanted := sample.by("dst", "service").distinct("src") >= _MIN_TRIES).any():
        return
    sample = sample.where(is_wanted)
    logins, pair = _Logins.of(sample), sample.by(*CONVERSATION)
    is_refused = (
        logins.is_try
        & (logins.is_small == 1)
        & (logins.pauses != 0)
        & (sample.flows["duration_s"] >= 0)
    )
    is_guesser = ~_has_access(pair, logins) & (
        pair.where(sample["outcome"] != YES).mean(is_refused) > 0.5
    )
    entity, flows = sample.by("dst", "protocol", "service"), sample.flows
    tries = entity.where(is_guesser & is_refused)
    is_same = np.abs(ratio(flows["dst_bytes"], tries.median(flows["dst_bytes"])) - 1) < 0.03
    is_known_outside = (flows["src_zone"] == Zone.OUTSIDE) | (logins.pauses == 1)
    signs = [
        *_signs_of_refusals(entity, logins, pair),
        Sign(
            "sources",
            tries.distinct("src"),
            (6, 20),
            6,
            "{:,.0f} sources each make a few short logins",
        ),
        Sign("logins", tries.size(), (15, 50), 4, "{:,.0f} logins in all"),
        Sign("same", tries.mean(is_same), MOSTLY, 3, "{:.0%} of them get an answer of one size"),
        Sign(
            "delivery",
            tries.mean(flows["dst_port"] == SMTP_PORT),
            MOSTLY,
            -9,
            "unwanted mail is rejected there all day",
        ),
        Sign(
            "unclear",
            tries.mean(~is_known_outside | np.isnan(flows["dst_bytes"])),
            MOSTLY,
            -9,
            "the input does not show enough of them",
        ),
    ]
    yield Assessment(SHARED_GUESSING, tries, -13, signs)


def _signs_of_refusals(entity: Groups, logins: _Logins, pair: Groups) -> Iterator[Sign]:
    sample, tries = entity.sample, entity.where(logins.is_try)
    flows, small, pauses = sample.flows, tries.mean(logins.is_small), tries.mean(logins.pauses)
    yield Sign(
        "small", small, (0.4, 0.9), 3, "{:.0%} of the logins carry as little as refused ones"
    )
    _, max_sent, max_received, _ = np.max(list(_REFUSALS.values()), axis=0)
    is_large = (flows["src_bytes"] > max_sent) | (flows["dst_bytes"] > max_received)
    yield Sign(
        "large", tries.mean(is_large), MOSTLY, -8, "most logins carry more than any refused one"
    )
    yield Sign(
        "pause",
        pauses,
        MOSTLY,
        2,
        "{:.0%} of them end after the pause that follows a wrong password",
    )
    yield Sign(
        "no_pause",
        pauses,
        (0.5, 0.1),
        -2,
        "they end without the pause that follows a wrong password",
    )
    flagged = tries.mean(sample["guessing_score"] / 100)
    yield Sign("model", flagged, (0.05, 0.4), 3.5, "the flow model takes its flows for guesses")
    sizes = np.log1p(np.where(np.isnan(flows["dst_bytes"]), flows["src_bytes"], flows["dst_bytes"]))
    varied = tries.mean(np.abs(sizes - pair.where(logins.is_try).median(sizes)) > 0.25)
    yield Sign(
        "varied", varied, (0.3, 0.65), -6, "the answers differ in size, as those to real work do"
    )
    yield Sign(
        "odd_port",
        tries.mean(~is_to_login_port(flows)),
        MOSTLY,
        -3,
        "the port is no login service's",
    )
    others = entity.where(sample["outcome"] != YES).mean(~logins.is_try & ~is_to_login_port(flows))
    yield Sign(
        "other_shapes", others, (0.2, 0.5), -8, "{:.0%} of its connections there look like no login"
    )


def _has_access(pair: Groups, logins: _Logins) -> Mask:
    """A pool whose database restarts, or a script that fetches host keys, has sessions too.

    A guesser's sessions come only after its guesses.
    """
    flows = pair.sample.flows
    is_idle = (flows["duration_s"] > _MAX_LOGIN_S) & (pair.sample["outcome"] == NO)
    sessions, tries = pair.where(is_session(flows) | is_idle), pair.where(logins.is_try)
    times_s = flows["start_us"] / SECOND_US
    is_early = sessions.min(times_s) < tries.median(times_s)
    return np.asarray(is_early & (tries.size() <= 100 * sessions.size()))


def _is_scheduled(tries: Groups) -> Array:
    """Jobs and monitors start on the minute. Guessers keep a pace too, but not by the clock."""
    flows: Flows = tries.sample.flows
    found = np.full(len(flows), np.nan)
    # A log without durations may give times only to the minute.
    if len(rows := np.flatnonzero(tries.among & (flows["duration_s"] >= 0))):
        rhythm = rhythms_of(flows.take(rows), tries.ids[rows], 3, 100)
        found[rows] = is_on_the_clock(rhythm) & (rhythm["period_s"] <= 1.01 * _MAX_POLLING_S)
    return found
