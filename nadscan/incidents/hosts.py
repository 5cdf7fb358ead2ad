"""Add up the evidence on each own host, which raises its leads and orders the report.

Incidents of different classes at about the same time add up. Many of one class do not.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from nadscan.core.flow import SECOND_US
from nadscan.incidents.incident import STRONG_SCORE, Incident, Reason
from nadscan.incidents.severity import Severity

_NEAR_US = 86_400 * SECOND_US
_OTHER_CLASS_POINTS = 4.5  # Each doubles the odds. A lead with much against it stays one even so.
_MAX_SPANS = 100
# How sure an incident of each severity makes it that its host needs attention.
_CERTAINTY = dict(zip(Severity, (0.3, 0.6, 0.85, 0.95), strict=True))


class HostEvidence:
    """Remembers when each own host had incidents other than leads. A copy is independent."""

    def __init__(self) -> None:
        self._spans: dict[bytes, tuple[tuple[int, int], ...]] = {}

    def weigh(self, incidents: list[Incident]) -> list[Incident]:
        """Add these incidents, and return them with the leads raised that others bear out."""
        self._spans = dict(self._spans)
        for one in incidents:
            if (host := one.own_host) and not one.kind.gives_leads:
                span = one.activity.first_us - _NEAR_US, one.activity.last_us + _NEAR_US
                self._spans[host] = (*self._spans.get(host, ()), span)[-_MAX_SPANS:]
        return [_raised(one) if one.is_lead and self._has_other(one) else one for one in incidents]

    def _has_other(self, lead: Incident) -> bool:
        spans, activity = self._spans.get(lead.own_host or b"", ()), lead.activity
        return any(first <= activity.last_us and activity.first_us <= last for first, last in spans)


def _raised(lead: Incident) -> Incident:
    odds = lead.activity.score * 2**_OTHER_CLASS_POINTS
    is_strong = round(odds / (odds + 1 - lead.activity.score), 2) >= STRONG_SCORE
    reason = Reason("other_incident", 1, _OTHER_CLASS_POINTS, "the host has another incident")
    return replace(lead, severity=Severity.MEDIUM, reasons=(reason,)) if is_strong else lead


def risks(incidents: Iterable[Incident]) -> dict[bytes, float]:
    """Give each own host a risk from 0 to 1, from its strongest incident of each class."""
    strongest: dict[bytes, dict[str, float]] = {}
    for one in incidents:
        if host := one.own_host:
            own, weight = (
                strongest.setdefault(host, {}),
                _CERTAINTY[one.severity] * one.activity.score,
            )
            own[one.class_name] = max(own.get(one.class_name, 0), weight)
    return {host: 1 - math.prod(1 - w for w in own.values()) for host, own in strongest.items()}


def hosts_of_several_kinds(incidents: Iterable[Incident]) -> set[bytes]:
    """A mere lead does not count, or a gateway would come first for its variety."""
    pairs = {(host, i.class_name) for i in incidents if (host := i.own_host) and not i.is_lead}
    return {host for host, kinds in Counter(host for host, _ in pairs).items() if kinds > 1}


def ranked(incidents: list[Incident]) -> list[Incident]:
    """Put own hosts with several kinds of incident first, by their risk.

    The rest follow by severity, and then leads by their score and the others by their size.
    """
    first, risk = hosts_of_several_kinds(incidents), risks(incidents)

    def rank(i: Incident) -> tuple[float, int, float, int, int, str]:
        host, score = i.own_host, i.activity.score * i.kind.gives_leads
        lead = -risk[host] if host and host in first else 1
        return lead, -i.severity.rank, -score, -i.flows, i.activity.first_us, i.id

    return sorted(incidents, key=rank)
