"""Write an alert as a line of Suricata's eve.json."""

import zlib
from datetime import datetime

from nadscan.incidents.endpoints import Role
from nadscan.incidents.severity import Severity
from nadscan.incidents.techniques import MINING, SPAM
from nadscan.inputs.loaded import needs_addresses_error
from nadscan.outputs.alert import Alert
from nadscan.outputs.formats import json_line
from nadscan.outputs.formats.fields import as_text, values_for

_PRIORITIES = {Severity.CRITICAL: 1, Severity.HIGH: 1, Severity.MEDIUM: 2, Severity.LOW: 3}
# Signature ids 1,000,000 to 1,999,999 are for local use, and most sites start at the low end.
_FIRST_ID, _OTHER_IDS = 1_900_000, range(1_910_000, 2_000_000)
_ID_ORDER = (
    *("port-scan", "host-sweep", "flood", "reflection", "password-guessing", "anomaly"),
    *("beacon", "dns-tunnel", "icmp-tunnel", "spam", "command-and-control", "exfiltration"),
    *("generated-domains", "mining", "lateral-movement", "indicator"),
)
# The category of each ATT&CK tactic, in the words of Suricata's classification.config.
_CATEGORIES = {
    "TA0007": "Detection of a Network Scan",
    "TA0043": "Detection of a Network Scan",
    "TA0040": "Detection of a Denial of Service Attack",
    "TA0006": "Attempted User Privilege Gain",
    "TA0011": "Malware Command and Control Activity Detected",
    "TA0010": "Information Leak",
}
_PROTOCOLS = {"ipv4": "IP-in-IP", "ipv6": "IPv6", "unknown": None}  # Others are upper-cased.
_DEFAULT_CATEGORY = "Potentially Bad Traffic"


def eve_line(alert: Alert) -> str:
    if not alert.top_flows:
        raise needs_addresses_error("--format eve")
    # Consumers need both addresses, so the top flow's target represents all those of a sweep.
    flow, tactic = alert.top_flows[0], alert.technique and alert.technique.tactic.id
    if alert.technique in (SPAM, MINING):  # Their tactic is impact, but they deny no service.
        tactic = None
    is_icmpv6 = flow.protocol == "icmp" and ":" in flow.src_ip
    protocol = "IPv6-ICMP" if is_icmpv6 else _PROTOCOLS.get(flow.protocol, flow.protocol.upper())
    return json_line(
        {
            "timestamp": _time(alert.timestamp),
            "event_type": "alert",
            "src_ip": _source(alert),
            "src_port": alert.source_port,
            "dest_ip": flow.dst_ip,
            "dest_port": alert.port,
            "proto": protocol,
            "community_id": alert.community_id,
            "alert": {
                "action": "allowed",
                "gid": 1,
                "signature_id": _signature_id(alert.class_name),
                "rev": 1,
                "signature": f"NADSCAN {alert.class_name}",
                "category": _CATEGORIES.get(tactic or "", _DEFAULT_CATEGORY),
                "severity": _PRIORITIES[alert.severity],
                "metadata": _metadata(alert),
            },
        }
    )


def _source(alert: Alert) -> str:
    """Responders block this address, so return the unspecified address instead of a bystander's."""
    if alert.source.role is Role.ATTACKER:
        return alert.source.sample[0]
    return "::" if ":" in alert.top_flows[0].dst_ip else "0.0.0.0"


def _signature_id(class_name: str) -> int:
    if class_name in _ID_ORDER:
        return _FIRST_ID + 1 + _ID_ORDER.index(class_name)
    return _OTHER_IDS[zlib.crc32(class_name.encode()) % len(_OTHER_IDS)]


def _metadata(alert: Alert) -> dict[str, list[str]]:
    """Return our own keys, which Suricata allows only here. Each value is a list of strings."""
    values = values_for("eve", alert) | {"nadscan_end": alert.span and _time(alert.span[1])}
    values["nadscan_offset_s"] = alert.offset_s is not None and f"{alert.offset_s:.6f}"
    return {name: [as_text(value)] for name, value in values.items() if value}


def _time(when: datetime) -> str:
    return f"{when:%Y-%m-%dT%H:%M:%S.%f%z}"
