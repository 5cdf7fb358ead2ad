"""Map each class of incident to its MITRE ATT&CK technique."""

from typing import NamedTuple

from nadscan.incidents.activity import Activity


class Term(NamedTuple):
    id: str
    name: str

    @property
    def reference(self) -> str:
        kind = "tactics" if self.id.startswith("TA") else "techniques"
        return f"https://attack.mitre.org/{kind}/{self.id.replace('.', '/')}/"


class Technique(NamedTuple):
    tactic: Term
    technique: Term
    subtechnique: Term | None = None

    @property
    def narrowest(self) -> Term:
        return self.subtechnique or self.technique


_DISCOVERY, _IMPACT = Term("TA0007", "Discovery"), Term("TA0040", "Impact")
_NETWORK_DENIAL = Term("T1498", "Network Denial of Service")
_SCANNING_FROM_OUTSIDE = Technique(
    Term("TA0043", "Reconnaissance"),
    Term("T1595", "Active Scanning"),
    Term("T1595.001", "Scanning IP Blocks"),
)
REFLECTION = Technique(_IMPACT, _NETWORK_DENIAL, Term("T1498.002", "Reflection Amplification"))
PASSWORD_GUESSING = Technique(
    Term("TA0006", "Credential Access"),
    Term("T1110", "Brute Force"),
    Term("T1110.001", "Password Guessing"),
)
_CONTROL, _APPLICATION = (
    Term("TA0011", "Command and Control"),
    Term("T1071", "Application Layer Protocol"),
)
BEACON = Technique(_CONTROL, _APPLICATION)
DNS_TUNNEL = Technique(_CONTROL, _APPLICATION, Term("T1071.004", "DNS"))
ICMP_TUNNEL = Technique(_CONTROL, Term("T1095", "Non-Application Layer Protocol"))
SPAM = Technique(_IMPACT, Term("T1496", "Resource Hijacking"))


def of_port_scan(activity: Activity) -> Technique:
    from_inside = Technique(_DISCOVERY, Term("T1046", "Network Service Discovery"))
    return from_inside if activity.direction.is_from_inside else _SCANNING_FROM_OUTSIDE


def of_host_sweep(activity: Activity) -> Technique:
    from_inside = Technique(_DISCOVERY, Term("T1018", "Remote System Discovery"))
    return from_inside if activity.direction.is_from_inside else _SCANNING_FROM_OUTSIDE


def of_flood(activity: Activity) -> Technique:
    denial = Term("T1499", "Endpoint Denial of Service")
    if 2 * activity.count("attempts") > activity.count("flows"):
        return Technique(_IMPACT, denial, Term("T1499.001", "OS Exhaustion Flood"))
    if activity.is_mostly_connections:
        return Technique(_IMPACT, denial, Term("T1499.002", "Service Exhaustion Flood"))
    return Technique(_IMPACT, _NETWORK_DENIAL, Term("T1498.001", "Direct Network Flood"))
