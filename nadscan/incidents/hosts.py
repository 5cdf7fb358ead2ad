"""Add up each own host's incidents, to raise its leads and to order the report.

Incidents of different classes at about the same time add up. Many of one class do not.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nadscan.core.flow import SECOND_US
from nadscan.core.formatting import list_in_words
from nadscan.incidents.incident import STRONG_SCORE, Incident, Reason
from nadscan.incidents.known_hosts import KnownHost
from nadscan.incidents.severity import Severity

_NEAR_US = 86_400 * SECOND_US
_OTHER_CLASS_POINTS = 4.5  # Each doubles the odds. A lead with much against it stays one even so.
_MAX_SPANS, _MAX_ADDRESSES = 100, 3
# How sure an incident of each severity makes it that its host needs attention.
_CERTAINTY = dict(zip(Severity, (0.3, 0.6, 0.85, 0.95), strict=True))


class HostEvidence:
    """Remembers when each own host had incidents other than leads. A copy is independent."""

    def __init__(self, known: Sequence[KnownHost] = ()) -> None:
        self._gateways = [one for one in known if one.role and one.role.stands_for_others]
        self._spans: dict[bytes, tuple[tuple[int, int], ...]] = {}

    def weigh(self, incidents: list[Incident]) -> list[Incident]:
        """Add these incidents, and return them with the leads raised that others bear out."""
        self._spans = dict(self._spans)
        for one in incidents:
            host = None if one.kind.gives_leads else one.own_host
            if host and not any(gateway.has(host) for gateway in self._gateways):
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
        if host := one.host_key:
            own, kind = strongest.setdefault(host, {}), _kind(one)
            own[kind] = max(own.get(kind, 0), _CERTAINTY[one.severity] * one.activity.score)
    return {host: 1 - math.prod(1 - w for w in own.values()) for host, own in strongest.items()}


def hosts_at_risk(incidents: Sequence[Incident]) -> list[bytes]:
    """Return the own machines that have more than leads, the riskiest first."""
    keys = (one.machine.key for one in incidents if one.machine and one.severity > Severity.LOW)
    risk = risks(incidents)
    return sorted(dict.fromkeys(keys), key=lambda key: -risk[key])


def describe_machine(incidents: Sequence[Incident]) -> str:
    """Give the addresses under which one machine had these incidents, and what else is known."""
    machines = [one.machine for one in incidents if one.machine]
    addresses = list_in_words(dict.fromkeys(one.address for one in machines), _MAX_ADDRESSES)
    return ", ".join(filter(None, (addresses, machines[-1].description)))


def _kind(incident: Incident) -> str:
    """A gateway's incidents may each be another host's, so they count as one kind."""
    return "" if incident.machine and incident.machine.stands_for_others else incident.class_name


def hosts_of_several_kinds(incidents: Iterable[Incident]) -> set[bytes]:
    """A mere lead does not count, or a gateway would come first for its variety."""
    pairs = {(host, _kind(i)) for i in incidents if (host := i.host_key) and not i.is_lead}
    return {host for host, kinds in Counter(host for host, _ in pairs).items() if kinds > 1}


def ranked(incidents: list[Incident]) -> list[Incident]:
    """Put own hosts with several kinds of incident first, by their risk.

    The rest follow by severity, and then leads by their score and the others by their size.
    """
    first, risk = hosts_of_several_kinds(incidents), risks(incidents)

    def rank(i: Incident) -> tuple[float, int, float, int, int, str]:
        host, score = i.host_key, i.activity.score * i.kind.gives_leads
        lead = -risk[host] if host and host in first else 1
        return lead, -i.severity.rank, -score, -i.flows, i.activity.first_us, i.id

    return sorted(incidents, key=rank)
