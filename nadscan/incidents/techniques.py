"""Map each class of incident to its MITRE ATT&CK technique."""

from typing import NamedTuple

from nadscan.incidents.activity import Activity
from nadscan.incidents.steps import Step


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
_CREDENTIALS = Term("TA0006", "Credential Access")
_BRUTE_FORCE = Term("T1110", "Brute Force")
PASSWORD_GUESSING = Technique(_CREDENTIALS, _BRUTE_FORCE, Term("T1110.001", "Password Guessing"))
_CONTROL = Term("TA0011", "Command and Control")
_APPLICATION = Term("T1071", "Application Layer Protocol")
BEACON = Technique(_CONTROL, _APPLICATION)
DNS_TUNNEL = Technique(_CONTROL, _APPLICATION, Term("T1071.004", "DNS"))
ICMP_TUNNEL = _OWN_PROTOCOL = Technique(_CONTROL, Term("T1095", "Non-Application Layer Protocol"))
_HIJACKING = Term("T1496", "Resource Hijacking")
SPAM = Technique(_IMPACT, _HIJACKING)
MINING = Technique(_IMPACT, _HIJACKING, Term("T1496.001", "Compute Hijacking"))
GENERATED_DOMAINS = Technique(
    _CONTROL, Term("T1568", "Dynamic Resolution"), Term("T1568.002", "Domain Generation Algorithms")
)


def of_channel(activity: Activity) -> Technique:
    steps = activity.steps.keys()
    if steps & {Step.SHELL, Step.UNKNOWN_PROTOCOL}:
        return _OWN_PROTOCOL
    if Step.SELF_SIGNED in steps:
        return Technique(_CONTROL, Term("T1573", "Encrypted Channel"))
    if Step.POST in steps:
        return Technique(_CONTROL, _APPLICATION, Term("T1071.001", "Web Protocols"))
    if Step.DOWNLOAD in steps:
        return Technique(_CONTROL, Term("T1105", "Ingress Tool Transfer"))
    return BEACON


def of_exfiltration(activity: Activity) -> Technique:
    tactic = Term("TA0010", "Exfiltration")
    if activity.steps.keys() & {Step.POST, Step.UNKNOWN_PROTOCOL}:
        return Technique(tactic, Term("T1041", "Exfiltration Over C2 Channel"))
    return Technique(tactic, Term("T1048", "Exfiltration Over Alternative Protocol"))


def of_lateral_movement(activity: Activity) -> Technique:
    if Step.REPLICATION in activity.steps:
        dumping = Term("T1003", "OS Credential Dumping")
        return Technique(_CREDENTIALS, dumping, Term("T1003.006", "DCSync"))
    ways = (
        (Step.WINRM, Term("T1021.006", "Windows Remote Management")),
        (Step.ADMIN_SHARE, Term("T1021.002", "SMB/Windows Admin Shares")),
        (Step.WMI, Term("T1021.003", "Distributed Component Object Model")),
    )
    way = next((term for step, term in ways if step in activity.steps), None)
    return Technique(Term("TA0008", "Lateral Movement"), Term("T1021", "Remote Services"), way)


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
